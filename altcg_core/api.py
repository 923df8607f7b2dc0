"""For notebooks: open a home, ask for alternatives, and read the metrics.

>>> from altcg_core.api import open_home
>>> results = open_home(".altcg")
>>> results.alternatives("L10000000", k=5)
"""

from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from altcg_core.data.list_tables import COLUMNS
from altcg_core.errors import AltcgError
from altcg_core.publishing.backtests import metrics_table
from altcg_core.publishing.browse import FinishedLists
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.readouts import kept_readouts
from altcg_core.publishing.records import ListsRecord, records_of
from altcg_core.serving.queries import Filters, NewListing, Query, Session
from altcg_core.serving.service import Reply, Service
from altcg_core.store.home import DEFAULT_HOME

_FIRST_COLUMNS = ["listing_id", "score", "source", "distance_km"]
_HEADLINE = ["recall@10", "recall@100", "ndcg@10"]

Day = str | date | None


def open_home(folder: str | Path = DEFAULT_HOME) -> "Results":
    """The results that a home holds."""
    return Results(Invocation.of(Path(folder)))


class Results:
    """A home's lists and metrics.

    Unless a method is given other lists, it reads those of `self.experiment`, or the live ones if that is None.
    """

    def __init__(self, invocation: Invocation, experiment: str | None = None) -> None:
        self._invocation, self._home, self.experiment = invocation, invocation.home, experiment
        if not (records_of(self._home) or DeploymentHistory.of(self._home).live):
            raise AltcgError(f"{self._home.folder} holds no lists yet. Build them with `altcg run DATA_DIR`.")

    def built(self) -> pd.DataFrame:
        """Each system and cutoff that has lists, the latest first, with its experiment and whether it is live."""
        live = deployment.lists if (deployment := DeploymentHistory.of(self._home).live) else {}
        records = {(r.experiment, r.system, r.cutoff, r.lists): r for r in [*records_of(self._home), *live.values()]}
        rows = [
            (r.system, str(r.cutoff), r is live.get(r.system), r.experiment)
            for r in sorted(records.values(), key=lambda record: -record.at)
            if self._home.store.find(r.lists)
        ]
        return pd.DataFrame(rows, columns=["system", "cutoff", "live", "experiment"])

    def alternatives(
        self, listing_id: str, k: int = 10, system: str | None = None, cutoff: Day = None, experiment: str | None = None
    ) -> pd.DataFrame:
        """One listing's list, as `altcg similar` shows it."""
        return _frame(self._finished(system, cutoff, experiment).similar(str(listing_id), k)[1])

    def lists(
        self, k: int | None = None, system: str | None = None, cutoff: Day = None, experiment: str | None = None
    ) -> pd.DataFrame:
        """Every list, as `altcg export` writes them."""
        tables = self._finished(system, cutoff, experiment).tables(k)
        return pa.concat_tables([COLUMNS.empty_table(), *tables]).to_pandas()

    def served(self, listing: str | dict[str, Any] | None = None, **parameters: Any) -> pd.DataFrame:
        """What `altcg serve` would answer now, for an id, a new listing or else a session. Nothing is logged.

        The rest of the reply is in `attrs`.
        """
        service, kind = self._service, Session if listing is None else Filters if isinstance(listing, dict) else Query
        service.watcher.refresh()
        try:
            query: Any = kind(details=True, **parameters)
            posted = NewListing(**listing) if isinstance(listing, dict) else None
        except ValidationError as error:
            raise AltcgError(str(error)) from None
        if not service.watcher.live:
            raise AltcgError(next(iter(service.watcher.problems.values())))
        live = service.watcher.of(query.system)
        if posted is not None:
            return _served(service.for_new_listing(live, posted, query))
        return _served(
            service.for_session(live, query) if listing is None else service.alternatives(live, str(listing), query)
        )

    def metrics(self) -> pd.DataFrame:
        """A row for each experiment, system, cutoff, stage, truth and metric. The stage `lists` is the last one."""
        tables = [
            metrics_table({stage: self._home.store.get(name) for stage, name in record.metrics.items()}).assign(
                **_about(record)
            )
            for record in records_of(self._home)
            if record.metrics
        ]
        columns = ["system", "cutoff", "stage", "truth", "metric", "value", "experiment"]
        return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)

    def ab_tests(self) -> pd.DataFrame:
        """A row for each A/B test, rate and arm, as they were last read out."""
        readouts = kept_readouts(self._home)
        return pd.DataFrame([{"test": own.name, "state": own.state, **vars(r)} for own in readouts for r in own.rates])

    def recall_conversion(self) -> pd.DataFrame:
        """NDCG@5 of each re-ranker and the stored order on each pool, at each cutoff."""
        studies = {
            r.cutoff: r.backtest.conversion
            for r in reversed(records_of(self._home))
            if r.backtest and r.backtest.conversion
        }
        rows = [
            (str(day), row)
            for day, name in sorted(studies.items())
            for row in self._home.store.get(name).result.preview
        ]
        return pd.DataFrame([{"cutoff": day, **row} for day, row in rows])

    def _repr_html_(self) -> str:
        """What a notebook shows: the finished lists' recall, or what was built if nothing was judged."""
        rows = self.metrics().query(f"stage == 'lists' and metric in {_HEADLINE}")
        rows = rows[rows.experiment == self.experiment] if self.experiment else rows
        if rows.empty:
            return self.built().to_html(index=False)
        table = rows.pivot_table("value", ["experiment", "system", "cutoff", "truth"], "metric")
        return table.to_html(float_format="{:.4f}".format)

    def _finished(self, system: str | None, cutoff: Day, experiment: str | None) -> FinishedLists:
        return FinishedLists(self._invocation, system, _day(cutoff), experiment or self.experiment)

    @cached_property
    def _service(self) -> Service:
        return Service(self._invocation)


def _about(record: ListsRecord) -> dict[str, str]:
    return {"system": record.system, "cutoff": str(record.cutoff), "experiment": record.experiment}


def _day(cutoff: Day) -> date | None:
    return None if cutoff is None else pd.Timestamp(cutoff).date()


def _frame(alternatives: list[dict[str, Any]]) -> pd.DataFrame:
    columns = dict.fromkeys([*_FIRST_COLUMNS, *(name for row in alternatives[:1] for name in row if name != "rank")])
    return pd.DataFrame(alternatives, pd.RangeIndex(1, len(alternatives) + 1, name="rank"), list(columns))


def _served(reply: Reply) -> pd.DataFrame:
    frame = _frame(reply.pop("alternatives"))
    frame.attrs.update(reply)
    return frame
