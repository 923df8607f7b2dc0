"""Matches the column names of the user's files to altcg's."""

import re
from collections.abc import Collection

from altcg_core.data.reading import airbnb
from altcg_core.data.reading.columns import REQUIRED, name_key, suggestion
from altcg_core.data.reading.settings import InputSettings, Layout
from altcg_core.data.schema import kind_of
from altcg_core.errors import AltcgError


class HeaderMatcher:
    """Matches each part's headers to one table's columns, and remembers which were used."""

    def __init__(self, table: str, layout: Layout, settings: InputSettings) -> None:
        self.table, self.kinds = table, settings.columns_of(table)
        self.own = tuple(settings.listings.extra) if table == "listings" else ()
        self.mapped = settings.table(table).columns
        self.names: dict[str, tuple[str, ...]] = {name: (name,) for name in self.kinds}
        if layout == "inside_airbnb":
            self.names |= airbnb.NAMES.get(table, {})
        self.names |= {ours: (theirs,) if theirs else () for ours, theirs in self.mapped.items()}
        self.required = (*REQUIRED[kind_of(table)], *self.own)
        if self.mapped.get("user_id") == "":  # A log with no users has one traveller for each session.
            self.required = (*(name for name in self.required if name != "user_id"), "session_id")
        self.found: dict[str, str] = {}
        """The header of each of altcg's columns that a part had."""
        self.unused: dict[str, None] = {}

    @property
    def expected(self) -> list[str]:
        return [name for names in self.names.values() for name in names]

    def match(self, label: str, headers: list[str], nested: Collection[str] = ()) -> dict[str, int]:
        """The position in `headers` of each column that the part has. `nested` headers hold fields, not values."""
        keys = [name_key(header) for header in headers]
        positions = {}
        for ours, names in self.names.items():
            name = next((name for name in names if name_key(name) in keys), None)
            if name is None:
                if ours in self.required or self.mapped.get(ours):
                    raise self._missing(label, ours, [header for header in headers if header not in nested])
                continue
            alike = [position for position, key in enumerate(keys) if key == name_key(name)]
            exact = [position for position in alike if headers[position] == name]
            if len(exact or alike) > 1:
                raise AltcgError(f"{label} has more than one column named {name!r}. Remove or rename the others.")
            positions[ours] = (exact or alike)[0]
            if (header := headers[positions[ours]]) in nested:
                raise self._nested(label, ours, header, headers)
        self.found |= {ours: headers[position] for ours, position in positions.items()}
        self.unused |= dict.fromkeys(name for name in headers if name and name not in (*self.found.values(), *nested))
        return positions

    def _missing(self, label: str, ours: str, headers: list[str]) -> AltcgError:
        name = self.mapped.get(ours) or ours
        # Without a header the first row is data, and may hold a user's id.
        is_header = {*map(name_key, headers)} & {*map(name_key, self.expected)} or not any(
            re.match(r"\d|.*@", header) for header in headers
        )
        seen = (
            f"Its columns are {', '.join(repr(header[:40]) for header in headers[:40])}.{suggestion(name, headers)}"
            if is_header
            else "It seems to have no header row."
        )
        no_users = ' Give "" there if the log has only sessions.' if ours == "user_id" else ""
        return AltcgError(
            f"{label} has no {name!r} column. {seen} Add the column, or give its name in "
            f"input.{self.table}.columns.{ours}.{no_users}"
        )

    def _nested(self, label: str, ours: str, header: str, headers: list[str]) -> AltcgError:
        fields = ", ".join([repr(other) for other in headers if other.startswith(f"{header}.")][:20])
        wanted = "a list of names" if self.kinds.get(ours) == "list" else "one plain value"
        return AltcgError(
            f"{label}: column {header!r} is nested, and {ours} needs {wanted}. Name one of its fields in "
            f"input.{self.table}.columns.{ours}{f': {fields}' if fields else ''}."
        )
