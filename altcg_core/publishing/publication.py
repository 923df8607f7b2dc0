"""A publication: all that the service needs of one system, in one folder of files that it maps into memory."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.data.amenities import coded_amenities
from altcg_core.data.catalog import Catalog
from altcg_core.data.events import microseconds
from altcg_core.data.schema import LISTINGS
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.publishing.availability import Availability, read_availability
from altcg_core.publishing.ids import IdIndex, Ids
from altcg_core.publishing.mapped import map_group, map_journeys, save_group
from altcg_core.ranking.audiences import Audiences
from altcg_core.ranking.boosts import log_boost
from altcg_core.ranking.hosts import cap_hosts
from altcg_core.ranking.pins import PIN, with_pins
from altcg_core.ranking.slate import Slate, arrange, is_varied, vary
from altcg_core.ranking.tail import in_tail, reserve
from altcg_core.reranking.journeys import journeys_between
from altcg_core.reranking.knowledge import Knowledge, ListReader, ListTable
from altcg_core.reranking.profiles import Profiles, profiles_of
from altcg_core.reranking.reranker import Reranker, load_model
from altcg_core.reranking.stays import Stays
from altcg_core.reranking.visits import Visits
from altcg_core.rules.hard import Rules
from altcg_core.runtime.memory import unload_all
from altcg_core.runtime.parallel import in_parallel
from altcg_core.stages.lineage import input_of
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.disk import share
from altcg_core.store.lists import StoredLists
from altcg_core.store.packed import BYTES_FILE, PackedLists, pack, write_packed

KIND = "publication"
_CATALOG, _STARTS = "catalog.arrow", "packed.starts.npy"


class Pairs(NamedTuple):
    """Every list's candidates, end to end, as a publication of store format 1 has them."""

    rows: np.ndarray
    scores: np.ndarray
    tags: np.ndarray


class Listings(NamedTuple):
    """What a request needs of each listing, by catalog row."""

    offsets: np.ndarray
    """Where each listing's list would start, if all lay end to end."""
    sleeps: np.ndarray
    tail: np.ndarray


def build_publication(project: Project, system: str, lists: Artifact, model: Artifact | None) -> Artifact:
    """Bundles a system's lists for the service. A re-ranker goes in only if it beat the stored order."""
    settings = project.settings.for_system(system)
    rules, depth = settings.of(Rules), settings.of(ServingSettings).depth
    model = model if model and model.result.summary["serves"] else None

    def write(folder: Path) -> BuildResult:
        unload_all()  # The graphs that made the lists are larger than all that is needed here.
        view, tables = load_view(lists.input("graph").path), input_of(lists)
        catalog = view.catalog
        offsets = _write_pairs(folder, lists.path, len(catalog), depth, settings.threads)
        save_group(folder, Listings(offsets, catalog.number("sleeps"), in_tail(view)))
        save_group(folder, Ids.of(catalog.ids))
        save_group(folder, read_availability(tables.path, catalog, rules))
        _write_catalog(folder / _CATALOG, catalog)
        save_group(folder, Audiences.of(view))
        journeys = journeys_between(tables.path, catalog, view.window.start, view.window.cutoff)
        save_group(folder, journeys._replace(stays=journeys.stays[:0]))
        if model:
            (trained := load_model(model.path)).save(folder)
            save_group(folder, profiles_of(view, trained.vocabulary)[0])
            save_group(folder, Visits.of(journeys, len(catalog)))
            save_group(folder, Stays.of(journeys, len(catalog), microseconds(view.window.cutoff)))
        summary = {"rows": int(offsets[-1]), "listings": len(catalog), "cutoff": view.window.cutoff}
        summary |= {"sources": lists.result.summary["sources"], "reranks": model is not None}
        return BuildResult(summary | {"own_costs": view.own_costs})

    used = {"system": system, "depth": depth, "rules": rules.model_dump(mode="json")}
    used |= {"tail_share": settings.systems[system].tail_share, "slate": lists.settings.get("slate")}
    used |= {"boost": lists.settings.get("boost")}
    return project.home.store.build(KIND, used, {"lists": lists} | ({"reranker": model} if model else {}), write)


