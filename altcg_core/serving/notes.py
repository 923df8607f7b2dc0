"""What a reply says about parts of a request that it could not take into account. Each note has a fixed key."""

from datetime import date, timedelta

from altcg_core.serving.answers import ServedSystem
from altcg_core.serving.queries import Filters, Query


def notes_on(live: ServedSystem, filters: Filters) -> dict[str, str]:
    notes, ids = {}, live.publication.ids
    if filters.check_in:
        (check_in, check_out), span = filters.stay, live.availability.calendar_span.tolist()
        if not span:
            notes["no_calendar"] = "There is no calendar, so it is not known whether these homes are free."
        elif check_in < span[0] or check_out > span[1] + 1:
            first, last = (date(1970, 1, 1) + timedelta(day) for day in span)
            notes["beyond_calendar"] = (
                f"The calendar covers the nights from {first} to {last}. It is not known whether these homes are free "
                "on other nights."
            )
    if isinstance(filters, Query) and filters.viewed:
        unknown = [repr(name[:60]) for name in ids.split(filters.viewed) if ids.row_of(name) < 0]
        if unknown:
            more = f" and {len(unknown) - 3} more" if len(unknown) > 3 else ""
            notes["unknown_viewed"] = f"Viewed, but not published: {', '.join(unknown[:3])}{more}."
    return notes


def unknown_user(live: ServedSystem) -> dict[str, str]:
    return {"unknown_user": f"This user has no events before {live.publication.cutoff}, so no history was used."}


def not_personalised(live: ServedSystem) -> dict[str, str]:
    said = f"{live.publication.system} has no final re-ranker in use, so every traveller gets this order."
    return {"not_personalised": said}
