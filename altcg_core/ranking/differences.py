"""The main way in which an alternative differs from the home in view, in words."""

from collections.abc import Iterable, Iterator
from math import log
from typing import Any

from altcg_core.data.catalog import PLACE_LEVELS
from altcg_core.rules.fit import LONG_STAY_NIGHTS

Listing = dict[str, Any]
"""The columns in `DESCRIBED`, with None for a missing value."""

DESCRIBED = (
    *("room_type", "property_type", "sleeps", "bedrooms", "bathrooms", "price", "minimum_nights"),
    *("rating", "pets_allowed", *PLACE_LEVELS),
)
ROOM_WORDS = {"entire": "a whole home", "private": "a private room", "shared": "a shared room"}
_WORTH_SAYING = 0.1


def main_difference(own: Listing, other: Listing, km: float, own_columns: Iterable[str] = ()) -> str | None:
    """None where the two differ in nothing that both state. `km` is NaN where the distance is not known."""
    size, sentence = max([*_differences(own, other, km), *_in_own_columns(own, other, own_columns)], default=(0, None))
    return sentence if size >= _WORTH_SAYING else None


def counted(amount: float, noun: str) -> str:
    """Such as "1 night" and "2.5 bathrooms"."""
    return f"{amount:,.1f}".removesuffix(".0") + f" {noun}{'' if amount == 1 else 's'}"


def money(price: float) -> str:
    """A price without a currency, which the catalog does not state."""
    return f"{price:,.2f}".removesuffix(".00")


def spaced(column: str) -> str:
    return column.replace("_", " ")


def quoted(value: str | float) -> str:
    """The value of one of the team's own columns, for a sentence."""
    return f'"{value}"' if isinstance(value, str) else f"{value:,g}"


def _in_own_columns(own: Listing, other: Listing, names: Iterable[str]) -> Iterator[tuple[float, str]]:
    """Nothing says how much these matter to a traveller, so they count as little as another property type does."""
    for name in names:
        was, now = own[name], other[name]
        if None in (was, now) or str(was).lower() == str(now).lower() or now is True:
            continue
        if was is True:
            yield 0.25, f"it is not marked {spaced(name)}"
        else:
            size = 0.25 if isinstance(was, str) else min(_apart(abs(was), abs(now)), 0.25)
            yield size, f"it has {spaced(name)} {quoted(now)}, not {quoted(was)}"


def _differences(own: Listing, other: Listing, km: float) -> Iterator[tuple[float, str]]:
    """Each with its size, where a price that is e times as high has 1."""
    differ = {
        name: (own[name], other[name])
        for name in DESCRIBED
        if None not in (own[name], other[name]) and str(own[name]).lower() != str(other[name]).lower()
    }
    for name, (was, now) in differ.items():
        match name:
            case "room_type":
                yield 5, f"it is {ROOM_WORDS[now]}, not {ROOM_WORDS[was]}"
            case "property_type":
                yield 0.3, f'its type is "{now}", not "{was}"'
            case "sleeps":
                yield _apart(was, now) * (2 if now < was else 1), f"it sleeps {now:g}, not {was:g}"
            case "bedrooms" | "bathrooms":
                yield (
                    _apart(was, now) * (0.9 if name == "bedrooms" else 0.4),
                    f"it has {counted(now, name[:-1])}, not {was:g}",
                )
            case "price" if min(was, now) > 0:
                change = f"{abs(now / was - 1):.0%} {'more' if now > was else 'less'}"
                size = abs(log(now / was))
                yield size * (abs(now / was - 1) > 0.2), f"it costs {change}, {money(now)} against {money(was)}"
            case "minimum_nights":
                crosses = (was < LONG_STAY_NIGHTS) != (now < LONG_STAY_NIGHTS)
                size = 4 if crosses else 0.6 * _apart(was, now) * (now > was)
                yield size, f"its shortest stay is {counted(now, 'night')}, not {was:g}"
            case "rating" if was - now >= 0.3:
                yield 0.7 * (was - now), f"it is rated {now:.1f}, not {was:.1f}"
            case "pets_allowed" if was:
                yield 0.3, "it does not list pets as allowed"
            case _ if name in PLACE_LEVELS and km != km:
                yield 0.3 + 0.2 * PLACE_LEVELS.index(name), f"it is in {now}, not {was}"
    if km > 5:
        yield 0.4 * log(km / 2.5), f"it is {km:.0f} km away"


def _apart(one: float, other: float) -> float:
    return abs(log((max(one, 0) + 1) / (max(other, 0) + 1)))
