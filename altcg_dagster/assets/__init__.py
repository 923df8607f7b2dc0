"""The one pipeline: an asset graph, partitioned by cutoff date."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

import dagster as dg

from altcg_core.reranking.settings import RerankerSettings
from altcg_dagster.assets.factory import AssetFactory
from altcg_dagster.assets.input import add_input
from altcg_dagster.assets.models import add_models
from altcg_dagster.assets.publishing import add_publication
from altcg_dagster.assets.reranking import add_recall_conversion, add_reranker
from altcg_dagster.assets.study import add_study
from altcg_dagster.assets.systems import add_system
from altcg_dagster.llm import LlmServer
from altcg_dagster.resources import Altcg, Context
from altcg_dagster.storage import HomeIOManager


def build_definitions(
    context: Context, systems: Sequence[str], first: date, last: date | None = None
) -> dg.Definitions:
    """A partition for each cutoff from `first` to `last`, or to tomorrow if that is later."""
    today = datetime.now(UTC).date()
    partitions = dg.DailyPartitionsDefinition(
        start_date=str(first), end_offset=max(1, ((last or today) - today).days) + 1
    )
    factory, settings = AssetFactory(partitions, systems), context.project.settings
    add_input(factory)
    reranked = [system for system in systems if system in settings.of(RerankerSettings).systems]
    for system in systems:
        add_system(factory, settings, system)
        if system in reranked:
            add_reranker(factory, settings, system)
        add_models(factory, system)
        add_publication(factory, settings, system)
    if reranked:
        add_recall_conversion(factory, settings, reranked)
    add_study(factory, systems)
    return dg.Definitions(
        assets=list(factory.assets.values()),
        resources={"altcg": Altcg(base=context), "llm": LlmServer(), "io_manager": HomeIOManager(context.project.home)},
        # Each step uses every core already, and steps of one process share a loaded view.
        executor=dg.in_process_executor,
    )
