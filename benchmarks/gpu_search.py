"""The long-tail paper's search on a GPU: regional and under the rules, against a flat float32 search of everything.

Places come from the simulator, and the vectors are random. Each reference has twelve queries, for 50 hits each. Both
sides take host queries and give host lists, from vectors that are on the card already. altcg answers every
`stride`-th shard of the references, and the flat search a sample. At full size this needs 60 GB on the card, and
24 GB of temporary disk.
"""

import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from altcg_core.components import FoldContext
from altcg_core.data.catalog import Catalog, row_order
from altcg_core.data.events import Events
from altcg_core.data.schema import LISTINGS
from altcg_core.data.simulator.geography import draw_markets, draw_neighborhoods
from altcg_core.data.simulator.homes import draw_homes
from altcg_core.data.view import AsOfView
from altcg_core.data.windows import Window
from altcg_core.lists.geo import EARTH_KM
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.search import SearchSettings, VectorSearch, save_index
from benchmarks.timing import THREADS, best_time

QUERIES, HITS, UNLOCATED = 12, 50, 0.003
BLOCK, FLAT_QUERIES = 2**18, 4_096


def run(listings: int = 11_700_000, references: int = 1_600_000, dimensions: int = 1_024, stride: int = 10) -> dict:
    view, rng = places(listings), np.random.default_rng(0)
    chosen = shards(np.sort(rng.choice(listings, references, replace=False)).astype(np.int32))[::stride]
    batches = [(shard.repeat(QUERIES), _unit(len(shard) * QUERIES, dimensions).cpu().numpy()) for shard in chosen]
    rule_filter, count = Rules().filter_for(view.catalog), QUERIES * sum(map(len, chosen))

    flat = [block.float() for block in stand_ins(listings, dimensions)]
    sample = _unit(FLAT_QUERIES, dimensions).float().cpu().numpy()
    flat_rate = FLAT_QUERIES / best_time(lambda: flat_search(flat, sample), 2)
    probes = np.flatnonzero(view.catalog.located[batches[0][0]])[:: len(batches[0][0]) // 20]
    expected = [brute_force(flat, view.catalog, batches[0][0][probe], batches[0][1][probe]) for probe in probes]
    flat.clear()

    with tempfile.TemporaryDirectory() as folder:
        save_index(Path(folder), (block.cpu().numpy() for block in stand_ins(listings, dimensions)))
        start = time.perf_counter()
        search = VectorSearch(FoldContext(view, {SearchSettings: SearchSettings()}, device="cuda"), Path(folder))
        loading, lists = time.perf_counter() - start, search.search(*batches[0], rule_filter, HITS)
        for probe, scores in zip(probes, expected, strict=True):
            np.testing.assert_allclose(lists.between(probe, probe + 1).scores, scores, atol=1e-5)
        own_rate = count / best_time(lambda: answer(search, batches, rule_filter), 2)
    return {
        "ratio": own_rate / flat_rate,
        "queries_per_second": {"altcg": own_rate, "flat float32": flat_rate},
        "seconds_to_load": loading,
        **{"listings": listings, "references": references, "dimensions": dimensions, "queries": count},
    }


def answer(search: VectorSearch, batches: list[tuple[np.ndarray, np.ndarray]], rule_filter: RuleFilter) -> int:
    return sum(
        in_parallel(lambda batch: len(search.search(*batch, rule_filter, HITS).rows), batches, THREADS, "search")
    )


def places(listings: int) -> AsOfView:
    """The simulator's map, without the text and events that would take far longer to make than the search does."""
    rng, parts = np.random.default_rng(0), []
    markets = draw_markets(rng, listings)
    for group in np.array_split(np.arange(len(markets.size)), -(-listings // 500_000)):
        homes = draw_homes(rng, markets, draw_neighborhoods(rng, markets, range(group[0], group[-1] + 1)), 180)
        lost = rng.random(len(homes)) < UNLOCATED
        located = {name: pa.array(homes[name], mask=lost) for name in ("latitude", "longitude")}
        parts.append(pa.table(located | {"market": pa.array(homes["market"]).cast(pa.string())}))
    table = pa.concat_tables(parts).append_column("listing_id", pa.array(np.arange(listings)).cast(pa.string()))
    for field in (*LISTINGS, pa.field("age_days", pa.float32()), pa.field("open_days", pa.float32())):
        if field.name not in table.column_names:
            table = table.append_column(field.name, pa.nulls(listings, field.type))
    now, events = (
        datetime(2025, 1, 1),
        Events(*(np.empty(0, kind) for kind in ("i4", "i4", "i4", "i8", "i1", "f4", "f4"))),
    )
    return AsOfView(Window(now, now, now), Catalog(table.take(row_order(table))), events)


def stand_ins(listings: int, dimensions: int) -> Iterator[torch.Tensor]:
    """The same blocks each time."""
    torch.manual_seed(1)
    return (_unit(min(BLOCK, listings - start), dimensions) for start in range(0, listings, BLOCK))


def flat_search(blocks: list[torch.Tensor], queries: np.ndarray) -> np.ndarray:
    """What a flat index does on a GPU: a large product and a selection for each block, and a merge."""
    sent = torch.from_numpy(queries).cuda()
    best = [(sent @ block.T).topk(min(HITS, len(block)), sorted=False) for block in blocks]
    rows = torch.cat([found.indices + number * BLOCK for number, found in enumerate(best)], 1)
    return rows.gather(1, torch.cat([found.values for found in best], 1).topk(HITS).indices).cpu().numpy()


def brute_force(blocks: list[torch.Tensor], catalog: Catalog, row: int, query: np.ndarray) -> np.ndarray:
    """One list's scores, with the distance rule written out."""
    sent, markets = torch.from_numpy(query).cuda().float(), catalog.codes("market")
    scores, cosines = torch.cat([block @ sent for block in blocks]).cpu().numpy(), catalog.points @ catalog.points[row]
    allowed = np.where(np.isnan(cosines), markets == markets[row], cosines >= np.cos(40 / EARTH_KM))
    allowed[row] = False
    return np.sort(scores[allowed])[::-1][:HITS]


def _unit(count: int, dimensions: int) -> torch.Tensor:
    return torch.nn.functional.normalize(torch.randn(count, dimensions, device="cuda")).half()
