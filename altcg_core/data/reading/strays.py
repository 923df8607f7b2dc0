"""Finds a log's stray rows: the few whose times lie far from all the others.

A wrong clock or a placeholder would otherwise set the start or the end of the data, and so move every window.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa

from altcg_core.data.reading.report import counted
from altcg_core.data.reading.settings import InputSettings
from altcg_core.errors import AltcgError

HANDFUL = 20
"""This many rows are always few, in a log that is large enough."""
_FEW_OF_A_DAY, _FEW_OF_THE_LOG = 0.02, 0.02
_DAY, _EPOCH = 24, datetime(1970, 1, 1)
# A log's rhythm is taken from its four weeks beside a gap, or more where those have few hours with events.
_RHYTHM_HOURS, _RHYTHM_ACTIVE_HOURS = 28 * _DAY, 50
_SHORTEST_GAP, _BUSY_SILENCE = 12, 2 * _DAY
_BUSY_FACTOR, _SPARSE_FACTOR, _SPARSE_START_GAP = 3, 10, 5 * 365 * _DAY


@dataclass(frozen=True)
class Strays:
    """The rows of a log that are left out: those with no time, and those outside the hours `[start, stop)`."""

    start: int
    stop: int
    rows: int
    notice: str | None


def find_strays(totals: pa.Table, settings: InputSettings, name: str, time_label: str, at_gaps: bool) -> Strays:
    """A log's impossible times, and with `at_gaps` also the few rows beyond a gap. `totals` counts its rows by hour."""
    dated = totals.filter(totals["hour"].is_valid())
    hours, sizes = dated["hour"].to_numpy(), dated["rows"].to_numpy()
    undated = int(totals["rows"].to_numpy().sum() - sizes.sum())
    start, stop = _possible_hours(time_label, settings, hours, sizes, undated)
    if at_gaps:
        start, stop = _without_outliers(hours, sizes, start, stop, _hour_of(settings.latest_event))
    early, late = hours < start, hours >= stop
    kinds = {
        "with no time": undated,
        f"from before the log starts (the first on {_day_of(hours[:1])})": int(sizes[early].sum()),
        f"from after it ends (the last on {_day_of(hours[-1:])})": int(sizes[late].sum()),
    }
    rows = sum(kinds.values())
    told = ", and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return Strays(start, stop, rows, f"Skipped {counted(rows, 'stray row')} of {name}: {told}." if rows else None)


def _possible_hours(
    time_label: str, settings: InputSettings, hours: np.ndarray, sizes: np.ndarray, undated: int
) -> tuple[int, int]:
    """The hours since 1970 in which the settings allow events. Refuses a log with more than a few outside them."""
    last_day = settings.latest_event or datetime.now(UTC).date() + timedelta(weeks=1)
    start, stop = _hour_of(settings.earliest_event), _hour_of(last_day) + _DAY
    fix = "Correct or remove such rows"
    faults = {
        f"is empty, and every row needs a time. {fix}.": undated,
        f"is before {settings.earliest_event}, as far back as {_day_of(hours[:1])}. {fix}, or change "
        "input.earliest_event. A number is read as epoch seconds or milliseconds.": sizes[hours < start].sum(),
        f"is in the future, after {last_day} and up to {_day_of(hours[-1:])}. {fix}, or change "
        "input.latest_event.": sizes[hours >= stop].sum(),
    }
    rows, impossible = int(sizes.sum()) + undated, sum(faults.values())
    if impossible > max(HANDFUL, _FEW_OF_THE_LOG * rows) or 0 < rows <= 2 * impossible:
        fault = max(faults, key=lambda text: faults[text])
        raise AltcgError(f"{time_label}, in {faults[fault]:,} of {counted(rows, 'row')}, {fault}")
    return start, stop


def _without_outliers(hours: np.ndarray, sizes: np.ndarray, start: int, stop: int, allowed: int) -> tuple[int, int]:
    """Narrows `[start, stop)` to the body of the log. Events up to the hour `allowed` are not too new by the clock."""
    # A local time that is written as UTC is less than a day ahead.
    ahead = max(_hour_of(datetime.now(UTC).date()) + datetime.now(UTC).hour + _DAY, allowed + _DAY)
    if 0 < sizes[(hours >= ahead) & (hours < stop)].sum() <= min(HANDFUL, _FEW_OF_THE_LOG * sizes.sum()):
        stop = ahead
    inside = (hours >= start) & (hours < stop)
    hours, sizes = hours[inside], sizes[inside]
    if (kept := _body_length(hours, sizes, is_start=False)) < len(hours):
        hours, sizes, stop = hours[:kept], sizes[:kept], int(hours[kept])
    if (kept := _body_length(-hours[::-1], sizes[::-1], is_start=True)) < len(hours):
        start = int(hours[-kept])
    return start, stop


def _body_length(hours: np.ndarray, sizes: np.ndarray, is_start: bool) -> int:
    """How many of these rising hours come before the strays: a few events beyond a gap that the log's rhythm lacks.

    So the first events of a day that has barely begun stay, since they follow the last of the day before as usual.
    """
    gaps, beyond = np.diff(hours), sizes.sum() - np.cumsum(sizes)[:-1]
    for last in np.flatnonzero((gaps > _SHORTEST_GAP) & (beyond <= _FEW_OF_THE_LOG * sizes.sum())):
        first = max(0, min(np.searchsorted(hours, hours[last] - _RHYTHM_HOURS), last - _RHYTHM_ACTIVE_HOURS))
        active = hours[first : last + 1]
        days = len(np.unique(active // _DAY))
        if len(active) < _DAY and days < 7:  # Too little to show a rhythm.
            continue
        silence = gaps[first:last].max()
        usual = _BUSY_FACTOR * silence
        if silence > _BUSY_SILENCE:  # A marketplace's first bookings can lie years apart.
            usual = max(_SPARSE_FACTOR * silence, _SPARSE_START_GAP if is_start else 0)
        if gaps[last] > usual and beyond[last] <= max(HANDFUL, _FEW_OF_A_DAY * sizes[first : last + 1].sum() / days):
            return int(last) + 1
    return len(hours)


def _hour_of(day: date | None) -> int:
    return (day - _EPOCH.date()).days * _DAY if day else 0


def _day_of(hours: np.ndarray) -> str:
    return "".join(str(day) for day in hours.astype("datetime64[h]").astype("datetime64[D]"))
