"""What a good engineer would write, with no loop over pairs: `python -m benchmarks.script JOB TREES OUT`.

It is pandas, similaripy on rows in the order of their markets, a flat FAISS index for each market, and compiled trees.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import faiss
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import similaripy
import tl2cgen

EARTH_KM, RADIUS_KM, CHUNK = 6371.0088, 40, 2_000
SOURCES, EMBEDDINGS = ("ibknn", "vectors"), "embeddings/vectors.parquet"
_POLICIES = ("pets_allowed", "children_allowed", "free_cancellation", "cancellation_policy")
_CODED = ("property_type", "host_id", "neighborhood", "city", "region", "country", *_POLICIES)
_NUMBERS = ("price", "sleeps", "rating", "bedrooms", "bathrooms")


class Job(NamedTuple):
    """The data folder, the features that the trees take, and the sizes."""

    folder: Path | str
    features: list[str]
    train_days: int
    pool: int
    k: int
    threads: int


def write_lists(job: Job, trees: str, out: str) -> None:
    predictor, writer = tl2cgen.Predictor(trees, nthread=job.threads), None
    for pairs, features, ids in features_by_market(job):
        pairs["score"] = predictor.predict(tl2cgen.DMatrix(features)).ravel()
        pairs = pairs.sort_values(["a", "score"], ascending=[True, False])
        pairs = pairs.assign(rank=pairs.groupby("a").cumcount() + 1).query(f"rank <= {job.k}")
        named = {"reference_id": ids.take(pairs.a.to_numpy()), "candidate_id": ids.take(pairs.b.to_numpy())}
        table = pa.table(named | {"rank": pairs["rank"], "score": pairs.score})
        writer = writer or pq.ParquetWriter(out, table.schema)
        writer.write_table(table)
    writer.close()


def features_by_market(job: Job) -> Iterator[tuple[pd.DataFrame, np.ndarray, pa.Array]]:
    """Pairs of rows, their features and every row's id, for a few thousand listings of one market at a time."""
    folder, pool = Path(job.folder), job.pool
    wanted = ["listing_id", "market", "latitude", "longitude", "active", "amenities", *_CODED, *_NUMBERS]
    listings = pd.read_parquet(folder / "listings.parquet", columns=wanted)
    listings = listings.sort_values(["market", "city", "neighborhood"]).set_index("listing_id")
    stored = pq.read_table(folder / EMBEDDINGS)
    vectors = stored["vector"].combine_chunks().flatten().to_numpy().reshape(len(stored), -1)
    vectors = vectors[pd.Index(stored["listing_id"].to_numpy()).get_indexer(listings.index)]
    jaccard, columns, ids = _jaccard(folder, listings.index, job), _columns(listings), pa.array(listings.index)

    for members in listings.groupby("market", dropna=False).indices.values():
        shown, index = members[columns["active"][members]], faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors[shown])
        for rows in np.split(members, range(CHUNK, len(members), CHUNK)):
            similar, (scores, found) = jaccard[rows].tocoo(), index.search(vectors[rows], min(pool + 1, len(shown)))
            hits = {
                "ibknn": (rows[similar.row], similar.col, similar.data),
                "vectors": (rows.repeat(found.shape[1]), shown[found.ravel()], scores.ravel()),
            }
            pairs = _pooled([_ranked(name, *hits[name], columns) for name in SOURCES], pool)
            features = _features(pairs, columns)[job.features].to_numpy("f4")
            yield pairs[["a", "b"]].copy(), np.ascontiguousarray(features, "f8"), ids


def _jaccard(folder: Path, ids: pd.Index, job: Job) -> sp.csr_array:
    ids_as_codes = {"columns": ["user_id", "listing_id", "timestamp"], "read_dictionary": ["user_id", "listing_id"]}
    events = pq.read_table(folder / "events.parquet", **ids_as_codes).to_pandas()
    events = events[events.timestamp >= events.timestamp.max().floor("D") - pd.Timedelta(days=job.train_days - 1)]
    rows = ids.get_indexer(events.listing_id.cat.categories)[events.listing_id.cat.codes]
    edges = pd.DataFrame({"row": rows, "user": events.user_id.cat.codes}).query("row >= 0").drop_duplicates()
    audiences = sp.csr_matrix((np.ones(len(edges), "f4"), (edges.row, edges.user)))
    jaccard = similaripy.jaccard(audiences, k=job.pool + 1, verbose=False, num_threads=job.threads, format_output="csr")
    jaccard.resize(len(ids), len(ids))
    return jaccard


