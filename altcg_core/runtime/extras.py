"""The optional extras that hold the large libraries, and the message for one that is not installed."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import Literal

from altcg_core.errors import AltcgError

Extra = Literal["deep", "text"]
LIBRARIES: dict[Extra, tuple[str, ...]] = {
    "deep": ("torch", "torch_geometric"),
    "text": ("torch", "sentence_transformers", "openai"),
}
"""What each extra lets Python import. Nothing on the default path imports any of these."""


def is_installed(extra: Extra) -> bool:
    """Whether all of an extra's libraries are there. It imports none of them."""
    return all(map(find_spec, LIBRARIES[extra]))


def require(extra: Extra, purpose: str) -> None:
    """Refuses the work that `purpose` names unless the extra is installed."""
    if not is_installed(extra):
        raise missing_extras([extra], purpose)


def missing_extras(extras: Iterable[str], purpose: str) -> AltcgError:
    """The error for work that needs these extras, or the extra of a driver."""
    names = sorted(set(extras))
    return AltcgError(
        f"{purpose} needs altcg's optional extra{'s' * (len(names) > 1)} `{'` and `'.join(names)}`. "
        f"Install altcg again, as `altcg[{','.join(names)}]`."
    )
