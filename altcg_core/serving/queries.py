"""What a request may ask, and the limits on it."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, create_model, model_validator

from altcg_core.data.reading.columns import COLUMNS

MAX_K, MAX_IDS, MAX_GUESTS = 300, 500, 1_000
MAX_REFERENCES, MAX_BATCH_PLACES, MAX_WORDS = 100, 3_000, 10
MAX_QUERY_BYTES, MAX_BODY_BYTES = 16_384, 65_536


def _few_enough(ids: tuple[str, ...]) -> tuple[str, ...]:
    if sum(1 + value.count(",") for value in ids) > MAX_IDS:
        raise ValueError(f"Name at most {MAX_IDS} listings")
    return ids


def _or_none(text: str) -> str | None:
    return text or None


Text = Annotated[str, StringConstraints(max_length=MAX_BODY_BYTES)]
TravellerId = Annotated[str, StringConstraints(strip_whitespace=True, max_length=512), AfterValidator(_or_none)]
ListingIds = Annotated[tuple[str, ...], AfterValidator(_few_enough)]


class RequestParams(BaseModel):
    """What every request may name."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    k: int = Field(10, ge=1, le=MAX_K)
    """How many listings to return."""
    system: str | None = None
    """A published system. By default `best`, or else the deployment's first."""


class Search(RequestParams):
    """A search for listings."""

    q: str = Field("", max_length=200)
    """An id, or words in any order. Each must be part of the title, the type, the place or the id."""
    offset: int = Field(0, ge=0, le=2**31)
    """How many matches to skip."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.q.split()) > MAX_WORDS:
            raise ValueError(f"Search for at most {MAX_WORDS} words")
        return self


class Filters(RequestParams):
    """What the alternatives must pass, and who they are for."""

    check_in: date | None = None
    """With `check_out`: leave out listings that are closed on a night of the stay, or do not take its length."""
    check_out: date | None = None
    """The day of departure."""
    guests: int | None = Field(None, ge=1, le=MAX_GUESTS)
    """Leave out listings that sleep fewer."""
    max_total_price: float | None = Field(None, gt=0, allow_inf_nan=False)
    """With the dates: leave out listings whose nightly prices for the stay add up to more."""
    exclude: ListingIds = ()
    """Ids to leave out. Repeat the parameter, or join ids with commas."""
    details: bool = False
    """Add each listing's title, place, size, price and distance."""
    explain: bool = False
    """Add why each listing is there."""
    user_id: TravellerId | None = None
    """The traveller. Their events up to the publication's cutoff inform the order, and the id decides an A/B arm."""
    session_id: TravellerId | None = None
    """The visit. It stands in for the user of a logged-out traveller, in the served log and in A/B tests."""
    log: bool = True
    """False keeps a call that no traveller sees out of the served log and of A/B tests."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.check_in or self.check_out) and not (self.check_in and self.check_out):
            raise ValueError("Give both check_in and check_out, or neither")
        if self.check_in and self.check_out and self.check_out <= self.check_in:
            raise ValueError("check_out must be after check_in")
        if self.max_total_price and not self.check_in:
            raise ValueError("max_total_price needs check_in and check_out")
        return self

    @property
    def left_out(self) -> tuple[str, ...]:
        """The ids that the reply must not hold."""
        return self.exclude

    @property
    def stay(self) -> tuple[int, int]:
        """In days since 1970. With no dates, it has no nights."""
        if self.check_in and self.check_out:
            return (self.check_in - date(1970, 1, 1)).days, (self.check_out - date(1970, 1, 1)).days
        return 0, 0


class Query(Filters):
    """A request for a published listing's alternatives."""

    viewed: ListingIds = ()
    """Ids that the traveller has viewed since the cutoff, oldest first. They inform the order, and are left out."""
    rerank: bool = True
    """False keeps the stored order."""

    @property
    def left_out(self) -> tuple[str, ...]:
        return self.exclude + self.viewed

    @property
    def is_personal(self) -> bool:
        return self.rerank and bool(self.user_id or self.viewed or self.check_in)


class Session(Query):
    """A request for alternatives to all that a traveller has been looking at."""

    viewed: ListingIds = ()
    """Ids that the traveller has viewed, oldest first. None of them is returned."""

    @model_validator(mode="after")
    def _names_a_traveller(self) -> Self:
        if not (self.viewed or self.user_id):
            raise ValueError("Give viewed, user_id or both")
        return self


class Batch(Query):
    """A request for the alternatives of several listings."""

    references: ListingIds
    """The listings. Repeat the parameter, or join ids with commas."""

    @model_validator(mode="after")
    def _is_small_enough(self) -> Self:
        count = sum(1 + value.count(",") for value in self.references)
        if count > MAX_REFERENCES or count * self.k > MAX_BATCH_PLACES:
            raise ValueError(
                f"Name at most {MAX_REFERENCES} references, and ask for {MAX_BATCH_PLACES:,} listings in all"
            )
        return self


_CELLS: dict[str, Any] = {
    "id": Text | int,
    "text": Text | int,
    "number": float | Text,
    "flag": bool | Text,
    "time": Text | int,
    "date": Text | int,
    "list": list[Text] | Text,
}
# The pipeline's reader decides what a value means, so "$1,200" and "yes" work as they do in a file.
_COLUMNS: dict[str, Any] = {name: (_CELLS[kind] | None, None) for name, kind in COLUMNS["listings"].items()}
NewListing = create_model(
    "NewListing", __doc__="A row of the `listings` table.", __config__=ConfigDict(extra="allow"), **_COLUMNS
)
