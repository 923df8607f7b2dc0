"""The `[sinks.NAME]` tables of altcg.toml."""

from pydantic import Field, field_validator

from altcg_core.data.reading.connections.urls import storable_url
from altcg_core.sections import Section


class SinkSettings(Section):
    """A place outside altcg that is given the live lists whenever they change."""

    url: str
    """A `.parquet` or `.csv` file, here or in an object store; a `postgresql://`, `sqlite://` or `duckdb://` database;
    or a `redis://` or `valkey://` server. `${NAME}` stands for an environment variable."""
    table: str | None = Field(None, min_length=1)
    """The name of the database's table, or of the Redis key. Unset: `altcg_lists`."""
    system: str | None = None
    """The system whose lists are delivered. Unset: the one that is served by default."""
    k: int | None = Field(None, ge=1)
    """The most alternatives of each listing. Unset: the whole list."""

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        return storable_url(url)
