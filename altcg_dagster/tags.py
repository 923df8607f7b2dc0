"""The tags of a Dagster run that altcg reads."""

REFRESH = "altcg/refresh"
"""The schedule or `altcg refresh` started it."""
CARRIED = "altcg/carried"
"""JSON: the artifact that stands in for each model asset that the run carries over."""
PROCESS = "altcg/process"
"""The host and process that execute it."""
BACKFILL = "dagster/backfill"
