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
from altcg_dagster.tracking import ranker_model


def save_models(folder: Path, lists: Artifact, reranker: Artifact | None) -> None:
    """Weights with a vector for each user stay out, because `altcg prune` could not erase them there."""
    for model in in_use(lists).values():
        if model.kind == "ranker":
            _save_ranker(folder / "ranker", model)
        elif is_model(model.kind) and model.kind != HAS_USER_VECTORS:
            (folder / model.kind).mkdir(exist_ok=True)
            for file in model.path.glob("model.*"):
                shutil.copy(file, folder / model.kind)
    if reranker and reranker.result.summary["trained"]:
        save = _save_network if (reranker.path / network.WEIGHTS_FILE).exists() else _save_ranker
        save(folder / "reranker", reranker)


def save_per_listing(folder: Path, metrics: Artifact) -> None:
    table, ids = pq.read_table(metrics.path / PER_LISTING), catalog_of(metrics.input("truth")).ids
    named = table.set_column(0, "listing_id", ids.take(table["reference"]))
    pq.write_table(named, folder / PER_LISTING, use_dictionary=False, write_statistics=False)


def _save_ranker(folder: Path, ranker: Artifact) -> None:
    import mlflow.pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema

    if not (model := ranker_model.RankerModel(ranker.path)).features:
        return
    about = Model(signature=ModelSignature(Schema([ColSpec("double", name) for name in model.features])))
    if model.trees:
        trees = {"data": f"data/{MODEL_FILE}", "model_class": "lightgbm.basic.Booster"}
        about.add_flavor("lightgbm", lgb_version=version("lightgbm"), **trees)
    shutil.copytree(ranker.path, folder / "data")
    (folder / "requirements.txt").write_text("\n".join(_pinned("mlflow", "lightgbm")))
    mlflow.pyfunc.add_to_model(about, ranker_model.__name__, data="data")
    about.save(folder / "MLmodel")


def _save_network(folder: Path, model: Artifact) -> None:
    import mlflow.pyfunc

    code = Path(network.__file__)
    requirements = _pinned("numpy", "safetensors")
    mlflow.pyfunc.save_model(folder, code.stem, str(model.path), [str(code)], pip_requirements=requirements)


def _pinned(*packages: str) -> list[str]:
    return [f"{package}=={version(package)}" for package in packages]
