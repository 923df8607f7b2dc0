"""What an engineer would write from pandas, similaripy, flat FAISS and `Booster.predict`, with no loop over pairs."""

from pathlib import Path

import faiss
import lightgbm as lgb
import numpy as np
import pandas as pd
import scipy.sparse as sp
import similaripy

from altcg_core.lists.geo import EARTH_KM

RADIUS_KM, CHUNK = 40, 10_000
SOURCES = ("ibknn", "hotel2vec")
_POLICIES = ("pets_allowed", "children_allowed", "free_cancellation", "cancellation_policy")
_CODED = ("property_type", "host_id", "neighborhood", "city", "region", "country", *_POLICIES)


def lists_from_files(
    folder: Path, days: pd.Interval, ids: np.ndarray, vectors: list, model: Path, pool: int, k: int, threads: int
) -> pd.DataFrame:
    """`vectors` holds the queries and the candidates' embeddings, in the order of `ids`."""
    listings = pd.read_parquet(folder / "listings.parquet").set_index("listing_id").loc[ids]
    events = pd.read_parquet(folder / "events.parquet", columns=["user_id", "listing_id", "timestamp"])
    events = events[events.timestamp.between(days.left, days.right, inclusive="left")]
    events = events.assign(row=listings.index.get_indexer(events.listing_id)).query("row >= 0")
    edges = pd.DataFrame({"row": events.row, "user": pd.factorize(events.user_id)[0]}).drop_duplicates()
    audiences = sp.csr_matrix((np.ones(len(edges), "f4"), (edges.row, edges.user)))
    jaccard = similaripy.jaccard(audiences, k=pool + 1, verbose=False, num_threads=threads, format_output="csr")
    index = faiss.IndexFlatIP(vectors[1].shape[1])
    index.add(vectors[1])
    booster, columns, parts = lgb.Booster(model_file=model), _columns(listings), []
    for start in range(0, len(ids), CHUNK):
        similar, (scores, rows) = (
            jaccard[start : start + CHUNK].tocoo(),
            index.search(vectors[0][start:][:CHUNK], pool + 1),
        )
        found = {
            "ibknn": (similar.row + start, similar.col, similar.data),
            "hotel2vec": (np.arange(start, start + len(rows)).repeat(pool + 1), rows.ravel(), scores.ravel()),
        }
        pairs = _pooled([_ranked(name, *found[name], columns) for name in SOURCES], pool)
        features = _features(pairs, columns)
        pairs["score"] = booster.predict(features[booster.feature_name()].to_numpy("f4"), num_threads=threads)
        parts.append(
            pairs.sort_values(["a", "score"], ascending=[True, False]).groupby("a").head(k)[["a", "b", "score"]]
        )
    return pd.concat(parts)


def _columns(listings: pd.DataFrame) -> dict[str, np.ndarray]:
    numbers = {name: listings[name].to_numpy("f4") for name in ("price", "sleeps", "rating", "bedrooms", "bathrooms")}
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
    pairs = pd.DataFrame({"a": a, "b": b, f"{name}_score": scores})[(a != b) & ~(_km(a, b, columns) > RADIUS_KM)]
    own = pairs.groupby("a")[f"{name}_score"]
    places = own.rank(method="min", ascending=False) - 1
    return pairs.assign(**{f"{name}_rank": 1 - places / (own.transform("size") - 1).clip(lower=1)})


def _pooled(sources: list[pd.DataFrame], pool: int) -> pd.DataFrame:
    pairs = pd.merge(*sources, on=["a", "b"], how="outer")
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
