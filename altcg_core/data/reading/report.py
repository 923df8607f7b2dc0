"""What was read, skipped and switched off."""

import textwrap
from datetime import datetime

from pydantic import BaseModel

from altcg_core.data.reading.settings import Layout

# What is lost when a table has none of a group's columns.
SWITCHED_OFF = {
    "listings": {
        ("latitude", "longitude"): "distances and the distance rule",
        ("title", "description"): "matching on written text",
        ("amenities",): "amenity similarity",
        ("price",): "price comparisons",
        ("property_type",): "matching by type",
        ("neighborhood", "city", "region", "country", "market"): "matching by place name",
        ("bedrooms", "bathrooms", "sleeps"): "size comparisons and the capacity rule",
        ("rating", "review_count"): "the quality rule",
        ("pets_allowed", "children_allowed", "free_cancellation", "cancellation_policy"): "policy comparisons",
        ("premier",): "the premier boost",
        ("host_id",): "the cap on one host's units",
        ("active",): "leaving out inactive listings",
        ("listed_at",): "telling when a listing first existed",
        ("snapshot_date",): "ratings, review counts and status in backtests",
    },
    "events": {
        ("event_type",): "telling views from bookings",
        ("check_in", "check_out"): "length-of-stay preferences",
        ("guests",): "party-size preferences",
    },
}
_UNDATED_LISTS = (
    "The {} lists have no snapshot_date. If they were made after a cutoff, they have seen its test window and score "
    "too well there. Rankers do not learn from them."
)
_UNDATED = {
    "production": _UNDATED_LISTS,
    "candidates": _UNDATED_LISTS,
    "embeddings": "The {} vectors have no snapshot_date, so like descriptions they are used at every cutoff. Date "
    "them if they were learned from what travellers did.",
}
WITHOUT_TABLE = {
    "events": "No events: lists come from the catalog alone, and cannot be evaluated.",
    "impressions": "No impressions: nothing is learned from what was shown and passed over.",
    "calendar": "No calendar: every listing counts as bookable.",
}


class TableReport(BaseModel):
    """What was read of one table."""

    files: list[str] = []
    """The table's files, or the name of its query. It is empty when there is no such table."""
    rows_read: int = 0
    rows_kept: int = 0
    columns: list[str] = []
    """altcg's names for the columns that hold at least one value."""
    unread_columns: list[str] = []
    """The user's names for the columns that are not read."""


class InputReport(BaseModel):
    """What was read of all the tables, and what was set aside."""

    layout: Layout
    simulated: bool
    tables: dict[str, TableReport]
    first_event: datetime | None = None
    last_event: datetime | None = None
    events_are_reviews: bool = False
    """Whether each event is a guest's review of a stay, so that the log says nothing of browsing."""
    duplicate_events: int = 0
    unknown_listing_events: int = 0
    stray_events: int = 0
    """Events that were skipped because their times lie far from the rest of the log."""
    unread_files: list[str] = []
    """The names in the data folder that look like data, and belong to no table."""
    notices: list[str] = []
    """What was set aside, and what could mislead. Every run prints these."""
    details: list[str] = []
    """What is assumed or switched off for lack of a column or a table. `altcg check` and the report have these."""

    def in_brief(self) -> str:
        """The line that a run opens with."""
        rows = {name: table.rows_kept for name, table in self.tables.items() if table.rows_kept}
        events = f" and {counted(rows['events'], 'event')} up to {self.last_event:%Y-%m-%d}" if "events" in rows else ""
        others = [name.replace(".", "/") for name in rows if name not in ("listings", "events")]
        return (
            f"Read {counted(rows['listings'], 'row')} of listings{events}{', with ' * bool(others)}{', '.join(others)}."
            + " `altcg check` says what is off for lack of data." * bool(self.details)
        )

    def describe(self) -> str:
        """The report as `altcg check` prints it: what was read, the findings, and last the columns."""
        lines, columns = [f"Layout: {'Inside Airbnb' if self.layout == 'inside_airbnb' else 'altcg'}"], []
        if self.simulated:
            lines[0] += " (simulated data)"
        for name, table in self.tables.items():
            if not table.files:
                lines += [f"{name:<12} none"] if name in WITHOUT_TABLE else []
                continue
            files = table.files[0] + (f" and {len(table.files) - 1:,} more" if len(table.files) > 1 else "")
            lines.append(f"{name:<12} {files}: {counted(table.rows_read, 'row')} read, {table.rows_kept:,} kept")
            columns += _indented(", ".join(table.columns), name)
            columns += _indented(f"not read: {', '.join(table.unread_columns)}" if table.unread_columns else "")
        if self.unread_files:
            more = f" and {len(self.unread_files) - 50:,} more" if len(self.unread_files) > 50 else ""
            lines += _indented(", ".join(self.unread_files[:50]) + more, "not read")
        if self.first_event and self.last_event:
            lines.append(f"Events run from {self.first_event:%Y-%m-%d %H:%M} to {self.last_event:%Y-%m-%d %H:%M} UTC.")
        sections = {
            "Findings:": [line for notice in self.notices for line in _indented(notice, "-", 1)],
            "Assumed, or off for lack of data:": [
                line for detail in self.details for line in _indented(detail, "-", 1)
            ],
            "Columns:": columns,
        }
        return "\n".join([*lines, *(line for title, own in sections.items() if own for line in ("", title, *own))])


def _indented(text: str, label: str = "", width: int = 12) -> list[str]:
    first, others = f"{label:<{width}} ", " " * (width + 1)
    return textwrap.wrap(text, 100, initial_indent=first, subsequent_indent=others, break_on_hyphens=False)


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def switched_off(tables: dict[str, TableReport]) -> list[str]:
    """Notices of what cannot be done for lack of a column or a table."""
    notices = []
    for name, groups in SWITCHED_OFF.items():
        table, losses, others = tables[name], [], []
        for group, loss in groups.items():
            missing = [column for column in group if column not in table.columns]
            if len(missing) == len(group):
                losses.append(f"{loss} ({', '.join(missing)})")
            else:
                others += missing
        if table.rows_kept and losses:
            notices.append(f"Off, because these columns of {name} are missing or empty: {'; '.join(losses)}.")
        if table.rows_kept and others:
            notices.append(f"Comparisons go without these missing or empty columns of {name}: {', '.join(others)}.")
    return notices + [WITHOUT_TABLE[name] for name in ("impressions", "calendar") if not tables[name].rows_kept]


def cautions(tables: dict[str, TableReport]) -> list[str]:
    """Notices of what leaves the lists unjudged, or could flatter them."""
    notices = [] if tables["events"].rows_kept else [WITHOUT_TABLE["events"]]
    for name, table in tables.items():
        kind, _, own = name.partition(".")
        if kind in _UNDATED and table.rows_kept and "snapshot_date" not in table.columns:
            notices.append(_UNDATED[kind].format(own or kind))
    return notices
