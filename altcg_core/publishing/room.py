"""The check for free disk before a run."""

from contextlib import suppress

from altcg_core.config.housekeeping import HomeSettings
from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Artifact, Store, UnreadableError
from altcg_core.store.disk import free_bytes, in_words, size_of
from altcg_core.store.locks import reclaim_scratch


def require_room(store: Store, settings: HomeSettings, tables: Artifact, estimate: float) -> None:
    """`estimate` is for a whole run on these tables, so what is stored of one counts toward it."""
    if not settings.check_disk or estimate <= free_bytes(store.folder):
        return
    reclaim_scratch(store.folder)
    needed, free = estimate - _made_from(store, tables), free_bytes(store.folder)
    if needed > free:
        raise AltcgError(
            f"This run will write about {in_words(needed)}, and the disk of {store.folder} has {in_words(free)} free. "
            "Make room with `altcg prune`, name another --home, or go ahead with --set home.check_disk=false."
        )


def _made_from(store: Store, tables: Artifact) -> int:
    size = 0
    for folder in store.folders():
        with suppress(UnreadableError):
            size += size_of(folder) if tables.name in store.get(folder.name).lineage() else 0
    return size
