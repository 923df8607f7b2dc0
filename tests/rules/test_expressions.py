from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from altcg_core.config.registry import BUILT_IN
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.ranking.boosts import log_boost
from altcg_core.rules import narrowing
from altcg_core.rules.expressions import expression_of
from altcg_core.rules.hard import Rules, admitted
from altcg_core.rules.program import values_of
from tests.builders import as_dicts, catalog_of, everyone, lists_of, plain_distances, retrieve, view_of

EXTRA = {"input": {"listings": {"extra": {"brand": "category", "stars": "number", "beach": "flag"}}}}


def random_listings(seed, size=40):
    rng = np.random.default_rng(seed)

    def column(*choices):
        return [choices[index] if rng.random() < 0.75 else None for index in rng.integers(len(choices), size=size)]

    return {
        "price": column(19.99, 39.98, 50.0, 100.0, 250.5),
        "rating": column(3.0, 4.7, 4.8, 5.0),
        "stars": column(-2.0, 0.0, 1.0, 2.5, 4.0),
        "brand": column("Aurora", "aurora", "Borealis", "it's", "東京"),
        "city": column("Aurora", "Lyon", "Zug"),
        "beach": column(True, False),
        "premier": column(True, False),
        "amenities": column(["pool"], ["pool", "wifi"], []),
        "listed_at": column(*np.array(["2020-01-01", "2024-05-05T10"], "datetime64[us]").tolist()),
        "latitude": rng.normal(10, 0.05, size),
        "longitude": rng.normal(10, 0.05, size),
    }


def all_pairs(size):
    return lists_of(*[dict.fromkeys(range(size), 0)] * size)


def in_duckdb(text, listings, catalog):
    table = pa.table(listings | {"listing_id": list(map(str, range(len(catalog))))})
    table = table.append_column("row", pa.array(catalog.rows_of(table["listing_id"])))
    query = f"SELECT ({text})::DOUBLE FROM t AS reference, t AS candidate ORDER BY reference.row, candidate.row"
    with duckdb.connect() as db:
        db.register("t", table)
        return db.sql(query).to_arrow_table()[0].to_numpy()


