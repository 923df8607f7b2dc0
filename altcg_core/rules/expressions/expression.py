"""A checked expression, and its values in a catalog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from altcg_core.data.catalog import Catalog
from altcg_core.errors import AltcgError
from altcg_core.rules.expressions.compiler import NUMBER, TRUTH, Code, Compiler, Part, applied
from altcg_core.rules.expressions.listing_sql import as_written, columns_with, computed
from altcg_core.rules.expressions.syntax import ExpressionError, parsed
from altcg_core.rules.program import Op, Program


@dataclass(frozen=True)
class Expression:
    """A rule or a boost, ready for any catalog that has its columns."""

    code: Code
    columns: frozenset[str]
    """The names of those that it reads."""

    @classmethod
    def all_of(cls, rules: Sequence[Self]) -> Self:
        """One rule that is false wherever any of these is."""
        code = reduce(lambda both, other: applied(Op.AND, both, other), [rule.code for rule in rules])
        return cls(code, frozenset().union(*(rule.columns for rule in rules)))

    @property
    def reads_candidate_alone(self) -> bool:
        return [op for op, _ in self.code.instructions] == [Op.CANDIDATE]

    def program(self, catalog: Catalog) -> Program:
        """The expression as kernels run it on this catalog."""
        pushed = dict.fromkeys(value for _, value in self.code.instructions if value is not None)
        values = self._values([value for value in pushed if isinstance(value, Part)], catalog)
        columns = {part.sql: own for part, own in values.items() if part.op != Op.CONSTANT}
        constants, code, level = list[float](), [], 0
        for op, value in self.code.instructions:
            level += (op <= Op.DISTANCE) - (op >= Op.ADD) - (op == Op.CHOOSE)
            index = len(constants)
            if isinstance(value, Part) and op != Op.CONSTANT:
                index = list(columns).index(value.sql)
            elif value is not None:
                constants.append(values[value][0] if isinstance(value, Part) else value)
            code.append((op, level - 1, index))
        matrix = np.array(list(columns.values()), np.float64).reshape(len(columns), len(catalog))
        return Program(np.array(code, np.int64), np.array(constants, np.float64), matrix, catalog.points)

    def _values(self, parts: list[Part], catalog: Catalog) -> dict[Part, np.ndarray]:
        """Each part as floats. Text becomes its place among all the expression's texts, so it compares as in SQL."""
        schema, names = columns_with(catalog.own_columns), sorted(self.columns) or ["listing_id"]
        listings = pa.table({n: as_written(catalog.any_column(n), schema.field(n).type) for n in names})
        found: dict[Part, pa.ChunkedArray] = {}
        for is_constant, rows in ((True, pa.table({"one": [1]})), (False, listings)):
            if own := [part for part in parts if (part.op == Op.CONSTANT) == is_constant]:
                found |= zip(own, computed([_typed(part) for part in own], rows).columns, strict=True)
        if texts := [chunk for part in parts if part.kind == "text" for chunk in found[part].chunks]:
            words = pc.unique(pa.chunked_array(texts)).drop_null().sort()
            found |= {part: pc.index_in(found[part], words) for part in parts if part.kind == "text"}
        return {part: values.cast(pa.float64()).to_numpy() for part, values in found.items()}


def expression_of(text: str, own_columns: Mapping[str, str], is_rule: bool) -> Expression:
    """A rule, which gives true or false, or else a boost, which gives a number."""
    return _compiled(text, tuple(own_columns.items()), is_rule)


def checked(setting: str, text: str, own_columns: Mapping[str, str], is_rule: bool) -> None:
    """Refuses a mistake, and names the setting that holds it."""
    try:
        expression_of(text, own_columns, is_rule)
    except ExpressionError as error:
        raise AltcgError(f"Setting {setting}, {error}") from None


@lru_cache(maxsize=256)
def _compiled(text: str, own_columns: tuple[tuple[str, str], ...], is_rule: bool) -> Expression:
    schema = columns_with(dict(own_columns))
    try:
        tree = parsed(text, schema.names)
        code = Compiler(text, schema).code(tree, TRUTH if is_rule else NUMBER)
    except RecursionError:
        raise ExpressionError(text, 0, "It is nested too deeply.") from None
    return Expression(code, frozenset(column.name for column in tree.find_all(exp.Column) if column.table))


def _typed(part: Part) -> str:
    """A value that cannot be computed for one listing, such as a cast of the wrong text, is missing."""
    if part.kind == "text":
        return f"TRY({part.sql})::VARCHAR"
    return f"epoch(TRY({part.sql}))" if part.kind == "a time" else f"TRY({part.sql})::DOUBLE"
