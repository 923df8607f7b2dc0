"""The version of a plugin's code, taken when it is loaded, so that an edit rebuilds what depends on it."""

import ast
import hashlib
import pkgutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from altcg_core.errors import AltcgError

PLUGIN_VERSIONS: dict[Callable[..., Any], str] = {}
"""By class or function. A module that is reloaded defines new ones."""
_LIBRARIES = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
_distributions = cache(metadata.packages_distributions)


def remember_version(part: Callable[..., Any]) -> None:
    """Hashes the module that defines a class or function, the team's modules that it imports, and library versions."""
    if part in PLUGIN_VERSIONS or part.__module__.startswith("altcg_core."):
        return
    if not _file_of(part.__module__):
        raise AltcgError(f"{part.__name__} is not defined in a file, so a change to it could not be noticed. Save it.")
    package, contents, waiting = part.__module__.partition(".")[0], dict[str, bytes](), [part.__module__]
    for name in waiting:
        top = name.partition(".")[0]
        if name in contents or top in (*sys.stdlib_module_names, "altcg_core") or not (root := _file_of(top)):
            continue
        if top != package and _LIBRARIES.intersection(root.parents):
            contents[top] = " ".join(map(metadata.version, _distributions().get(top, ()))).encode()
        elif (file := _file_of(name)) and file.is_file():
            contents[name] = file.read_bytes()
            if file.suffix == ".py":
                waiting += _imported(contents[name], name if file.stem == "__init__" else name.rpartition(".")[0])
    PLUGIN_VERSIONS[part] = hashlib.sha256(repr(sorted(contents.items())).encode()).hexdigest()[:20]


def reduced(part: Any) -> tuple[Any, ...]:
    """How to pickle a plugin's class for a Dask worker, whose results are stored under this version of its code."""
    package = part.__module__.partition(".")[0]
    root = _file_of(package) or Path()
    folder = root.parents[1] if root.stem == "__init__" else root.parent
    return _same_part, (f"{part.__module__}:{part.__qualname__}", str(folder), PLUGIN_VERSIONS[part])


def _same_part(name: str, folder: str, version: str) -> Any:
    if folder not in sys.path:
        sys.path.append(folder)
    with suppress(ImportError, AttributeError):
        remember_version(part := pkgutil.resolve_name(name))
        if PLUGIN_VERSIONS[part] == version:
            return part
    raise AltcgError(f"A Dask worker has another version of {name}. Install the same one, and restart the workers.")


def _file_of(module: str) -> Path | None:
    """Also of one that a function imports only when it runs. A package with no `__init__.py` gives its folder."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    with suppress(ImportError, ValueError):  # `from a import b` may name something in a module.
        if (spec := find_spec(module)) and (found := spec.origin or next(iter(spec.submodule_search_locations or ()))):
            return Path(found)
    return None


def _imported(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
