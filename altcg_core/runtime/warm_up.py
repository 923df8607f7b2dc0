"""Compiles, on spare cores, the kernels and the bytecode that the first run after an install will need.

The run compiles each kernel as it meets it. Helpers work from the other end of `usual_kernels.jsonl`, which lists a
default run's kernels and their arguments' types. A line that is out of date costs time, and never changes a result.
"""

import gc
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from altcg_core.runtime.kernel_cache import FOLDER

USUAL_KERNELS = Path(__file__).with_name("usual_kernels.jsonl")
_MOST_HELPERS = 3
_RECORDS = "array of records"


@contextmanager
def warming_up(late_imports: Sequence[str]) -> Iterator[None]:
    """Helpers work for the length of the block, the first time for each install.

    `late_imports` are large modules that the run needs later on, and that an installer may have left uncompiled.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    helpers, stat = min(cores - 1, _MOST_HELPERS), USUAL_KERNELS.stat()
    with ExitStack() as stack:
        with suppress(OSError):  # It was done before, or nothing can be kept here.
            FOLDER.mkdir(parents=True, exist_ok=True)
            (FOLDER / f"warmed-{stat.st_ino}-{stat.st_mtime_ns}").touch(exist_ok=False)
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            for number in range(helpers):
                arguments = [str(number), str(helpers), *late_imports[number::helpers]]
                helper = stack.enter_context(
                    subprocess.Popen([sys.executable, "-P", "-m", __name__, *arguments], **quiet)
                )
                stack.callback(helper.kill)
        yield


def used_kernels() -> list[str]:
    """The lines of `usual_kernels.jsonl` for the kernels that Python has called in this process, in order."""
    from altcg_core.runtime.jit import CALLED

    return [json.dumps([name, *map(_described, arguments)]) for name, arguments in CALLED]


def _described(type_: Any) -> Any:
    """One of Numba's types as JSON."""
    types: Any = importlib.import_module("numba.types")  # Its annotations lack what is used here.

    if isinstance(type_, types.Array) and isinstance(record := type_.dtype, types.Record):
        fields = [[name, str(kind)] for name, kind in record.members]
        return {_RECORDS: [fields, record.aligned, type_.ndim, type_.layout]}
    if isinstance(type_, types.Array):
        return f"{type_.dtype} {type_.ndim} {type_.layout}{'' if type_.mutable else ' readonly'}"
    if isinstance(type_, types.BaseNamedTuple):
        kind = type_.instance_class
        return {f"{kind.__module__}.{kind.__name__}": [*map(_described, type_)]}
    return [*map(_described, type_)] if isinstance(type_, types.BaseTuple) else str(type_)


def _type_of(described: Any) -> Any:
    import numpy as np
    from numba import from_dtype, types

    if isinstance(described, dict):
        ((name, fields),) = described.items()
        if name == _RECORDS:
            members, aligned, *shape = fields
            return types.Array(from_dtype(np.dtype([*map(tuple, members)], align=aligned)), *shape)
        return types.BaseTuple.from_types([*map(_type_of, fields)], _named(name))
    if isinstance(described, list):
        return types.BaseTuple.from_types([*map(_type_of, described)])
    name, *shape = described.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(shape[0]), shape[1], readonly="readonly" in shape) if shape else scalar


def _named(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def compile_line(line: str) -> None:
    """Compiles the kernel of one line of `usual_kernels.jsonl`, or loads it if that has been done."""
    name, *arguments = json.loads(line)
    _named(name).compile(tuple(map(_type_of, arguments)))


def _help(number: int, helpers: int, modules: Sequence[str]) -> None:
    gc.disable()  # It is a tenth of the time, and a helper is soon gone.
    for module in modules:
        package = find_spec(module.partition(".")[0])
        if package and package.cached and not sys.dont_write_bytecode and not Path(package.cached).exists():
            importlib.import_module(module)
    for line in USUAL_KERNELS.read_text().splitlines()[::-1][number::helpers]:
        with suppress(Exception):
            compile_line(line)


if __name__ == "__main__":
    _help(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
