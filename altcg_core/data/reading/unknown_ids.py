"""Checks that a table's listing ids are those of the catalog."""

from altcg_core.data.reading.database import Connection, first_row
from altcg_core.data.reading.raw import Column
from altcg_core.data.reading.report import counted
from altcg_core.data.reading.settings import InputSettings
from altcg_core.errors import AltcgError

# Ids of two different kinds agree by chance at most. A long log and today's catalog share much of one or the other.
_LEAST_SHARE = 0.1
_EXAMPLES = 3


def check_against_catalog(
    db: Connection, used: str, column: Column, table_name: str, settings: InputSettings
) -> tuple[int, list[str]]:
    """The number of rows whose listing is not in the table `known`, and a notice if there are any.

    The relation `used` has each distinct `id` of the column, and as `size` its number of rows.
    """
    rows, unknown, matched, examples = first_row(
        db,
        f"""SELECT coalesce(sum(size), 0), coalesce(sum(size) FILTER (known.id IS NULL), 0), count(known.id),
            arg_max(used.id, (size, used.id), {_EXAMPLES}) FILTER (known.id IS NULL)
        FROM {used} AS used LEFT JOIN known ON known.id = used.id""",
    )
    if not unknown:
        return 0, []
    listings, known = first_row(db, "SELECT count(*), min(id) FROM known")
    spellings = (
        f"It has ids such as {', '.join(repr(example[:60]) for example in examples)}, and the catalog has ids such as "
        f"{known[:60]!r}."
    )
    if settings.max_unknown_share is None:
        is_refused = rows - unknown < _LEAST_SHARE * rows and matched < _LEAST_SHARE * listings
    else:
        is_refused = unknown > settings.max_unknown_share * rows
    if is_refused:
        raise AltcgError(
            f"{column.label} matches no listing in {unknown:,} of {counted(rows, 'row')}. {spellings} "
            "Export both with the same ids, or set input.max_unknown_share to the share that you expect."
        )
    listing = "candidate" if column.name == "candidate_id" else "listing"
    return unknown, [
        f"Not used, because the catalog lacks their {listing}: {counted(unknown, 'row')} of {table_name} "
        f"({unknown / rows:.1%}). {spellings}"
    ]
