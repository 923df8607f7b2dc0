"""What simulated listings are made of: settings, styles, property types and amenities."""

from typing import NamedTuple


class Setting(NamedTuple):
    """A kind of destination, such as a coast: what its descriptions mention, and which homes it has."""

    sights: tuple[str, str, str]
    pastimes: tuple[str, str, str]
    type_shares: tuple[int, ...]  # In the order of PROPERTY_TYPES.


class PropertyType(NamedTuple):
    """What is typical of one kind of home."""

    mean_bedrooms: float
    price_factor: float
    detached: bool


class Amenity(NamedTuple):
    """How common an amenity is, and in which homes."""

    share: float
    trait: str = ""  # Makes the amenity likelier: a setting, "detached", "shared", "upscale", "children" or "pets".


PROPERTY_TYPES = {
    "studio": PropertyType(0, 0.9, False),
    "apartment": PropertyType(1.6, 1.0, False),
    "condo": PropertyType(2.0, 1.05, False),
    "townhouse": PropertyType(2.7, 1.0, False),
    "house": PropertyType(3.3, 1.05, True),
    "cottage": PropertyType(2.0, 0.95, True),
    "cabin": PropertyType(2.2, 0.9, True),
    "chalet": PropertyType(3.6, 1.25, True),
    "villa": PropertyType(4.0, 1.5, True),
    "farmhouse": PropertyType(3.6, 1.0, True),
}

SETTINGS = {
    "coast": Setting(
        ("the beach", "the harbor", "the boardwalk"),
        ("surfing", "snorkeling", "fresh seafood"),
        (5, 14, 32, 8, 24, 7, 0, 0, 10, 0),
    ),
    "mountain": Setting(
        ("the ski lifts", "the trailhead", "the hot springs"),
        ("skiing", "hiking", "mountain biking"),
        (3, 6, 20, 8, 15, 4, 28, 15, 0, 1),
    ),
    "lake": Setting(
        ("the lake", "the marina", "the swimming cove"),
        ("boating", "fishing", "paddling"),
        (2, 4, 10, 4, 32, 24, 18, 3, 2, 1),
    ),
    "city": Setting(
        ("the old town", "the museums", "the central station"),
        ("nightlife", "galleries", "street food"),
        (18, 44, 16, 10, 10, 1, 0, 0, 1, 0),
    ),
    "country": Setting(
        ("the vineyards", "the village square", "the river"),
        ("wine tasting", "horse riding", "farmers' markets"),
        (2, 5, 1, 2, 26, 26, 10, 0, 10, 18),
    ),
}

STYLES = {
    "modern": (
        ("Modern", "Sleek", "Bright", "Contemporary"),
        ("clean lines and tall windows", "an open plan and minimalist furniture", "newly renovated, airy rooms"),
    ),
    "rustic": (
        ("Rustic", "Woodsy", "Homespun", "Timber-framed"),
        ("exposed beams and stone walls", "knotty pine and wool blankets", "reclaimed wood in every room"),
    ),
    "elegant": (
        ("Elegant", "Refined", "Stylish", "Chic"),
        ("designer furniture and fine fabrics", "marble counters and soft lighting", "original art on the walls"),
    ),
    "cozy": (
        ("Cozy", "Snug", "Charming", "Welcoming"),
        ("deep sofas and warm colors", "a reading nook and thick rugs", "comfortable, lived-in rooms"),
    ),
    "historic": (
        ("Historic", "Restored", "Classic", "Vintage"),
        ("high ceilings and antiques", "original floors and period details", "a century of character"),
    ),
    "playful": (
        ("Colorful", "Quirky", "Cheerful", "Eclectic"),
        ("bold murals and flea-market finds", "retro furniture and plenty of plants", "a surprise in every corner"),
    ),
}

CANCELLATION_POLICIES = ("flexible", "moderate", "firm", "strict")

# Travellers choose by the features, and hosts advertise them. The basics only fill the list.
FEATURES = {
    "private pool": Amenity(0.05, "upscale"),
    "shared pool": Amenity(0.06, "shared"),
    "hot tub": Amenity(0.12, "mountain"),
    "sauna": Amenity(0.02, "upscale"),
    "fireplace": Amenity(0.18, "mountain"),
    "fire pit": Amenity(0.05, "detached"),
    "barbecue grill": Amenity(0.2, "detached"),
    "garden": Amenity(0.12, "detached"),
    "balcony": Amenity(0.15, "shared"),
    "roof terrace": Amenity(0.02, "city"),
    "game room": Amenity(0.03, "detached"),
    "home theater": Amenity(0.01, "upscale"),
    "gym": Amenity(0.04, "shared"),
    "tennis court": Amenity(0.02, "upscale"),
    "workspace": Amenity(0.2, "city"),
    "EV charger": Amenity(0.04, "upscale"),
    "fenced yard": Amenity(0.06, "pets"),
    "playground": Amenity(0.02, "children"),
    "sea view": Amenity(0.0, "coast"),
    "beach access": Amenity(0.0, "coast"),
    "mountain view": Amenity(0.0, "mountain"),
    "ski storage": Amenity(0.0, "mountain"),
    "lake view": Amenity(0.0, "lake"),
    "boat dock": Amenity(0.0, "lake"),
    "skyline view": Amenity(0.0, "city"),
    "vineyard view": Amenity(0.0, "country"),
}
BASICS = {
    "wifi": Amenity(0.95),
    "kitchen": Amenity(0.92),
    "heating": Amenity(0.85),
    "air conditioning": Amenity(0.55, "coast"),
    "TV": Amenity(0.88),
    "washer": Amenity(0.55, "detached"),
    "dryer": Amenity(0.45, "detached"),
    "dishwasher": Amenity(0.5, "upscale"),
    "microwave": Amenity(0.75),
    "oven": Amenity(0.7),
    "coffee maker": Amenity(0.75),
    "dining table": Amenity(0.55),
    "linens": Amenity(0.85),
    "hair dryer": Amenity(0.6),
    "iron": Amenity(0.5),
    "bathtub": Amenity(0.3, "upscale"),
    "ceiling fan": Amenity(0.2, "coast"),
    "free parking": Amenity(0.5, "detached"),
    "garage": Amenity(0.08, "detached"),
    "elevator": Amenity(0.02, "shared"),
    "step-free access": Amenity(0.1),
    "self check-in": Amenity(0.5),
    "concierge": Amenity(0.01, "upscale"),
    "safe": Amenity(0.08, "upscale"),
    "smoke alarm": Amenity(0.9),
    "first aid kit": Amenity(0.4),
    "crib": Amenity(0.0, "children"),
    "high chair": Amenity(0.0, "children"),
    "board games": Amenity(0.15, "children"),
    "pet bowls": Amenity(0.0, "pets"),
    "patio": Amenity(0.25, "detached"),
    "outdoor shower": Amenity(0.02, "coast"),
    "beach towels": Amenity(0.0, "coast"),
    "kayaks": Amenity(0.01, "lake"),
    "bicycles": Amenity(0.06, "country"),
    "breakfast": Amenity(0.03, "country"),
}
AMENITIES = FEATURES | BASICS
