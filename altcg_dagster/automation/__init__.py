"""What Dagster does by itself: the jobs, the daily refresh, and the sensor that judges older cutoffs."""
