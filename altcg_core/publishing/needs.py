"""Which cutoffs and artifacts a home still needs."""

from collections.abc import Iterable
from contextlib import suppress

from altcg_core.publishing.publication import KIND as PUBLICATION
from altcg_core.store.artifacts import INPUT, Artifact, UnreadableError
from altcg_core.store.atomic import read_all
from altcg_core.store.home import Home, in_use
from altcg_core.store.pointers import require_sound_pointers

_SUMMARIES = ("findings", "study", "report", "digests")
"""They are small, and trends and skipped backfills read them."""
_VERDICTS = ("metrics", "audit")
"""No pointer names them, but a repeated run asks for them."""


class Needs:
    """Sets of names. Days are written as in the home's folders."""

    def __init__(self, home: Home, keep_cutoffs: int) -> None:
        require_sound_pointers(home)
        self.artifacts: dict[str, Artifact] = {}
        for folder in home.store.folders():
            with suppress(UnreadableError):
                self.artifacts[folder.name] = home.store.get(folder.name)

        whole = home.needed()
        published = [artifact for artifact in self._among(whole) if artifact.kind == PUBLICATION]
        self.partitions = _recent_days(home, keep_cutoffs)
        """The days that a repeated run would find finished."""
        self.cutoffs = self.partitions | {artifact.result.summary["cutoff"][:10] for artifact in published}
        """The days whose lists can be exported and explained."""

        whole |= self.read_with(built.artifact for built in home.built() if str(built.cutoff) in self.cutoffs)
        outputs = [file for day in self.partitions for file in (home.folder / "partitions" / day).rglob("*.json")]
        whole |= {pointer["artifact"] for pointer in read_all(outputs) if "artifact" in pointer}
        whole |= {name for name, artifact in self.artifacts.items() if artifact.kind in _SUMMARIES}
        whole |= {n for n, a in self.artifacts.items() if a.kind in _VERDICTS and whole >= set(a.inputs.values())}
        last_input = {name} if (name := home.store.last_input()) else set()
        self.whole = last_input | {name for name in whole if not (last_input and name.startswith(f"{INPUT}-"))}
        """The artifacts whose files are kept."""
        self.lineage = self._behind(whole | last_input)
        """The artifacts whose manifests are kept."""

    def read_with(self, names: Iterable[str]) -> set[str]:
        """These lists or publications, and what exporting or explaining them reads."""
        found: dict[str, Artifact] = {}
        for artifact in self._among(set(names)):
            with suppress(UnreadableError):
                in_use(artifact, found)
        return set(found)

    def _behind(self, names: set[str]) -> set[str]:
        found, new = set[str](), names
        while new:
            found |= new
            new = {name for artifact in self._among(new) for name in artifact.inputs.values()} - found
        return found

    def _among(self, names: set[str]) -> list[Artifact]:
        return [self.artifacts[name] for name in names if name in self.artifacts]


def _recent_days(home: Home, count: int) -> set[str]:
    """The last ones built, and any that a run has begun since."""
    built = home.built()
    days, since = list(dict.fromkeys(str(lists.cutoff) for lists in built)), built[0].at if built else 0
    begun = {folder.name for folder in home.folder.glob("partitions/*/") if folder.stat().st_mtime > since}
    return {*days[:count], *begun.difference(days)}
