"""The one pipeline: an asset graph, partitioned by cutoff date. `graph.py` puts it together.

An asset asks its run's `CutoffRun` for one artifact, and reports on it. Results pass through the store alone.
"""
