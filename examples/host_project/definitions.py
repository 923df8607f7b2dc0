"""A company's own Dagster project, which holds altcg for two marketplaces. Start it with `dagster dev -f FILE`.

Its assets write each marketplace's tables through its own IO manager, altcg makes lists from them, and another of
its assets takes those lists. All files go under the folder `host-project`.
"""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pandas as pd

import altcg_dagster
from altcg_core.data.simulator import simulate

ROOT = Path("host-project").resolve()
WAREHOUSE = ROOT / "warehouse"


class Warehouse(dg.ConfigurableIOManager):
    """Keeps the asset `coast/tables/events` in `coast/tables/events.parquet`."""

    def handle_output(self, context: dg.OutputContext, table: pd.DataFrame) -> None:
        self._file(context.asset_key).parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(self._file(context.asset_key))

    def load_input(self, context: dg.InputContext) -> pd.DataFrame:
        return pd.read_parquet(self._file(context.asset_key))

    def _file(self, key: dg.AssetKey) -> Path:
        return WAREHOUSE.joinpath(*key.path).with_suffix(".parquet")


def marketplace(name: str, seed: int, system: str) -> dg.Definitions:
    outs = {table: dg.AssetOut(key_prefix=[name, "tables"]) for table in ("listings", "events")}

    @dg.multi_asset(name=f"{name}_tables", outs=outs)
    def tables() -> tuple[pd.DataFrame, pd.DataFrame]:
        """Simulated here. Yours would come from your database."""
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder), 200, 3_000, seed, end=datetime.now(UTC).date())
            return pd.read_parquet(f"{folder}/listings"), pd.read_parquet(f"{folder}/events")

    altcg = altcg_dagster.build_definitions(
        name,
        home=ROOT / "homes" / name,
        data=WAREHOUSE / name / "tables",
        deps=[tables],
        settings={"refresh": {"systems": [system], "enabled": True}},
    )

    @dg.asset(key_prefix=name, ins={"lists": dg.AssetIn([name, "publishing", "live_lists"], metadata={"k": 4})})
    def carousel(lists: pd.DataFrame) -> pd.DataFrame:
        """The four alternatives on each listing's page."""
        return lists.groupby("reference_id", as_index=False).agg(shown=("candidate_id", list))

    everything = dg.define_asset_job(f"{name}_site", dg.AssetSelection.assets(carousel).upstream())
    return dg.Definitions.merge(dg.Definitions([tables, carousel], jobs=[everything]), altcg)


defs = dg.Definitions.merge(
    dg.Definitions(resources={"io_manager": Warehouse()}, executor=dg.multiprocess_executor),
    marketplace("coast", seed=1, system="ibknn"),
    marketplace("city", seed=2, system="nearest"),
)
