"""The `[input]` section of altcg.toml."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from altcg_core.data.reading.columns import COLUMNS, suggestion
from altcg_core.data.reading.connections.databases import scheme_of
from altcg_core.data.reading.connections.urls import is_url, storable_url
from altcg_core.sections import Section

Layout = Literal["altcg", "inside_airbnb"]
EventName = Literal["view", "click", "availability_check", "payment", "booking", "cancellation", "ignore"]


class TableSettings(Section):
    """Where one table is, and what its columns are called."""

    path: str | None = None
    """The table's file or folder: absolute, relative to the data folder, or in an object store, as `s3://bucket/events`.
    A folder may be a Delta or Iceberg table. By default the table is found in the data folder by its name."""
    url: str | None = None
    """The table's database, such as `postgresql://reader:${DB_PASSWORD}@host/db`, `sqlite:///file` or
    `duckdb:///file`. `${NAME}` stands for an environment variable."""
    query: str | None = None
    """The SQL that gives the table from `url`. By default it selects the database's table of the same name."""
    columns: dict[str, str] = Field(default_factory=dict)
    """altcg's name for a column = your name for it. An empty name leaves the column unread."""

    @property
    def is_remote(self) -> bool:
        """Whether a server or a database has to be asked for the table."""
        place = self.url or self.path or ""
        return is_url(place) and scheme_of(place) not in ("", "file")

    @field_validator("path", "url")
    @classmethod
    def _holds_no_secret(cls, place: str | None) -> str | None:
        return place and storable_url(place)

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if self.path and self.url:
            raise ValueError("Give a path or a url, not both")
        if self.query and not self.url:
            raise ValueError("A query needs the url of its database")
        return self


class InputSettings(Section):
    """Where your tables are, and how to read them."""

    operational = frozenset({"memory_gb", "poll_seconds"})

    listings: TableSettings = TableSettings()
    """Where the catalog is, and what its columns are called."""
    events: TableSettings = TableSettings()
    """Where the event log is, and what its columns are called."""
    impressions: TableSettings = TableSettings()
    """Where the shown lists are, and what their columns are called."""
    calendar: TableSettings = TableSettings()
    """Where the calendar is, and what its columns are called."""
    production: TableSettings = TableSettings()
    """Where the lists that your site shows today are, and what their columns are called."""
    references: TableSettings = TableSettings()
    """Where the ids of the listings that need lists are, if not all do."""
    layout: Layout | None = None
    """Whose file and column names to expect. By default the catalog's header decides."""
    event_types: dict[str, EventName] = Field(default_factory=dict)
    """Your name for an event type = altcg's name for it, or "ignore" to skip those events."""
    session_idle_minutes: float = Field(default=30, gt=0, le=1e8)
    """Events with no session id start a new session after a pause longer than this."""
    encoding: str = "utf-8"
    """The encoding of CSV and JSON Lines files, such as "cp1252" or "utf-16"."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2024. Needed only when no date in the file settles it."""
    decimal_mark: Literal[".", ","] | None = None
    """How to read 1.200 and 1,200. Needed only when no number in the file settles it."""
    rating_scale: Annotated[float, Field(gt=0)] | None = None
    """The best possible rating. By default 5, 10 or 100, whichever fits each snapshot."""
    amenity_separator: Annotated[str, Field(min_length=1)] | None = None
    """What joins amenities in plain text. By default the first of "|", ";" and "," that the column uses."""
    earliest_event: date = date(2000, 1, 1)
    """A few events before this day are skipped as strays. Many are an error."""
    latest_event: date | None = None
    """A few events after this day are skipped as strays. Many are an error. By default a week from today."""
    max_unknown_share: Annotated[float, Field(ge=0, le=1)] | None = None
    """The largest share of a table's rows that may name listings outside the catalog. By default any share, unless
    the table and the catalog have so little in common that their ids must be of different kinds."""
    poll_seconds: float = Field(default=5, ge=0)
    """The least time between two looks at a catalog or calendar in a database or an object store, while serving."""
    memory_gb: float = Field(default=4.5, ge=0.25)
    """The memory that DuckDB may use while reading, for two tables at once. Beyond it, work spills to disk."""

    @property
    def locates_catalog(self) -> bool:
        """Whether these settings say where the catalog is, so that no data folder is needed."""
        return bool(self.listings.url or self.listings.path)

    def table(self, name: str) -> TableSettings:
        return getattr(self, name)

    @field_validator(*COLUMNS)
    @classmethod
    def _maps_known_columns(cls, table: TableSettings, info: ValidationInfo) -> TableSettings:
        known = COLUMNS[str(info.field_name)]
        for name in table.columns:
            if name not in known:
                raise ValueError(
                    f"{name!r} is not one of altcg's {info.field_name} columns. Write altcg's name on the left "
                    f"and yours on the right.{suggestion(name, known)}"
                )
        return table

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
        return encoding
