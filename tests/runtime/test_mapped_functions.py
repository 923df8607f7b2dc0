import pickle
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest

from altcg_core.errors import AltcgError
from altcg_core.runtime.mapped_functions import LazyFunction, MappedFunction, close_mapped_function

PREPARED = []


def totals(size, with_lock=False):
    PREPARED.append(size)
    table, lock = np.arange(size), threading.Lock() if with_lock else None
    return lambda start: (int(table[start : start + 1000].sum()), lock is not None)


def test_a_mapped_function_is_prepared_once_and_holds_only_the_pages_of_one_call(tmp_path):
    function, size = LazyFunction(totals, 8_000_000), 8_000_000
    expected = [function(start) for start in range(0, size, 20_000)]
    mapped = MappedFunction.write(function, tmp_path / "function")
    assert len(pickle.dumps(mapped)) < 1000
    assert [mapped(start) for start in range(0, size, 20_000)] == expected
    assert PREPARED.count(size) == 1
    assert [own.rss for own in psutil.Process().memory_maps() if own.path == str(mapped.file)] == [0]
    close_mapped_function()


def test_a_function_that_cannot_be_pickled_is_prepared_by_its_caller(tmp_path):
    function = LazyFunction(totals, 5, True)
    assert function(0) == MappedFunction.write(function, tmp_path / "function")(0) == (10, True)
    assert PREPARED.count(5) == 2


def test_a_worker_with_other_code_refuses(tmp_path):
    with pytest.raises(AltcgError, match="another version"):
        replace(MappedFunction.write(abs, tmp_path / "function"), code="other")(0)
