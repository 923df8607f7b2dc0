"""The base of every component's settings."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from altcg_core.errors import AltcgError


class Section(BaseModel):
    """Immutable, and strict about unknown names. The string under a field is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    section: ClassVar[str]
    """The name of this component's table in `altcg.toml`."""
    operational: ClassVar[frozenset[str]] = frozenset()
    """Fields that change how work is done but not its result, so that changing them recomputes nothing."""

    def identity(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(self.operational))


def known_name(name: str, names: Collection[str], kind: str) -> str:
    """Refuses a mistyped name, and offers the nearest valid one."""
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0.5)
        hint = f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from {', '.join(sorted(names))}."
        raise AltcgError(f"There is no {kind} `{name}`. {hint}")
    return name
