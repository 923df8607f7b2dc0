"""What `altcg check` says about the log as a whole: how long its sessions are, and who is not a traveller."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from altcg_core.data.as_of import stored_snapshots
from altcg_core.data.events import Events, bot_notices, microseconds, travellers_of
from altcg_core.data.pace import Pace
from altcg_core.data.windows import Timeline

_UNITS = {"days": 86_400e6, "hours": 3_600e6, "minutes": 60e6}


def describe_log(folder: Path, days: Timeline) -> list[str]:
    """Notices on the tables that were read into `folder`. Bots are sought in the windows that a run would use."""
    log = Events.logged(folder)
    if not len(log):
        return []
    notices, catalog_size = [_session_lengths(log)], max(stored_snapshots(folder).values())
    days = replace(days, pace=Pace(lambda: log))
    live = days.window(days.end.date())
    spans = [(live.start, live.cutoff)]
    if cutoff := days.evaluation_cutoff():
        judged = days.window(cutoff)
        spans = [(judged.start, judged.cutoff), (judged.cutoff, judged.end), *spans]
    for start, stop in spans:
        window = log.take((log.times >= microseconds(start)) & (log.times < microseconds(stop)))
        notices += bot_notices(travellers_of(window, catalog_size).counts, start, stop)
    return notices


def _session_lengths(log: Events) -> str:
    starts = np.flatnonzero(np.diff(log.sessions, prepend=-1))
    sizes = np.diff(starts, append=len(log))
    spans = log.times[starts + sizes - 1] - log.times[starts]
    typical, long, longest = (
        f"{np.quantile(sizes, share, method='higher'):,} event(s) and {_duration(np.quantile(spans, share))}"
        for share in (0.5, 0.99, 1)
    )
    return (
        f"Of {len(sizes):,} sessions, half are at most {typical} long, 99% at most {long}, and all at most {longest}."
    )


def _duration(span: float) -> str:
    unit = next((name for name, length in _UNITS.items() if span >= 2 * length), "minutes")
    return f"{span / _UNITS[unit]:,.0f} {unit}"
