import pandas as pd

from altcg_core.plugins import Side, SimpleFeatures


class Value(SimpleFeatures):
    """What a guest pays, and how that compares with the home in view."""

    name = "value"

    def prepare(self) -> None:
        self.listings["per_guest"] = self.listings.price / self.listings.sleeps.clip(lower=1)

    def values(self, reference: Side, candidate: Side) -> dict[str, pd.Series]:
        return {"per_guest": candidate.per_guest, "saving": reference.per_guest - candidate.per_guest}
