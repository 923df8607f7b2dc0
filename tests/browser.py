"""A real browser that makes no connections of its own."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=quiet) as opened:
        yield opened
