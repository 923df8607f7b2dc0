"""Files that readers see whole or not at all, also after a power cut."""

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from altcg_core.store.disk import explaining_full_disk

UNFINISHED = ".unfinished-"
ANY_UNFINISHED = UNFINISHED + "[0-9a-f]" * 32
"""The pattern of the files and folders that are still being written."""


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the target's place if the block succeeds."""
    unfinished = target.with_name(UNFINISHED + uuid.uuid4().hex)
    with explaining_full_disk(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with explaining_full_disk(target.parent):
            yield unfinished
            flush([unfinished])
            unfinished.replace(target)
            flush([target.parent])
    finally:
        unfinished.unlink(missing_ok=True)


def flush(paths: Iterable[Path]) -> None:
    """Waits until these files, or these folders' names, are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_json(target: Path, fields: Mapping[str, Any]) -> None:
    """Replaces the file, unless it holds these fields already."""
    text = json.dumps(dict(fields), default=str, indent=1).encode()
    if not target.exists() or target.read_bytes() != text:
        with replacing(target) as file:
            file.write_bytes(text)


def read_json(file: Path) -> Any:
    """The file's value, or None if it is missing or is not JSON."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


@cache
def warn_once(message: str) -> None:
    logging.getLogger("altcg.store").warning(message)
