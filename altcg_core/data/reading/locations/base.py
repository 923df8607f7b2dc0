"""What the reader needs of any place where a table lies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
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
    """One version of one table: `version` and `parts` describe the same rows."""

    label: str
    """How messages name it. It holds no secret."""
    name: str
    """A shorter name, which does not depend on where the data folder lies."""
    left_out_rows = False
    """Whether `Request.since` applies to it. It is known once `version` has been called."""

    @abstractmethod
    def version(self) -> Any:
        """JSON that changes when the rows do."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """Local files that hold the rows. A remote table is copied at the first call."""

    def local_files(self) -> list[Path] | None:
        """Files whose times show any change of the table, or None where a server has to be asked."""
        return None
