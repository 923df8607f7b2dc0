"""The files of an MLflow run: its models, and each listing's metrics."""

import shutil
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq

from altcg_core.ranking.training import MODEL_FILE
from altcg_core.reranking import network
from altcg_core.stages.evaluation import PER_LISTING
from altcg_core.stages.lineage import HAS_USER_VECTORS, in_use, is_model
from altcg_core.stages.views import catalog_of
from altcg_core.store.artifacts import Artifact


def save_models(folder: Path, lists: Artifact, reranker: Artifact | None) -> None:
    """Weights with a vector for each user stay out, because `altcg prune` could not erase them there."""
    for model in in_use(lists).values():
        for file in model.path.glob("model.*") if is_model(model.kind) and model.kind != HAS_USER_VECTORS else ():
            if file.name == MODEL_FILE:
                _save_ranker(folder / "ranker", file)
            else:
                (folder / model.kind).mkdir(exist_ok=True)
                shutil.copy(file, folder / model.kind)
    if reranker and reranker.result.summary["trained"]:
        _save_reranker(folder / "reranker", reranker)


def save_per_listing(folder: Path, metrics: Artifact) -> None:
    table, ids = pq.read_table(metrics.path / PER_LISTING), catalog_of(metrics.input("truth")).ids
    named = table.set_column(0, "listing_id", ids.take(table["reference"]))
    pq.write_table(named, folder / PER_LISTING, use_dictionary=False, write_statistics=False)


def _save_ranker(folder: Path, file: Path) -> None:
    import lightgbm
    import mlflow.lightgbm
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    booster = lightgbm.Booster(model_file=file)
    # LightGBM reads columns by position. With a signature, MLflow puts a DataFrame's in order first.
    signature = ModelSignature(Schema([ColSpec("double", name) for name in booster.feature_name()]))
    mlflow.lightgbm.save_model(booster, folder, signature=signature, pip_requirements=_pinned("lightgbm"))


def _save_reranker(folder: Path, model: Artifact) -> None:
    import mlflow.pyfunc

    code = Path(network.__file__)
    requirements = _pinned("numpy", "safetensors")
    mlflow.pyfunc.save_model(folder, code.stem, str(model.path), [str(code)], pip_requirements=requirements)


def _pinned(*packages: str) -> list[str]:
    return [f"{package}=={version(package)}" for package in packages]
