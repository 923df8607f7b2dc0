"""`Section`, the base class of each table of `altcg.toml`. It may use only `errors`."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from altcg_core.errors import AltcgError


class Section(BaseModel):
    """One table of settings: immutable, and strict about unknown names. The string under a field documents it."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    section: ClassVar[str]
    """The name of this component's table in `altcg.toml`."""
    operational: ClassVar[frozenset[str]] = frozenset()
    """Fields that cannot change a result, such as time-outs. Changing one recomputes nothing."""

    def identity(self) -> dict[str, Any]:
        """The values that can change a result, and so go into the names of artifacts."""
        return self.model_dump(mode="json", exclude=set(self.operational))


def known_name(name: str, names: Collection[str], kind: str) -> str:
    """Return `name` if it is one of `names`, and else raise an error that suggests the nearest one."""
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0.5)
        hint = f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from {', '.join(sorted(names)) or 'none'}."
        raise AltcgError(f"There is no {kind} `{name}`. {hint}")
    return name
