"""Turns an expression's tree into instructions, over parts that each read one listing or none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import e, nan
from typing import Literal

import duckdb
import pyarrow as pa
from sqlglot import exp

from altcg_core.rules.expressions.listing_sql import complaint, computed
from altcg_core.rules.expressions.syntax import ExpressionError
from altcg_core.rules.program import MAX_DEPTH, Op

Kind = Literal["a number", "text", "a time", "true or false", "NULL"]
NUMBER: Kind = "a number"
TRUTH: Kind = "true or false"
_MOST_INSTRUCTIONS = 2_000


@dataclass(frozen=True)
class Part:
    """SQL that DuckDB computes, for each listing or once."""

    sql: str
    op: Op
    """The instruction that pushes it, which says whose columns it reads."""
    kind: Kind


Instruction = tuple[Op, Part | float | None]


@dataclass(frozen=True)
class Code:
    """Instructions that leave one value on the stack."""

    instructions: tuple[Instruction, ...]
    kind: Kind
    depth: int = 1


_Forms = dict[type[exp.Expr], Callable[..., Code]]


def applied(op: Op, *operands: Code, kind: Kind | None = None) -> Code:
    """An instruction after its operands. Its result is of the first one's kind, unless another is given."""
    instructions = (*(instruction for operand in operands for instruction in operand.instructions), (op, None))
    return Code(instructions, kind or operands[0].kind, max(level + o.depth for level, o in enumerate(operands)))


def _constant(value: float, kind: Kind = NUMBER) -> Code:
    return Code(((Op.CONSTANT, value),), kind)


def _negated(code: Code) -> Code:
    return applied(Op.MULTIPLY, code, _constant(-1))


def _not(code: Code) -> Code:
    return applied(Op.EQUAL, code, _constant(0), kind=TRUTH)


def _or(one: Code, other: Code) -> Code:
    return _not(applied(Op.AND, _not(one), _not(other)))


def _equal(one: Code, other: Code) -> Code:
    return applied(Op.EQUAL, one, other, kind=TRUTH)


def _less(one: Code, other: Code) -> Code:
    return applied(Op.LESS, one, other, kind=TRUTH)


def _is(one: Code, other: Code) -> Code:
    """Equal, or both missing."""
    both_missing = applied(Op.AND, applied(Op.IS_NULL, one), applied(Op.IS_NULL, other))
    return applied(Op.COALESCE, _equal(one, other), both_missing)


_COMPARISONS: _Forms = {
    exp.EQ: _equal,
    exp.NEQ: lambda a, b: _not(_equal(a, b)),
    exp.LT: _less,
    exp.GT: lambda a, b: _less(b, a),
    exp.LTE: lambda a, b: _not(_less(b, a)),
    exp.GTE: lambda a, b: _not(_less(a, b)),
    exp.NullSafeEQ: _is,
    exp.NullSafeNEQ: lambda a, b: _not(_is(a, b)),
    exp.Is: _is,
    exp.Nullif: lambda a, b: applied(Op.CHOOSE, a, _equal(a, b), _constant(nan)),
    exp.Between: lambda x, low, high: applied(Op.AND, _not(_less(x, low)), _not(_less(high, x))),
    exp.In: lambda x, *choices: reduce(_or, [_equal(x, choice) for choice in choices]),
    exp.Coalesce: lambda *all_: reduce(lambda a, b: applied(Op.COALESCE, a, b), all_),
    exp.Least: lambda *all_: reduce(lambda a, b: applied(Op.LEAST, a, b), all_),
    exp.Greatest: lambda *all_: _negated(reduce(lambda a, b: applied(Op.LEAST, a, b), map(_negated, all_))),
}
"""Their operands may be of any one kind."""
_ARITHMETIC: _Forms = {
    exp.Add: lambda a, b: applied(Op.ADD, a, b),
    exp.Sub: lambda a, b: applied(Op.ADD, a, _negated(b)),
    exp.Mul: lambda a, b: applied(Op.MULTIPLY, a, b),
    exp.Div: lambda a, b: applied(Op.DIVIDE, a, b),
    exp.Pow: lambda a, b: applied(Op.POWER, a, b),
    exp.Neg: _negated,
    exp.Abs: lambda a: applied(Op.ABS, a),
    exp.Floor: lambda a: applied(Op.FLOOR, a),
    exp.Ceil: lambda a: _negated(applied(Op.FLOOR, _negated(a))),
    exp.Ln: lambda a: applied(Op.LN, a),
    exp.Sqrt: lambda a: applied(Op.POWER, a, _constant(0.5)),
    exp.Exp: lambda a: applied(Op.POWER, _constant(e), a),
}
_LOGIC: _Forms = {exp.And: lambda a, b: applied(Op.AND, a, b), exp.Or: _or, exp.Not: _not}


