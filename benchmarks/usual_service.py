"""The usual design, as the peer of a lookup: FastAPI in front of lists in Valkey, with altcg's live filters.

It is built to be quick. The filters run inside Valkey, so a request makes one round trip and parses no reply. It has
no rule on hosts, no refill, no list id and no metrics.
"""

import json
import sys
from collections.abc import Sequence
from datetime import date

import numpy as np
import redis
import redis.asyncio
import uvicorn
from fastapi import FastAPI, HTTPException, Response

from altcg_core.serving.answers import ServedSystem

_EPOCH = date(1970, 1, 1)
_LOOKUP = """
local list = redis.call('GET', 'list:' .. ARGV[1])
if not list then return nil end
local k, guests, budget = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[6])
local first, last = tonumber(ARGV[4]), tonumber(ARGV[5])
local excluded, kept, nights = {}, {}, last - first
for id in string.gmatch(ARGV[7], '[^,]+') do excluded[id] = true end

local function is_bookable(id)
  local own = cjson.decode(redis.call('GET', 'calendar:' .. id))
  for _, run in ipairs(own.closed) do
    if run[1] < last and run[2] >= first then return false end
  end
  local fewest, longest, total, unpriced = own.usual[1], own.usual[2], 0, nights
  for _, run in ipairs(own.terms) do
    local shared = math.min(run[2] + 1, last) - math.max(run[1], first)
    if shared > 0 and run[1] <= first then fewest, longest = run[3] or fewest, run[4] or longest end
    if shared > 0 and run[5] then total, unpriced = total + shared * run[5], unpriced - shared end
  end
  total = total + unpriced * (own.usual[3] or 0)
  return not (nights < (fewest or 0) or (longest and nights > longest) or (budget > 0 and total > budget))
end

for id, entry in string.gmatch(list, '([^\\t]+)\\t([^\\n]+)\\n') do
  local sleeps = redis.call('HGET', 'active', id)
  if sleeps and tonumber(sleeps) >= guests and not excluded[id] and (nights == 0 or is_bookable(id)) then
    kept[#kept + 1] = entry
    if #kept == k then break end
  end
end
return '{"alternatives":[' .. table.concat(kept, ',') .. ']}'
"""


def load_lists(url: str, live: ServedSystem, references: Sequence[int]) -> None:
    """Only these references' lists, and their candidates, which favours Valkey's use of the CPU's caches."""
    published, free = live.publication, live.availability

    def stated(values: np.ndarray) -> list:
        return [value == value and value for value in values.tolist()]  # Lua takes false for a missing value.

    with redis.Redis.from_url(url) as server, server.pipeline(transaction=False) as commands:
        lists = [live.stored(row) for row in references]
        for name, stored in zip(published.ids.ids_of(references), lists, strict=True):
            columns = zip(published.ids.ids_of(stored.rows.tolist()), stored.scores.tolist(), stored.tags, strict=True)
            entries = (
                f'{own}\t{{"listing_id":"{own}","score":{score},"source":"{published.sources[tag]}"}}\n'
                for own, score, tag in columns
            )
            commands.set(f"list:{name}", "".join(entries))
        rows = np.unique(np.concatenate([stored.rows for stored in lists]))
        for row, name in zip(rows, published.ids.ids_of(rows.tolist()), strict=True):
            if free.active[row]:
                commands.hset("active", name, float(np.nan_to_num(published.listings.sleeps[row], nan=1e9)))
            runs = range(*free.term_offsets[row : row + 2])
            terms = [free.term_nights[run].tolist() + stated(free.terms[run]) for run in runs]
            closed = free.closed[slice(*free.offsets[row : row + 2])].tolist()
            calendar = {"closed": closed, "usual": stated(free.usual_terms[row]), "terms": terms}
            commands.set(f"calendar:{name}", json.dumps(calendar, separators=(",", ":")))
        commands.execute()


def serve(url: str, port: int) -> None:
    app, lookup = FastAPI(), redis.asyncio.Redis.from_url(url).register_script(_LOOKUP)

    @app.get("/listings/{listing_id}/alternatives")
    async def alternatives(
        listing_id: str,
        k: int = 10,
        guests: int = 0,
        check_in: date = _EPOCH,
        check_out: date = _EPOCH,
        max_total_price: float = 0,
        exclude: str = "",
    ) -> Response:
        stay = (check_in - _EPOCH).days, (check_out - _EPOCH).days
        if (body := await lookup(args=[listing_id, k, guests, *stay, max_total_price, exclude])) is None:
            raise HTTPException(404)
        return Response(body, media_type="application/json")

    uvicorn.run(
        app, port=port, access_log=False, log_level="warning", ws="none", proxy_headers=False, server_header=False
    )


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
