"""Finding the artifacts behind a system's lists."""

from altcg_core.config.registry import BUILT_IN
from altcg_core.store.artifacts import INPUT, Artifact

HAS_USER_VECTORS = "lightgcn_model"
"""This model fits its own fold alone, and is kept only where `prune` can erase it."""
_MODELS = {"ranker", "reranker", *(step.name for step in BUILT_IN.steps if step.name.endswith("_model"))}


def is_model(kind: str) -> bool:
    """Whether this kind of artifact is trained, and so is used without the files that it learned from."""
    return kind in _MODELS


def input_of(lists: Artifact) -> Artifact:
    """The user's tables that these lists were made from."""
    return lists.input("graph").input("catalog").input("input")


def in_use(artifact: Artifact, found: dict[str, Artifact] | None = None) -> dict[str, Artifact]:
    """Lists or a publication, and what explaining them reads: their own fold and their models, but not the input."""
    found = {} if found is None else found
    found[artifact.name] = artifact
    for role, name in () if is_model(artifact.kind) else artifact.inputs.items():
        if name not in found and not name.startswith(f"{INPUT}-"):
            in_use(artifact.input(role), found)
    return found
