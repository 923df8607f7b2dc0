telemetry:
  enabled: false

nux:
  enabled: false

# A run uses every core, so more runs at once only cost memory.
concurrency:
  runs:
    max_concurrent_runs: 2
