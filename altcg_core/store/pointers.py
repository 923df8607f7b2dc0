"""The check that what is published can be told."""

from altcg_core.errors import AltcgError
from altcg_core.store.atomic import read_json
from altcg_core.store.home import Home


def require_sound_pointers(home: Home) -> None:
    for pointer in home.folder.glob("live/**/*.json"):
        if read_json(pointer) is None and pointer.exists():
            raise AltcgError(f"{pointer} is damaged. Publish that system again with `altcg run`, or delete the file.")
