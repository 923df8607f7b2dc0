"""Titles and descriptions, put together from phrases that are true of each home."""

from collections.abc import Sequence
from string import Formatter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.simulator.vocabulary import AMENITIES, FEATURES, PROPERTY_TYPES, SETTINGS, STYLES

TITLES = (
    "{Adjective} {home} in {neighborhood}",
    "{Adjective} {home} with {feature}",
    "{Adjective} {kind} near {sight}, sleeps {sleeps}",
    "{city} {kind} with {feature}",
    "{Adjective} {city} {home} close to {sight}",
    "{neighborhood} {home}: {feature}, sleeps {sleeps}",
)
# A description takes one sentence from each group.
SENTENCES = (
    (
        "This {adjective} {home} in {neighborhood}, {city}, sleeps {sleeps}.",
        "Welcome to our {adjective} {home} in {city}, with beds for {sleeps}.",
        "Up to {sleeps} guests can stay at this {home} in the {neighborhood} area of {city}.",
        "Make this {adjective} {home} for {sleeps} your base in {city}.",
    ),
    ("Inside you will find {decor}.", "Expect {decor}.", "Guests remember it for {decor}.", "It has {decor}."),
    (
        "Highlights include the {feature} and the {other_feature}.",
        "Make the most of the {feature} and the {other_feature}.",
        "The {feature} is yours to enjoy, and so is the {other_feature}.",
    ),
    (
        "It is {minutes} minutes from {sight}.",
        "Reach {sight} in {minutes} minutes, or spend the day on {pastime}.",
        "The area is known for {pastime}, and it takes {minutes} minutes to get to {sight}.",
        "Come for {pastime}, {minutes} minutes from {sight}.",
    ),
    ("{house_rules}",),
)
# Who may come: neither, pets, children, both.
HOUSE_RULES = (
    ("Adults only, and no pets.", "A quiet stay for adults."),
    ("Pets are welcome, but it does not suit children.", "For adults, and their dogs."),
    ("Children are welcome. Sorry, no pets.", "Well suited to families."),
    ("Children and pets are welcome.", "Bring the kids and the dog."),
)


def words(choices: Sequence[str], index: np.ndarray) -> pa.Array:
    """The phrase at each index, as an Arrow array."""
    return pa.array(choices, pa.string()).take(index)


def has_amenities(homes: np.ndarray) -> np.ndarray:
    """A (homes, amenities) table of flags."""
    octets = homes["amenities"].astype("<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets, axis=1, count=len(AMENITIES), bitorder="little").view(bool)


def write_text(
    rng: np.random.Generator, homes: np.ndarray, neighborhood: pa.Array, city: pa.Array
) -> tuple[pa.Array, pa.Array]:
    """Each home's title and description."""
    phrases = _phrases(rng, homes) | {"neighborhood": neighborhood, "city": city}
    sentences = [_fill(rng, templates, phrases) for templates in SENTENCES]
    return _fill(rng, TITLES, phrases), pc.binary_join_element_wise(*sentences, " ")


def _phrases(rng: np.random.Generator, homes: np.ndarray) -> dict[str, pa.Array]:
    def one_of(groups: Sequence[Sequence[str]], group: np.ndarray) -> pa.Array:
        width = len(groups[0])
        index = group.astype(np.int64) * width + rng.integers(width, size=len(homes))
        return words([phrase for choices in groups for phrase in choices], index)

    adjective = one_of([adjectives for adjectives, _ in STYLES.values()], homes["style"])
    kind = words(list(PROPERTY_TYPES), homes["property_type"])
    size = one_of([("", "")] + [(f"{n}-bedroom ", f"{n}BR ") for n in range(1, 9)], homes["bedrooms"])

    # Hosts name their features in any order, and fall back on the basics.
    appeal = rng.random((len(homes), len(AMENITIES)), np.float32) + 1
    appeal[:, : len(FEATURES)] += 1
    appeal *= has_amenities(homes)
    best = appeal.argmax(axis=1)
    appeal[np.arange(len(homes)), best] = 0
    return {
        "Adjective": adjective,
        "adjective": pc.utf8_lower(adjective),
        "kind": kind,
        "home": pc.binary_join_element_wise(size, kind, ""),
        "sleeps": pa.array(homes["sleeps"]).cast(pa.string()),
        "decor": one_of([decor for _, decor in STYLES.values()], homes["style"]),
        "feature": words(list(AMENITIES), best),
        "other_feature": words(list(AMENITIES), appeal.argmax(axis=1)),
        "sight": one_of([setting.sights for setting in SETTINGS.values()], homes["setting"]),
        "pastime": one_of([setting.pastimes for setting in SETTINGS.values()], homes["setting"]),
        "minutes": pa.array(2 + homes["neighborhood"] * 7 % 17 + rng.integers(4, size=len(homes))).cast(pa.string()),
        "house_rules": one_of(HOUSE_RULES, homes["pets"] + 2 * homes["children"]),
    }


def _fill(rng: np.random.Generator, templates: Sequence[str], phrases: dict[str, pa.Array]) -> pa.Array:
    """One of the templates for each home, at random, filled in with that home's phrases."""
    choice = rng.integers(len(templates), size=len(phrases["home"]))
    filled = []
    for index, template in enumerate(templates):
        rows = np.flatnonzero(choice == index)
        parts = []
        for literal, field, _, _ in Formatter().parse(template):
            parts += [literal, phrases[field].take(rows) if field else ""]
        filled.append(pc.binary_join_element_wise(*parts, ""))
    return pa.concat_arrays(filled).take(np.argsort(np.argsort(choice, kind="stable")))
