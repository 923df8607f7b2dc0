# %% [markdown]
# # altcg in a notebook
# Run this file as a script, or cell by cell in an editor that knows `# %%`. The data is simulated, so its figures
# prove nothing. Put your own DataFrames in its place.

# %%
import tempfile
from pathlib import Path

import pandas as pd

import altcg_dagster
from altcg_core.data.simulator import simulate

with tempfile.TemporaryDirectory() as folder:
    simulate(Path(folder), 300, 4_500)
    listings, events = (pd.read_parquet(f"{folder}/{name}") for name in ("listings", "events"))

# %% [markdown]
# Build two systems' lists, and judge them on the last 30 days. With no `systems` it builds `best`, which takes longer.
# With no `home`, nothing is published, and nothing stays on the disk.

# %%
results = altcg_dagster.run(
    {"listings": listings, "events": events}, systems=["ibknn", "nearest"], settings={"rules": {"radius_km": 25}}
)
metrics = results.metrics().query("stage == 'lists' and truth == 'co_session' and metric == 'recall@10'")
print(metrics[["system", "cutoff", "metric", "value"]])

# %% [markdown]
# All top 10s as one table, and one listing's alternatives with their details.

# %%
lists = results.lists(k=10, system="ibknn")
print(lists.head())
print(results.alternatives(lists.reference_id[0], k=5, system="ibknn")[["listing_id", "title", "distance_km", "score"]])
