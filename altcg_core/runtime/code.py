"""Versions of the code and the libraries that make a result, so that a change rebuilds only what it can affect."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import grimp

from altcg_core.runtime.plugin_code import PLUGIN_VERSIONS

_PACKAGE = Path(__file__).parents[1]
_PLUMBING = (
    *(f"altcg_core.{name}" for name in ("config", "store", "errors", "sections")),
    *(
        f"altcg_core.runtime.{name}"
        for name in ("code", "devices", "extras", "mapped_functions", "memory", "plugin_code", "processes", "workers")
    ),
    *("platformdirs", "psutil", "pydantic", "pydantic_core", "threadpoolctl", "tqdm"),
)
"""These decide where work runs and where it is kept, but not what it gives."""
_PLUGIN_API = "altcg_core.plugins"
_REGISTRIES = ("altcg_core.sources", "altcg_core.ranking.features")
"""These import every source or feature family. A stage names the ones that it really uses."""
_DISTRIBUTIONS = {
    "adbc_driver_duckdb": ("duckdb",),
    "faiss": ("faiss-cpu", "faiss-gpu"),
    "sentence_transformers": ("sentence-transformers", "transformers"),
}


def code_version(*parts: Callable[..., Any]) -> str:
    """A hash of the modules that define these functions or classes, of all that they import, and of the libraries."""
    plugins = sorted({PLUGIN_VERSIONS[part] for part in parts if part in PLUGIN_VERSIONS})
    own = _version(frozenset(_PLUGIN_API if part in PLUGIN_VERSIONS else part.__module__ for part in parts))
    return _hash(version.encode() for version in (own, *plugins)) if plugins else own


@cache
def installed_version() -> str:
    """A hash of the whole library's code."""
    return _hash(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))


def dependencies(modules: Iterable[str]) -> set[str]:
    """These modules, and the modules and libraries that they import, directly or not, without the plumbing."""
    graph, found, new = _import_graph(), set[str](), set(modules)
    while new := {name for name in new - found if name in graph.modules and _shapes_results(name)}:
        found |= new
        new = {imported for name in new for imported in graph.find_modules_directly_imported_by(name)}
    return found


@cache
def _version(modules: frozenset[str]) -> str:
    return _hash(_contents(name) for name in sorted(dependencies(modules)))


@cache
def _import_graph() -> grimp.ImportGraph:
    return grimp.build_graph(
        _PACKAGE.name, include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )


def _shapes_results(module: str) -> bool:
    is_plumbing = any(module == name or module.startswith(f"{name}.") for name in _PLUMBING)
    return not (is_plumbing or module in _REGISTRIES or module in sys.stdlib_module_names)


@cache
def _contents(module: str) -> bytes:
    """A module's code and the page templates beside it, or a library's version."""
    package, *inner = module.split(".")
    if package != _PACKAGE.name:
        return str([_release(name) for name in _DISTRIBUTIONS.get(module, (module,))]).encode()
    path = _PACKAGE.joinpath(*inner)
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return b"".join(part.read_bytes() for part in [file, *sorted(file.parent.glob("*.html"))])


def _release(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):  # An optional library.
        return metadata.version(distribution)
    return None


def _hash(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:20]
