"""What the reader needs of any place where a table lies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from altcg_core.data.reading.parts import Part


@dataclass(frozen=True)
class Request:
    """Which rows and columns of a table are wanted, and where copies may be put."""

    scratch: Path
    """A folder for this table alone. It may not exist yet."""
    is_wanted: Callable[[str], bool]
    """Whether a column of this name could be read."""
    time_column: str
    since: date | None = None
    """Rows whose `time_column` is earlier may be left out."""


class Location(ABC):
    """One version of one table: `versions` and `parts_of` describe the same rows."""

    label: str
    """How messages name it. It holds no secret."""
    name: str
    """A shorter name, which does not depend on where the data folder lies."""
    left_out_rows = False
    """Whether `Request.since` applies to it. It is known once `versions` has been called."""

    @abstractmethod
    def versions(self) -> dict[str, Any]:
        """For each of the table's files, in order, JSON that changes when its rows do. A query's result is one file."""

    @abstractmethod
    def names(self) -> list[str]:
        """The keys of `versions`, which are quicker to find."""

    @abstractmethod
    def parts_of(self, names: Iterable[str]) -> dict[str, list[Part]]:
        """Local files that hold the rows of these files. A remote one is copied when it is first asked for."""

    def local_files(self) -> list[Path] | None:
        """Files whose times show any change of the table, or None where a server has to be asked."""
        return None


class SingleCopy(Location):
    """A table that its server or library hands over as one stream of rows."""

    def names(self) -> list[str]:
        return [self.name]

    def versions(self) -> dict[str, Any]:
        return {self.name: self._version}

    def parts_of(self, names: Iterable[str]) -> dict[str, list[Part]]:
        return {name: [Part(self._copy, self.label, name)] for name in names}

    @cached_property
    def _version(self) -> Any:
        return self._find_version()

    @cached_property
    def _copy(self) -> Path:
        return self._write_copy()

    @abstractmethod
    def _find_version(self) -> Any: ...

    @abstractmethod
    def _write_copy(self) -> Path: ...
