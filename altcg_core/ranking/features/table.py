"""The one definition of a pair's features, for training and for scoring."""

from collections.abc import Sequence

from altcg_core.components import FoldContext
from altcg_core.ranking.columns import NamedColumns, values_of
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.runtime.memory import trim_memory
from altcg_core.runtime.parallel import in_parallel


class PairFeatures:
    """The chosen feature families, prepared for one fold."""

    def __init__(self, families: Sequence[type[Family]], context: FoldContext) -> None:
        prepared: dict[type[Family], Family] = {}
        # Those that read the logs go first, so that the logs and what the steps stored are never in memory together.
        for needs_steps in (False, True):
            wave = [family for family in families if bool(family.needs) == needs_steps]
            prepared |= zip(
                wave, in_parallel(lambda kind: kind(context), wave, context.threads, "features"), strict=True
            )
            context.view.release_logs()
            trim_memory()
        self._families = [prepared[family] for family in families]

    def columns(self, batch: PairBatch) -> Columns:
        """Every feature of the batch, as plain arrays by name."""
        return {name: values_of(column) for name, column in self.each(batch)}

    def each(self, batch: PairBatch) -> NamedColumns:
        """Yield named columns a family at a time, so that they can be used while they are still in cache."""
        for family in self._families:
            yield from family.columns(batch).items()