def random_expression(rng, kind, depth):
    side = "{s}."
    forms = {
        "N": [side + "price", side + "stars", side + "rating", "2", "4.7"],
        "T": [side + "brand", side + "city", "'Aurora'", "'it''s'", f"lower({side}brand)"],
        "B": [side + "beach", side + "premier", f"({side}brand LIKE 'A%')", f"list_contains({side}amenities, 'pool')"],
    }[kind]
    if depth:
        any_kind = ["coalesce({X}, {X})", "CASE WHEN {B} THEN {X} WHEN {B} THEN {X} END", "if({B}, {X}, {X})"]
        any_kind += ["CASE {T} WHEN {T} THEN {X} ELSE {X} END", "nullif({X}, {X})"]
        ordered = ["least({X}, {X})", "greatest({X}, {X}, {X})"]
        tests = [f"({{Y}} {op} {{Y}})" for op in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")]
        tests += ["({Y} NOT BETWEEN {Y} AND {Y})", "({Y} IN ({Y}, {Y}))", "({Y} IS NULL)", "({Y} IS NOT NULL)"]
        forms = any_kind + {
            "N": [*ordered, "({N} + {N})", "({N} - {N})", "({N} * {N})", "abs({N})", "(-{N})", "({B})::INT"],
            "T": ordered,
            "B": [*tests, "({B} AND {B})", "({B} OR {B})", "(NOT {B})", "({B} IS TRUE)", "({B} IS NOT FALSE)"],
        }[kind]  # fmt: skip
    text = str(rng.choice(forms)).replace("{X}", f"{{{kind}}}").replace("{Y}", f"{{{rng.choice(['N', 'T'])}}}")
    first, *rest = text.split("{")
    for piece in rest:
        inner = rng.choice(["reference", "candidate"]) if piece[0] == "s" else None
        first += (inner or random_expression(rng, piece[0], rng.integers(depth))) + piece[2:]
    return first


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_duckdb_on_catalogs_with_missing_values(seed):
    rng, listings = np.random.default_rng(seed), random_listings(seed)
    catalog = catalog_of(range(40), **listings)
    for kind in "BN" * 12:
        text = random_expression(rng, kind, 3)
        values = values_of(expression_of(text, catalog.own_columns, kind == "B").program(catalog), all_pairs(40))
        np.testing.assert_allclose(values, in_duckdb(text, listings, catalog), atol=1e-9, err_msg=text)


@pytest.mark.parametrize(
    "text",
    [
        "candidate.price <= 2 * reference.price",
        "candidate.rating >= 4.7 AND candidate.Brand == REFERENCE.brand",
        "candidate.listed_at > reference.listed_at OR candidate.listed_at < DATE '2021-01-01'",
        "candidate.price / reference.stars > 30",
        "ln(candidate.price / reference.price) BETWEEN -0.5 AND 0.5",
        "floor(sqrt(candidate.price * reference.price)) < ceil(exp(reference.rating - candidate.stars))",
        "power(candidate.rating, reference.stars) > 20 -- A comment.",
        "left(candidate.brand, 1) || 'x' = upper(substring(reference.city, 1, 1)) || 'x'",
        "candidate.brand NOT IN ('Borealis', reference.city, NULL)",
        "candidate.beach",
        "reference.beach = candidate.premier",
    ],
)
def test_a_rule_refuses_just_the_pairs_for_which_duckdb_finds_it_false(text):
    listings = random_listings(9, 150)
    catalog, pairs = catalog_of(range(150), **listings), all_pairs(150)
    expected = pairs.where((in_duckdb(text + "\n", listings, catalog) != 0) & (pairs.rows != pairs.owners))
    assert 0 < len(expected.rows) < len(pairs.rows) - 150
    assert as_dicts(admitted(pairs, Rules(require=[text]).filter_for(catalog))) == as_dicts(expected)


def test_the_distance_can_be_named():
    catalog, pairs = catalog_of(range(40), **random_listings(1)), all_pairs(40)
    values = values_of(expression_of("distance_km", {}, False).program(catalog), pairs)
    np.testing.assert_allclose(values, plain_distances(catalog).ravel(), atol=1e-4)


def test_a_missing_boost_is_1_and_one_of_0_or_less_goes_last():
    catalog = catalog_of("abcde", stars=[None, 2.0, 0.0, -1.0, 1.0])
    pairs = all_pairs(5).take(np.array([0]))
    missing, doubled, zero, negative, plain = log_boost("candidate.stars", catalog)(pairs)
    assert (missing, plain) == (0, 0) and doubled == pytest.approx(np.log(2)) and zero == negative < -20


@pytest.mark.parametrize("name", ["nearest", "popular", "lookalike", "ibknn", "walk"])
def test_rules_and_blocked_pairs_hold_before_a_source_cuts_its_lists(name, tmp_path):
    rng, ids = np.random.default_rng(0), [f"h{i}" for i in range(300)]
    blocked = [[ids[(i + 10) % 300], ids[(i + 20) % 300], "unknown"] for i in range(300)]
    brands = [f"b{i % 10}" for i in range(300)]
    place = {"latitude": rng.normal(10, 0.02, 300), "longitude": rng.normal(10, 0.02, 300)}
    catalog = catalog_of(ids, brand=brands, blocked_ids=blocked, **place)
    view = view_of(catalog, [(user, ids[i]) for user in range(300) for i in rng.choice(300, 40)])
    rules = {"require": ["candidate.brand = reference.brand"]}
    lists = retrieve(BUILT_IN.sources[name], view, 8, tmp_path, rules=rules, **EXTRA)
    numbers = np.array([int(name[1:]) for name in catalog.ids.to_pylist()])
    steps = (numbers[lists.rows] - numbers[lists.owners]) % 300
    assert (lists.lengths == 8).all() and len(lists.references) == len(everyone(view))
    assert (steps % 10 == 0).all() and (steps > 20).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["nearest", "popular"])
