"""SQL for who made an event, and for its type."""

from altcg_core.data.reading.columns import name_key
from altcg_core.data.reading.database import Connection, literal
from altcg_core.data.reading.raw import Column
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.schema import EventType

IGNORED = -1
LOGGED_OUT = " session "
"""Starts the stored `user_id` of a session that has no user. Real ids are trimmed, so none starts with a space."""


def traveller(typed: dict[str, str]) -> str:
    """SQL for who made an event or saw a list: the user, or else the session of a logged-out visitor."""
    visitor = [f"{literal(LOGGED_OUT)} || {typed['session_id']}"] if "session_id" in typed else []
    return f"coalesce({', '.join([typed.get('user_id', 'NULL'), *visitor])})"


def event_type(db: Connection, column: Column, settings: InputSettings) -> str:
    """SQL over `cells` for an `EventType`, or `IGNORED`. It stops the read at a spelling that is neither."""
    codes = {kind.name.lower(): int(kind) for kind in EventType}
    known = {name_key(name): code for name, code in codes.items()}
    known |= {name_key(theirs): codes.get(ours, IGNORED) for theirs, ours in settings.event_types.items()}
    text = f"{column.sql}::VARCHAR"
    # A log has few spellings, so Python matches each once. Past the limit, some are certainly unknown.
    spellings = db.execute(f"SELECT DISTINCT {text} FROM cells WHERE {text} IS NOT NULL LIMIT 10000").fetchall()
    cases = [
        f"WHEN {text} = {literal(name)} THEN {known[name_key(name)]}"
        for (name,) in spellings
        if name_key(name) in known
    ]
    unknown = column.reject(f'is not an event type. In input.event_types, map it to {", ".join(codes)} or "ignore".')
    return f"(CASE {' '.join(cases)} WHEN {text} IS NULL THEN {EventType.VIEW:d} ELSE {unknown} END)::TINYINT"
