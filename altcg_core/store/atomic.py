"""Files that readers see whole or not at all."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the target's place if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".unfinished-{uuid.uuid4().hex}")
    try:
        yield unfinished
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def write_json(target: Path, value: Any) -> None:
    with replacing(target) as file:
        file.write_text(json.dumps(value, indent=1, default=str), "utf-8")


def read_json(file: Path) -> Any:
    """None where there is no such file."""
    return json.loads(file.read_text("utf-8")) if file.exists() else None
