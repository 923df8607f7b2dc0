"""How the assets of another project take the live lists as an input."""

from collections.abc import Callable

import dagster as dg
import pandas as pd

from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_dagster.assets.keys import LIVE_LISTS, Namespace


class HomeIOManager(dg.IOManager):
    """Stores nothing, since altcg's assets hand their results on through the home, and loads the live lists."""

    def __init__(self, invoke: Callable[[], Invocation], namespace: Namespace) -> None:
        self._invoke, self._live_lists = invoke, namespace.key(LIVE_LISTS)

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        pass

    def load_input(self, context: dg.InputContext) -> pd.DataFrame:
        from altcg_core.api import Results

        if context.asset_key != self._live_lists:
            raise AltcgError(
                f"Of altcg's assets, only {self._live_lists.to_user_string()} can be an input. Name "
                f"{context.asset_key.to_user_string()} in `deps` instead, and read it with `altcg_core.api.open_home`."
            )
        return Results(self._invoke()).lists((context.definition_metadata or {}).get("k"))
