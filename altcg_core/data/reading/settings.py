"""The `[input]` section of altcg.toml."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from altcg_core.data.derived_columns import DERIVED_COLUMNS
from altcg_core.data.reading.columns import COLUMNS, NAMED_COLUMNS, OWN_KINDS, Kind, name_key, plain_name, suggestion
from altcg_core.data.reading.connections.databases import scheme_of
from altcg_core.data.reading.connections.urls import is_url, storable_url
from altcg_core.sections import Section

Layout = Literal["altcg", "inside_airbnb"]
EventName = Literal["view", "click", "availability_check", "payment", "booking", "cancellation", "ignore"]
OwnKind = Literal["number", "category", "flag"]
MAX_OWN_COLUMNS = 100
_COMPUTED = (*DERIVED_COLUMNS, "currency", "rowid")
_SHOWN_BESIDE = ("rank", "score", "source", "distance_km", "why", "reasons")
TAKEN_NAMES = frozenset(map(name_key, [*COLUMNS["listings"], "bathrooms_text", *_COMPUTED, *_SHOWN_BESIDE]))
"""What an own column cannot be called: a catalog's other columns, and what is shown beside an alternative."""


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


class ListingsSettings(TableSettings):
    """Where the catalog is, what its columns are called, and which of your own to read."""

    extra: dict[str, OwnKind] = Field(default_factory=dict, max_length=MAX_OWN_COLUMNS)
    """Your own columns, each a "number", a "category" or a "flag". Rankers, rules and boosts can use them."""
    outcomes: tuple[str, ...] = ()
    """Those of `extra` that record what travellers did, such as revenue. Like ratings, they are withheld at cutoffs
    before their snapshot."""

    @field_validator("extra")
    @classmethod
    def _has_free_names(cls, extra: dict[str, OwnKind]) -> dict[str, OwnKind]:
        seen = set[str]()
        for name in extra:
            if not plain_name(name) or name_key(name) in TAKEN_NAMES or name_key(name) in seen:
                raise ValueError(
                    f"{name!r} cannot be the name of one more column. Give it another, and say what it is called in "
                    f"your table, as in columns = {{ my_name = {name!r} }}"
                )
            seen.add(name_key(name))
        return {plain_name(name): extra[name] for name in sorted(extra, key=plain_name)}

    @field_validator("outcomes")
    @classmethod
    def _has_plain_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(map(plain_name, names))))

    @model_validator(mode="after")
    def _marks_own_columns(self) -> Self:
        for name in set(self.outcomes) - self.extra.keys():
            raise ValueError(f"`outcomes` names {name!r}, which is not in `extra`{suggestion(name, self.extra)}")
        return self


class InputSettings(Section):
    """Where your tables are, and how to read them."""

    operational = frozenset({"memory_gb", "poll_seconds"})

    listings: ListingsSettings = ListingsSettings()
    """Where the catalog is, what its columns are called, and which of your own to read."""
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
    overrides: TableSettings = TableSettings()
    """Where the pairs that you pin or block are, and what their columns are called."""
    candidates: dict[str, TableSettings] = Field(default_factory=dict)
    """Your own lists, by name. Each is a source. Those in the data folder's `candidates/` need no entry."""
    embeddings: dict[str, TableSettings] = Field(default_factory=dict)
    """Your own vectors, by name. Each is a source and a feature. Those in `embeddings/` need no entry."""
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
        """The settings of a table, such as `events` or `candidates.NAME`."""
        kind, _, own = name.partition(".")
        return getattr(self, kind).get(own, TableSettings()) if own else getattr(self, name)

    @property
    def named_tables(self) -> list[str]:
        """Each `candidates.NAME` and `embeddings.NAME` that has an entry here."""
        return [f"{kind}.{name}" for kind in NAMED_COLUMNS for name in getattr(self, kind)]

    def columns_of(self, table: str) -> dict[str, Kind]:
        """The columns that are read from a table, and how."""
        own = self.listings.extra if table == "listings" else {}
        return (COLUMNS | NAMED_COLUMNS)[table.partition(".")[0]] | {n: OWN_KINDS[kind] for n, kind in own.items()}

    @model_validator(mode="after")
    def _maps_known_columns(self) -> Self:
        for table in (*COLUMNS, *self.named_tables):
            known = self.columns_of(table)
            for name in self.table(table).columns.keys() - known:
                own = " Declare a column of your own in input.listings.extra." if table == "listings" else ""
                raise ValueError(
                    f"{name!r} is not one of altcg's {table} columns. Write altcg's name on the left "
                    f"and yours on the right.{suggestion(name, known) or own}"
                )
        return self

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
        return encoding