def _columns(listings: pd.DataFrame) -> dict[str, np.ndarray]:
    numbers = {name: listings[name].to_numpy("f4") for name in _NUMBERS}
    numbers["active"] = listings.active.to_numpy(bool)
    angles = {name: np.radians(listings[name].to_numpy()) for name in ("latitude", "longitude")}
    names = listings.amenities.reset_index(drop=True).explode().dropna()
    bits = np.zeros(len(listings), np.uint64)
    np.bitwise_or.at(bits, names.index.to_numpy(), np.uint64(1) << pd.factorize(names)[0].astype(np.uint64))
    return numbers | angles | {name: pd.factorize(listings[name])[0] for name in _CODED} | {"amenities": bits}


def _km(a: np.ndarray, b: np.ndarray, columns: dict) -> np.ndarray:
    lat, lon = columns["latitude"], columns["longitude"]
    half = np.sin((lat[a] - lat[b]) / 2) ** 2 + np.cos(lat[a]) * np.cos(lat[b]) * np.sin((lon[a] - lon[b]) / 2) ** 2
    return 2 * EARTH_KM * np.arcsin(np.sqrt(half))


def _ranked(name: str, a: np.ndarray, b: np.ndarray, scores: np.ndarray, columns: dict) -> pd.DataFrame:
    is_allowed = (a != b) & columns["active"][b] & ~(_km(a, b, columns) > RADIUS_KM)
    pairs = pd.DataFrame({"a": a, "b": b, f"{name}_score": scores})[is_allowed]
    own = pairs.groupby("a")[f"{name}_score"]
    places = own.rank(method="min", ascending=False) - 1
    return pairs.assign(**{f"{name}_rank": 1 - places / (own.transform("size") - 1).clip(lower=1)})


def _pooled(sources: list[pd.DataFrame], pool: int) -> pd.DataFrame:
    keyed = [
        own.assign(key=own.a.to_numpy("i8") << 32 | own.b.to_numpy("i8")).drop(columns=["a", "b"]) for own in sources
    ]
    pairs = pd.merge(*keyed, on="key", how="outer")
    pairs["a"], pairs["b"] = np.divmod(pairs.key.to_numpy(), 2**32)
    pairs["fused"] = np.fmax(*(pairs[f"{name}_rank"] for name in SOURCES))
    return pairs.sort_values(["a", "fused"], ascending=[True, False]).groupby("a").head(pool).reset_index(drop=True)


def _features(pairs: pd.DataFrame, columns: dict) -> pd.DataFrame:
    a, b = pairs.a.to_numpy(), pairs.b.to_numpy()
    codes = {name: (columns[name][a], columns[name][b]) for name in _CODED}
    same = {name: np.where(np.minimum(*both) < 0, np.nan, np.equal(*both)) for name, both in codes.items()}
    mine, theirs = columns["amenities"][a], columns["amenities"][b]
    return pairs.assign(
        distance_km=_km(a, b, columns),
        amenity_overlap=np.bitwise_count(mine & theirs) / np.bitwise_count(mine | theirs).clip(1),
        policy_agreement=pd.DataFrame({name: same[name] for name in _POLICIES}).mean(axis=1),
        **{f"{name}_ratio": columns[name][b] / columns[name][a] for name in ("price", "sleeps")},
        **{f"{name}_difference": columns[name][b] - columns[name][a] for name in ("rating", "bedrooms", "bathrooms")},
        **{f"same_{name}": values for name, values in same.items()},
    )


if __name__ == "__main__":
    write_lists(Job(*json.loads(sys.argv[1])), *sys.argv[2:])
