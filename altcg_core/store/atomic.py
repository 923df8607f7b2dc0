"""Files that readers see whole or not at all, also after a power cut."""

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from altcg_core.store.disk import explaining_full_disk

UNFINISHED = ".unfinished-"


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
    text = sealed(fields)
    with suppress(FileNotFoundError):
        if target.read_bytes() == text:  # A repeated run would wait for the disk hundreds of times.
            return
    with replacing(target) as file:
        file.write_bytes(text)


def read_json(file: Path) -> Any:
    """None where there is no such file, or it is damaged."""
    try:
        fields = parsed(file.read_bytes())
    except FileNotFoundError:
        return None
    if is_sealed(fields):
        return {name: value for name, value in fields.items() if name != "checksum"}
    warn_once(f"{file} is damaged, so it is passed over. The run that wrote it writes it again.")
    return None


def read_all(files: Iterable[Path]) -> list[Any]:
    """Those that are still there, and not damaged."""
    return [fields for fields in map(read_json, files) if fields is not None]


def sealed(fields: Mapping[str, Any]) -> bytes:
    """JSON that holds its own checksum."""
    plain = json.loads(json.dumps(dict(fields), default=str))
    return json.dumps(plain | {"checksum": digest(plain)}, indent=1).encode()


def parsed(text: bytes) -> dict[str, Any]:
    """Empty for anything but a JSON object."""
    with suppress(ValueError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    return {}


def is_sealed(fields: Mapping[str, Any]) -> bool:
    return fields.get("checksum") == digest({name: value for name, value in fields.items() if name != "checksum"})


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


@cache
def warn_once(message: str) -> None:
    logging.getLogger("altcg.store").warning(message)
