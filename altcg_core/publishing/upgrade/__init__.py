"""Bringing a home of an earlier store format up to date. Artifacts and kept snapshots are the same in every format."""

from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.upgrade.format_1 import LAST_RUN, convert, remove_pointers
from altcg_core.store.home import Home


def upgrade(home: Home) -> None:
    """The old files go only once the new ones are whole, so an upgrade that is cut short is just done again."""
    if not (home.folder / LAST_RUN).exists() or not home.store.lock_file.exists():
        return
    home.store.mark_format()
    with DeploymentHistory.changing(home) as history:
        if not history.live and (home.folder / LAST_RUN).exists():
            convert(home, history)
    remove_pointers(home)