class Compiler:
    """Compiles the expression `text`, for a catalog with these columns."""

    def __init__(self, text: str, columns: pa.Schema) -> None:
        self._text = text
        self._unknown_listing = pa.table([pa.nulls(1, field.type) for field in columns], schema=columns)

    def code(self, node: exp.Expr, kind: Kind | None = None) -> Code:
        """The instructions for a node, whose value must be of `kind` if one is given."""
        sides = {column.table for column in node.find_all(exp.Column)}
        code = self._part(node, sides) if len(sides) < 2 and "" not in sides else self._across(node.unnest())
        if code.depth >= MAX_DEPTH or len(code.instructions) > _MOST_INSTRUCTIONS:
            raise ExpressionError(self._text, node, "This compares the two listings in too many steps.")
        return self._of_kind(node, code, kind)

    def _part(self, node: exp.Expr, sides: set[str]) -> Code:
        bare = node.copy()
        for column in bare.find_all(exp.Column):
            column.set("table", None)
        sql = bare.sql("duckdb", comments=False)
        try:
            type_ = computed([sql], self._unknown_listing).schema[0].type
        except duckdb.Error as error:
            for operand in node.iter_expressions():  # So that the innermost mistake is the one that is shown.
                if operand.find(exp.Column) and not isinstance(operand, exp.If | exp.Column):
                    self._part(operand, sides)
            raise ExpressionError(self._text, node, complaint(error)) from None
        if pa.types.is_nested(type_) or pa.types.is_interval(type_) or pa.types.is_binary(type_):
            raise ExpressionError(self._text, node, "Test this on one listing, as list_contains(…, 'pool') does.")
        kind: Kind = NUMBER
        if isinstance(node.unnest(), exp.Null):
            kind = "NULL"
        elif pa.types.is_boolean(type_):
            kind = TRUTH
        elif pa.types.is_temporal(type_):
            kind = "a time"
        elif pa.types.is_string(type_):
            kind = "text"
        op = Op[sides.copy().pop().upper()] if sides else Op.CONSTANT
        return Code(((op, Part(sql, op, kind)),), kind)

    def _across(self, node: exp.Expr) -> Code:
        """A node that needs both listings."""
        form, operands = type(node), list(node.iter_expressions())
        if isinstance(node, exp.Column):
            return Code(((Op.DISTANCE, None),), NUMBER)
        if form in _LOGIC:
            return _LOGIC[form](*(self.code(operand, TRUTH) for operand in operands))
        if form in _ARITHMETIC and len(operands) == (2 if isinstance(node, exp.Binary) else 1):
            return _ARITHMETIC[form](*(self.code(operand, NUMBER) for operand in operands))
        if form in _COMPARISONS and not (node.args.get("symmetric") or node.args.get("field")):
            code = _COMPARISONS[form](*self._alike(operands))
            return _not(code) if node.args.get("negate") else code
        if isinstance(node, exp.Case | exp.If):
            return self._case(node)
        if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES):
            return replace(self.code(node.this, TRUTH), kind=NUMBER)
        raise ExpressionError(self._text, node, "This works on one listing's columns, not on both or on the distance.")

    def _case(self, node: exp.Case | exp.If) -> Code:
        branches, subject = (node.args["ifs"], node.this) if isinstance(node, exp.Case) else ([node], None)
        otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
        code, *values = self._alike([otherwise, *(branch.args["true"] for branch in branches)])
        for branch, value in reversed(list(zip(branches, values, strict=True))):
            holds = _equal(*self._alike([subject, branch.this])) if subject else self.code(branch.this, TRUTH)
            code = applied(Op.CHOOSE, code, holds, value)
        return code

    def _alike(self, nodes: list[exp.Expr]) -> list[Code]:
        codes = [self.code(node) for node in nodes]
        kind = next((code.kind for code in codes if code.kind != "NULL"), None)
        return [self._of_kind(node, code, kind) for node, code in zip(nodes, codes, strict=True)]

    def _of_kind(self, node: exp.Expr, code: Code, kind: Kind | None) -> Code:
        if kind and code.kind not in (kind, "NULL"):
            advice = " Write CASE WHEN … THEN 2 ELSE 1 END." if (code.kind, kind) == (TRUTH, NUMBER) else ""
            raise ExpressionError(self._text, node, f"This is {code.kind}, but must be {kind}.{advice}")
        return replace(code, kind=kind or code.kind)
