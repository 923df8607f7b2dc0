"""The tests that every source, feature family, fusion and metric must pass, altcg's own included.

@pytest.mark.parametrize("part", parts_of("my_plugin"))
def test_contract(part):
    check(part)
"""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from altcg_core.components import Component, FoldContext, sections_behind, steps_behind
from altcg_core.config.project import Project
from altcg_core.config.registry import Part, parts_of
from altcg_core.config.settings import Settings, SettingsDict
from altcg_core.data import simulator
from altcg_core.data.transitions import transitions
from altcg_core.data.truth import Outcome
from altcg_core.data.view import AsOfView
from altcg_core.evaluation.audit import faults
from altcg_core.evaluation.metrics import Judged, Metric
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import Fusion, fuse, merge
from altcg_core.ranking.columns import values_of
from altcg_core.ranking.features.base import Family, PairBatch
from altcg_core.ranking.tail import in_tail
from altcg_core.rules.hard import Rules
from altcg_core.sources.base import Source
from altcg_core.sources.nearest import Nearest
from altcg_core.sources.popular import Popular
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables, timeline
from altcg_core.stages.views import load_view
from altcg_core.store.home import Home

__all__ = ["check", "check_on", "context_of", "parts_of"]
_K, _MOST_REFERENCES = 20, 500


def check(part: Part, data: str | Path | None = None, settings: SettingsDict | None = None) -> None:
    """Raises an AssertionError that says which promise a part breaks.

    It is tried on a data folder, or else on a small simulated marketplace. `settings` are nested as in `altcg.toml`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        if data is None:
            simulator.simulate(data := Path(scratch, "data"), 300, 6_000, 0)
        plugins = [] if part.__module__.startswith("altcg_core.") else [part.__module__]
        project = Project(Home(Path(scratch)), Settings({"data": str(data), "plugins": plugins} | (settings or {})))
        tables = read_tables(project)
        stages = CutoffStages(project, tables, timeline(project, tables).end.date())
        check_on(part, load_view(stages.graph(0).path), project.settings)


def check_on(part: Part, view: AsOfView, settings: Settings) -> None:
    """Like `check`, on a view that is at hand."""
    everyone = np.arange(len(view.catalog), dtype=np.int32)[:: max(1, len(view.catalog) // _MOST_REFERENCES)].copy()
    rules, plain = settings.of(Rules), FoldContext(view)
    others = {k.name: k(plain).retrieve(everyone, rules.filter_for(view.catalog), _K) for k in (Nearest, Popular)}
    with tempfile.TemporaryDirectory() as scratch:
        if issubclass(part, Source):
            _check_source(part(context_of(part, view, settings, Path(scratch))), everyone, rules)
        elif issubclass(part, Family):
            _check_family(part(context_of(part, view, settings, Path(scratch))), others)
        elif issubclass(part, Fusion):
            _check_fusion(part, list(others.values()))
        else:
            _check_metric(part(view.catalog), view, others["nearest"])


def context_of(part: type[Component], view: AsOfView, settings: Settings, folder: Path) -> FoldContext:
    """What a source or feature family is handed, with its steps built under `folder`."""
    folders: dict[str, Path] = {}
    sections = {section: settings.of(section) for section in sections_behind([part])}
    context = FoldContext(view, sections, folders, settings.seed, settings.threads, folder / "cache")
    for step in steps_behind(part.needs):
        (folder / step.name).mkdir(parents=True, exist_ok=True)
        step.build(context, folder / step.name)
        folders[step.name] = folder / step.name
    return context


def _check_source(source: Source, references: np.ndarray, rules: Rules) -> None:
    catalog, usual = source.view.catalog, rules.filter_for(source.view.catalog)
    lists = source.retrieve(references, usual, _K)
    _promise(np.array_equal(lists.references, references), "gives one list for each reference, in their order")
    _promise(0 < lists.lengths.max() <= _K, "finds some candidates in this data, and at most k for a listing")
    _promise(not any((found := faults(lists, usual)).values()), f"gives sound lists, but has these faults: {found}")
    _promise(_same(source.retrieve(references, usual, 7), lists.head(7)), "gives the top of its list for a smaller k")
    for some in _subsets(references):
        asked = source.retrieve(references[some], usual, _K)
        _promise(_same(asked, lists.take(some)), "gives a listing the same list, whichever others are asked for")
    best = catalog.ids.take(np.unique(lists.head(1).rows)).to_pylist()
    strict = rules.model_copy(update={"blocked": (*rules.blocked, *best)}).filter_for(catalog)
    narrowed, left = source.retrieve(references, strict, 3), lists.where(lists.at(strict.eligible)).head(3)
    _promise(not faults(narrowed, strict)["breaks_a_rule"], "applies the rule filter that it is given")
    _promise((narrowed.lengths >= left.lengths).all(), "applies the rules before it cuts a list to k")


def _check_family(family: Family, sources: Mapping[str, Candidates]) -> None:
    def columns(pairs: Candidates) -> dict[str, np.ndarray]:
        return {name: values_of(column) for name, column in family.columns(PairBatch(pairs, sources)).items()}

    pool = merge(list(sources.values()), add=False)[0]
    whole, keep = columns(pool), pool.positions % 4 == 1
    _promise(all(values.shape == pool.rows.shape for values in whole.values()), "gives one value for each pair")
    _promise(not any(np.isinf(values).any() for values in whole.values()), "gives finite values, or NaN")
    kept = {name: values[keep] for name, values in whole.items()}
    _promise(_equal(columns(pool.where(keep)), kept), "gives a pair the same values, whichever others are asked for")


def _check_fusion(fusion: type[Fusion], sources: list[Candidates]) -> None:
    pool, union = fuse(sources, fusion, 2 * _K), merge(sources, add=False)[0]
    is_union = np.array_equal(pool.lengths, union.lengths) and (union.locate_in(pool) >= 0).all()
    _promise(is_union, "keeps every pair of every source, once")
    _promise(np.isfinite(pool.scores).all() and (pool.tags < len(sources)).all(), "scores and credits every pair")
    for some in _subsets(pool.references):
        asked = fuse([lists.take(some) for lists in sources], fusion, 2 * _K)
        _promise(_same(asked, pool.take(some)), "gives a listing the same pool, whichever others are asked for")


def _check_metric(metric: Metric, view: AsOfView, lists: Candidates) -> None:
    steps, tail = transitions(view.events, len(view.catalog)).take(lists.references), in_tail(view)
    truth = replace(steps, tags=np.full_like(steps.tags, Outcome.CO_SESSION))
    whole = metric.per_listing(Judged(lists, truth, steps, tail))
    _promise(whole and all(len(v) == len(lists.references) for v in whole.values()), "gives a value for each list")
    for some in _subsets(lists.references):
        asked = metric.per_listing(Judged(lists.take(some), truth.take(some), steps.take(some), tail))
        kept = {name: values[some] for name, values in whole.items()}
        _promise(_equal(asked, kept), "gives a list the same value, whichever others are asked for")


def _subsets(references: np.ndarray) -> list[np.ndarray]:
    return [np.array([len(references) // 2]), np.arange(0, len(references), 9)]


def _same(one: Candidates, other: Candidates) -> bool:
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in ("offsets", "rows", "scores"))


def _equal(one: Mapping[str, np.ndarray], other: Mapping[str, np.ndarray]) -> bool:
    return one.keys() == other.keys() and all(np.allclose(one[n], other[n], 1e-5, equal_nan=True) for n in one)


def _promise(holds: object, promise: str) -> None:
    if not holds:
        raise AssertionError(f"Broken contract. A part of this kind {promise}.")
