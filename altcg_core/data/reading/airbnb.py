"""What Inside Airbnb's columns mean in altcg's terms, for its old, new and summary files."""

from collections.abc import Collection

from altcg_core.data.reading.columns import name_key
from altcg_core.data.reading.settings import Layout

SIGNATURE = {
    "listing_url", "scrape_id", "last_scraped", "host_is_superhost", "neighbourhood_cleansed", "neighbourhood_group",
    "accommodates", "bathrooms_text", "availability_365", "number_of_reviews", "review_scores_rating",
    "calculated_host_listings_count",
}  # fmt: skip

# The first name that a file has is read. `bathrooms_text` only feeds another column.
NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "listings": {
        "listing_id": ("id",),
        "title": ("name",),
        # In the detailed files `neighbourhood` is free text; the summary file gives that name to the cleansed one.
        "neighborhood": ("neighbourhood_cleansed", "neighbourhood"),
        "city": ("city", "neighbourhood_group_cleansed", "neighbourhood_group"),
        "region": ("state",),
        # Its `market` pools unrelated places under "Other (International)", and every listing has coordinates.
        "market": (),
        "property_type": ("property_type", "room_type"),
        "sleeps": ("accommodates",),
        "rating": ("review_scores_rating",),
        "review_count": ("number_of_reviews",),
        "premier": ("host_is_superhost",),
        "bathrooms_text": ("bathrooms_text",),
    },
    "events": {"user_id": ("user_id", "reviewer_id"), "timestamp": ("timestamp", "date")},
}


_HAS_AMENITY = "list_contains(list_transform(amenities, lambda name: lower(trim(name))), '{}')"
ALLOWS_PETS = _HAS_AMENITY.format("pets allowed")


def layout_of(names: Collection[str]) -> Layout:
    """Whose layout a catalog with these column names has."""
    keys = set(map(name_key, names))
    is_airbnb = "id" in keys and "listingid" not in keys and len(keys.intersection(map(name_key, SIGNATURE))) >= 2
    return "inside_airbnb" if is_airbnb else "altcg"


def derived_listing_columns(found: Collection[str], town_is_finer: bool, states_pets: bool) -> dict[str, str]:
    """SQL over the typed catalog, for the columns that this layout holds in another form.

    `states_pets` is whether any listing has the amenity "Pets allowed". Some years' files never give it.
    """
    derived = {
        "amenities": "list_filter(amenities, lambda name: NOT starts_with(lower(name), 'translation missing'))",
        "pets_allowed": f"""coalesce(
            pets_allowed, CASE WHEN {states_pets} AND list_max(amenities) > '' THEN {ALLOWS_PETS} END)""",
        # Leaving this box unticked never barred children.
        "children_allowed": f"""coalesce(
            children_allowed, CASE WHEN {_HAS_AMENITY.format("family/kid friendly")} THEN true END)""",
        "free_cancellation": """coalesce(
            free_cancellation, regexp_matches(cancellation_policy, '(?i)^(flexible|moderate)'))""",
        "rating": "nullif(rating, 0)",
        "price": "nullif(price, 0)",
    }
    if "bathrooms_text" in found:
        derived["bathrooms"] = r"""coalesce(
            bathrooms,
            try_cast(regexp_extract(bathrooms_text, '^\d+(\.\d+)?') AS DOUBLE),
            CASE WHEN bathrooms_text ILIKE '%half-bath%' THEN 0.5 END)"""
    if "room_type" in found:
        # The old layout calls a spare room a "House". This is the new layout's wording.
        derived["property_type"] = """CASE
            WHEN room_type IN ('private', 'shared') AND NOT regexp_matches(property_type, '(?i)\\broom\\b')
            THEN upper(room_type[1]) || room_type[2:] || ' room in ' || lower(property_type) ELSE property_type END"""
    if town_is_finer:
        # In the countryside the "neighbourhood" is a whole district, and the "city" is a village inside it.
        derived |= {"neighborhood": "city", "city": "neighborhood"}
    return derived
