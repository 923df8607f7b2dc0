"""Where compiled kernels are kept. Importing this does not load Numba."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parents[1]
# Numba notices a change to a kernel's own file, but not to the files of kernels that it calls.
_SHARED_KERNELS = ("lists/*.py", "rules/*.py", "data/amenities.py", "search/vectors.py", "sources/walk/algebra.py")
_VERSION = hashlib.sha256(b"".join(f.read_bytes() for name in _SHARED_KERNELS for f in sorted(_PACKAGE.glob(name))))
FOLDER = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("altcg")) / f"kernels-{_VERSION.hexdigest()[:12]}"
