"""The base of every component's settings."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """Immutable, and strict about unknown names. The string under a field is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
