import pandas as pd

from altcg_core.plugins import SimpleSource


class BookedInstead(SimpleSource):
    """The homes that were booked by travellers who looked at this one."""

    name = "booked_instead"

    def pairs(self) -> pd.DataFrame:
        seen = self.events[["user", "listing_id"]].drop_duplicates()
        booked = self.events.query("event_type == 'booking'")[["user", "listing_id"]].drop_duplicates()
        both = seen.merge(booked, on="user").set_axis(["user", "reference_id", "candidate_id"], axis=1)
        return both.groupby(["reference_id", "candidate_id"]).size().reset_index(name="score")