class Publication:
    """An open publication, whose arrays are mapped into memory."""

    def __init__(self, artifact: Artifact) -> None:
        if artifact.kind != KIND:
            raise AltcgError(f"{artifact.name} is not a publication. `altcg run` makes one.")
        self.artifact, self.name, folder = artifact, artifact.name, artifact.path
        used, summary = artifact.settings, artifact.result.summary
        self.system, self.rules, self.tail_share = used["system"], Rules(**used["rules"]), used["tail_share"]
        self.slate = Slate(**used["slate"]) if used.get("slate") else None
        self.sources, self.own_costs = summary["sources"], summary.get("own_costs", {})
        self._pin = self.sources.index(PIN) if PIN in self.sources else None
        moment = datetime.fromisoformat(summary["cutoff"])
        self.cutoff, self.midnight = str(moment.date()), microseconds(moment)

        self.listings = map_group(folder, Listings)
        self.lists: ListReader = (
            PackedLists(folder, np.asarray(np.load(folder / _STARTS, "c")), self.listings.offsets)
            if BYTES_FILE in artifact.checksums
            else ListTable(self.listings.offsets, *map_group(folder, Pairs, read_only=True))
        )
        self.ids = IdIndex(map_group(folder, Ids))
        # A publication of format 1 has no terms of stays.
        self.availability = map_group(folder, Availability, absent=Availability.unrestricted(summary["listings"]))
        self.catalog = Catalog(pa.ipc.open_file(pa.memory_map(str(folder / _CATALOG))).read_all())
        # `altcg prune` erases these two once they hold somebody who has left the input.
        self.audiences = map_group(folder, Audiences, absent=Audiences.of_nobody(summary["listings"]))
        self.journeys = map_journeys(folder)
        self.reranker = None
        if summary["reranks"]:
            boost = log_boost(used["boost"], self.catalog) if used.get("boost") else None
            self.reranker = Reranker(load_model(folder), self._knowledge(folder), boost)

    @property
    def has_order_rules(self) -> bool:
        return bool(self.slate or self.rules.max_per_host or self.tail_share or self._pin)

    def keeps_order_rules(self, first_rows: np.ndarray) -> bool:
        """Whether the first 10 that filters leave of a stored list show that `with_order_rules` would move none."""
        if self.rules.max_per_host or self.tail_share or self._pin:
            return False
        return not self.slate or is_varied(first_rows, self.catalog, self.slate.per_host)

    def with_order_rules(self, lists: Candidates, stored: Candidates | None) -> Candidates:
        """Applies the rules about the top of a list again, after filters, a refill or re-ranking have changed it.

        `stored` holds the same references' lists as they were built. Without it, misfits stay where they are.
        Pins stay first, as they were stored.
        """
        if not self._pin:
            return self._ordered(lists, stored)
        own = lists if stored is None else stored
        pins = own.where((own.tags == self._pin) & (own.locate_in(lists) >= 0))
        return with_pins(self._ordered(lists.where(lists.locate_in(pins) < 0), stored), pins, self._pin)

    def _ordered(self, lists: Candidates, stored: Candidates | None) -> Candidates:
        if self.slate and stored is not None:
            lists = arrange(lists, self.catalog, self.slate, stored)
        elif self.slate:
            lists = vary(lists, self.catalog, self.slate.per_host)
        if self.tail_share:
            lists = reserve(lists, self.listings.tail, self.tail_share)
        return cap_hosts(lists, self.catalog, self.rules.max_per_host) if self.rules.max_per_host else lists

    def _knowledge(self, folder: Path) -> Knowledge:
        """Visits are erased with the journeys. A publication of format 1 has neither them nor stays."""
        visits = Visits.of_nobody(len(self.catalog))
        visits = map_group(folder, Visits, absent=visits) if len(self.journeys.rows) else visits
        stays = map_group(folder, Stays, absent=Stays.of_nobody())
        return Knowledge(self.midnight, self.lists, map_group(folder, Profiles), self.journeys, visits, stays)


def _write_pairs(folder: Path, lists: Path, listings: int, depth: int, threads: int) -> np.ndarray:
    """Returns the offsets. Lists that are packed already are shared."""
    stored, (lengths, sizes) = StoredLists(lists), np.zeros((2, listings), np.int64)
    lengths[stored.references] = np.minimum(stored.lengths, depth)
    if stored.sizes is None:
        parts = in_parallel(lambda shard: pack(stored.read(shard).head(depth)), stored.shards, threads, KIND)
        sizes[stored.references] = write_packed(folder, parts)[1]
    else:
        sizes[stored.references] = stored.sizes
        share(lists / BYTES_FILE, folder / BYTES_FILE)
    np.save(folder / _STARTS, offsets_of(sizes))
    return offsets_of(lengths)


def _write_catalog(file: Path, catalog: Catalog) -> None:
    """Without descriptions, and with each amenity's name stored once."""
    bulky = catalog.columns("title", "amenities")
    offsets, names = coded_amenities(bulky["amenities"])
    names = names.cast(pa.dictionary(pa.from_numpy_dtype(np.min_scalar_type(len(names.dictionary))), pa.string()))
    table = catalog.table.append_column("title", bulky["title"])
    table = table.append_column("amenities", pa.LargeListArray.from_arrays(offsets, names))
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def plain_rows(catalog: Catalog, rows: np.ndarray) -> pa.Table:
    """Some rows of a published catalog, in the pipeline's own types."""
    table = catalog.table.take(rows)
    amenities = table["amenities"].cast(LISTINGS.field("amenities").type)
    return table.set_column(table.schema.get_field_index("amenities"), "amenities", amenities)
