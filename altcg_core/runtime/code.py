"""The version of the code that makes results."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code_version() -> str:
    """Other code may give other results, so it reuses nothing."""
    files = sorted(file for file in Path(__file__).parents[1].rglob("*") if file.suffix in (".py", ".html"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