def test_narrowing_the_reach_by_class_changes_no_list(name, seed, monkeypatch):
    rng, size = np.random.default_rng(seed), 200
    place = {"latitude": rng.normal(10, 0.02, size), "longitude": rng.normal(10, 0.02, size)} if seed else {}
    columns = {"brand": rng.choice(["a", "b", "c", None], size), "stars": rng.choice([1, 2, 3, np.nan], size)}
    view = view_of(catalog_of(range(size), price=rng.uniform(50, 200, size), **columns, **place))
    require = [
        "candidate.price <= 2 * reference.price AND (candidate.brand = reference.brand AND distance_km < 4)",
        "candidate.stars >= reference.stars OR candidate.brand = 'a'",
    ]
    classes, lists = [], []
    monkeypatch.setattr(narrowing, "replace", lambda region, **own: classes.append(own) or replace(region, **own))
    for cost_of_a_call in (0, 10**9):
        monkeypatch.setattr(narrowing, "_CALL_IN_LISTINGS", cost_of_a_call)
        lists.append(as_dicts(retrieve(BUILT_IN.sources[name], view, 40, rules={"require": require}, **EXTRA)))
    assert lists[0] == lists[1] and all(map(len, lists[0][:3]))
    assert min(len(own["reach"]) for own in classes) < size / 2


@pytest.mark.parametrize("name", ["nearest", "popular", "lookalike"])
def test_a_class_that_no_listing_suits_gets_empty_lists(name, monkeypatch):
    monkeypatch.setattr(narrowing, "_CALL_IN_LISTINGS", 0)
    view = view_of(catalog_of(range(40), stars=[1.0, 2.0] * 20, latitude=[10.0] * 40, longitude=[10.0] * 40))
    rules = {"require": ["candidate.stars > reference.stars"]}
    lists = retrieve(BUILT_IN.sources[name], view, 30, rules=rules, **EXTRA)
    assert list(lists.lengths) == list(np.where(view.catalog.number("stars") == 1, 20, 0))


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("candidate.brnd = reference.brand", 11, "Did you mean 'brand'"),
        ("candidate.margin > 1", 11, "input.listings.extra"),
        ("candidate.price > 1 AND stars > 3", 25, "`candidate.stars`"),
        ('candidate.brand = "Aurora"', 19, "single quotes"),
        ("candidat.price > 1", 1, "Say whose column"),
        ("candidate.price <=", 17, "not SQL"),
        ("candidate.brand = 'Aurora", 19, "not closed"),
        ("candidate.price", 1, "must be true or false"),
        ("candidate.price > reference.brand", 19, "is text, but must be a number"),
        ("candidate.beach AND candidate.price > 'cheap'", 21, "cheap"),
        ("candidate.brand = NULL", 1, "IS NULL"),
        ("candidate.brand LIKE reference.brand", 1, "one listing's columns"),
        ("candidate.price > 1; DROP TABLE listings", 20, "exactly one"),
        ("candidate.price > (SELECT 1)", 27, "cannot be used"),
        ("read_text('a.txt') = candidate.brand", 1, "cannot be used"),
        ("__import__('os') = 1", 1, "cannot be used"),
        ("random() < 0.5", 1, "cannot be used"),
        ("candidate.amenities = reference.amenities", 1, "list_contains"),
        ("", 1, "exactly one"),
        (" + ".join(["candidate.price * reference.price"] * 500) + " > 1", 1, "too "),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused_with_the_settings_and_its_place_is_shown(text, place, words):
    with pytest.raises(AltcgError) as caught:
        Settings(EXTRA | {"rules": {"require": ["candidate.beach", text]}})
    assert f"`rules.require`, rule 2, at character {place}: " in str(caught.value) and words in str(caught.value)


def test_a_boost_must_be_a_number():
    with pytest.raises(AltcgError, match=r"`systems.best.boost`, at character 1: .* CASE WHEN"):
        _ = Settings(EXTRA | {"systems": {"best": {"boost": "candidate.beach"}}}).systems
