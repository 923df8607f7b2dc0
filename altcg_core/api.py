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

from altcg_core.config.project import DEFAULT_HOME, Project
from altcg_core.data.list_tables import COLUMNS
from altcg_core.errors import AltcgError
from altcg_core.publishing.browse import FinishedLists
from altcg_core.serving.queries import Filters, NewListing, Query
from altcg_core.serving.service import Reply, Service
from altcg_core.store.atomic import read_json

_FIRST_COLUMNS = ["listing_id", "score", "source", "distance_km"]


def open_home(folder: str | Path = DEFAULT_HOME) -> "Results":
    return Results(Project.open(Path(folder)))


class Results:
    """With no `system` or `cutoff`, a method uses the same ones as `altcg export`."""

    def __init__(self, project: Project) -> None:
        self._project, self._home = project, project.home
        self._home.find()  # Refuses a folder that holds no lists.

    def built(self) -> pd.DataFrame:
        """Each system and cutoff that has lists, the latest first, and whether it is live."""
        live = {(built.system, built.cutoff) for built in self._home.live_systems()}
        rows = [(b.system, str(b.cutoff), (b.system, b.cutoff) in live) for b in self._home.built()]
        return pd.DataFrame(rows, columns=["system", "cutoff", "live"])

    def alternatives(
        self, listing_id: str, k: int = 10, system: str | None = None, cutoff: str | date | None = None
    ) -> pd.DataFrame:
        """One listing's stored list, as `altcg similar` shows it."""
        return _frame(FinishedLists(self._home, system, _day(cutoff)).similar(str(listing_id), k)[1])

    def lists(self, k: int | None = None, system: str | None = None, cutoff: str | date | None = None) -> pd.DataFrame:
        """Every stored list, in the columns of `altcg export`."""
        tables = FinishedLists(self._home, system, _day(cutoff)).tables(k)
        return pa.concat_tables([COLUMNS.empty_table(), *tables]).to_pandas()

    def served(self, listing: str | dict[str, Any], **parameters: Any) -> pd.DataFrame:
        """What `altcg serve` would answer now, for an id or a new listing. The rest of the reply is in `attrs`."""
        self._service.watcher.refresh()
        try:
            if isinstance(listing, dict):
                return _served(
                    self._service.for_new_listing(NewListing(**listing), Filters(details=True, **parameters))
                )
            query = Query(details=True, **parameters)
        except ValidationError as error:
            raise AltcgError(str(error)) from None
        live = self._service.watcher.of(query.system)
        return _served(self._service.finish(live, live.choose(str(listing), query), query))

    def metrics(self) -> pd.DataFrame:
        """One row for each system, cutoff, stage, truth and metric. The stage `lists` is the finished lists."""
        tables = [
            pd.read_parquet(file).assign(system=built.system, cutoff=str(built.cutoff))
            for built in self._home.built()
            if (file := self._output(built.cutoff, "systems", built.system.replace("-", "_"), "evaluation.parquet"))
        ]
        columns = ["system", "cutoff", "stage", "truth", "metric", "value"]
        return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)

    def recall_conversion(self) -> pd.DataFrame:
        """NDCG@5 of each re-ranker and the stored order on each pool, at each cutoff."""
        rows = [
            {"cutoff": str(cutoff), **row}
            for cutoff in sorted({built.cutoff for built in self._home.built()})
            if (pointer := self._output(cutoff, "study", "recall_conversion.json"))
            for row in self._home.store.get(read_json(pointer)["artifact"]).result.preview
        ]
        return pd.DataFrame(rows)

    @cached_property
    def _service(self) -> Service:
        return Service(self._project)

    def _output(self, cutoff: date, *asset: str) -> Path | None:
        file = self._home.folder.joinpath("partitions", str(cutoff), *asset)
        return file if file.exists() else None


def _day(cutoff: str | date | None) -> date | None:
    return None if cutoff is None else pd.Timestamp(cutoff).date()


def _frame(alternatives: list[dict[str, Any]]) -> pd.DataFrame:
    columns = dict.fromkeys([*_FIRST_COLUMNS, *(name for row in alternatives[:1] for name in row if name != "rank")])
    return pd.DataFrame(alternatives, pd.RangeIndex(1, len(alternatives) + 1, name="rank"), list(columns))


def _served(reply: Reply) -> pd.DataFrame:
    frame = _frame(reply.pop("alternatives"))
    frame.attrs.update(reply)
    return frame
