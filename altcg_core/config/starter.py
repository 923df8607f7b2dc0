"""The `altcg.toml` that `altcg init` writes: the settings that most people change, each with an example."""

import json

_STARTER = """\
## altcg's settings. To change one, remove its `#` and put in your own value.
## `altcg init --all` writes every setting, with its default.

## The folder with your listings and events, relative to this file.
{data}

[input]
## Your names for altcg's columns and event types, where they differ.
# listings.columns = {{ listing_id = "home_id", sleeps = "max_guests" }}
# events.columns = {{ user_id = "visitor_id" }}
# event_types = {{ page_view = "view", order = "booking" }}
{offered}
[rules]
## The greatest distance between a listing and its alternatives.
# radius_km = 40
## Listings that are never shown. A change here holds at once.
# blocked = ["1041", "2210"]
## Your own rules, in SQL.
# require = ["candidate.price <= 2 * reference.price"]

[systems.best]
## The length of each list.
# k = 300
## A factor on each alternative's odds, in SQL.
# boost = "CASE WHEN candidate.premier THEN 1.2 ELSE 1 END"

[refresh]
## Have `altcg ui` refresh the lists on this schedule, in UTC.
# enabled = true
# cron = "0 3 * * *"

[sinks]
## Where each new set of live lists is delivered.
# site.url = "postgresql://altcg:${{DB_PASSWORD}}@localhost/site"
"""


def starter_config(data: str | None, offered: list[str]) -> str:
    """As it stands it changes nothing, but for naming the data folder. `offered` are lines of `[input.listings]`."""
    own = "".join(f"# listings.{line}\n" for line in offered)
    about = "## Your catalog's own columns. Rankers, rules and boosts use those that you declare.\n"
    folder = f"data = {json.dumps(data, ensure_ascii=False)}" if data else '# data = "exports"'
    return _STARTER.format(data=folder, offered=own and about + own)
