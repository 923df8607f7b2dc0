"""Parses an expression, and refuses what it may not hold, with the place of the mistake."""

from collections.abc import Collection

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from altcg_core.data.reading.columns import plain_name, suggestion
from altcg_core.errors import AltcgError

SIDES, DISTANCE = ("reference", "candidate"), "distance_km"
MAX_CHARACTERS = 20_000
_SHOWN_AROUND = 50

# Nothing here reads a file, the clock or another row, so an expression gives the same value wherever it runs.
_OPERATORS = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.Array, exp.Cast, exp.DataType),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Case, exp.If, exp.Like, exp.ILike, exp.DPipe),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.DataTypeParam),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg),
)
_FUNCTIONS = {
    exp.Abs: "abs", exp.Ceil: "ceil", exp.Floor: "floor", exp.Round: "round", exp.Sqrt: "sqrt", exp.Pow: "power",
    exp.Exp: "exp", exp.Ln: "ln", exp.Least: "least", exp.Greatest: "greatest", exp.Coalesce: "coalesce",
    exp.Nullif: "nullif", exp.Lower: "lower", exp.Upper: "upper", exp.Trim: "trim", exp.Length: "length",
    exp.Left: "left", exp.Right: "right", exp.Substring: "substring", exp.SplitPart: "split_part",
    exp.StartsWith: "starts_with", exp.EndsWith: "ends_with", exp.Contains: "contains",
    exp.RegexpLike: "regexp_matches", exp.ArrayContains: "list_contains", exp.ArrayOverlaps: "list_has_any",
    exp.Year: "year", exp.Month: "month",
}  # fmt: skip


class ExpressionError(AltcgError):
    """A mistake in an expression. Its message points at the place."""

    def __init__(self, text: str, place: exp.Expr | int, problem: str) -> None:
        if not isinstance(place, int):
            place = min((part.meta["start"] for part in place.walk() if "start" in part.meta), default=0)
        start = max(place - _SHOWN_AROUND, 0)
        shown = "".join(c if c.isprintable() else " " for c in text[start : place + _SHOWN_AROUND])
        super().__init__(f"at character {place + 1}: {problem}\n    {shown}\n    {' ' * (place - start)}^")


def parsed(text: str, columns: Collection[str]) -> exp.Expr:
    """The expression's tree, in which every column has its plain name and its side."""
    tree = _tree(text)
    for node in tree.walk():
        if not isinstance(node, _OPERATORS) and type(node) not in _FUNCTIONS:
            name = node.name if isinstance(node, exp.Anonymous) else node.sql("duckdb")[:40]
            known = ", ".join(sorted(_FUNCTIONS.values()))
            hint = suggestion(name, _FUNCTIONS.values()) or f" The functions are {known}."
            raise ExpressionError(text, node, f"`{name}` cannot be used here.{hint * isinstance(node, exp.Func)}")
        if isinstance(node, exp.EQ | exp.NEQ) and any(isinstance(side, exp.Null) for side in node.iter_expressions()):
            raise ExpressionError(text, node, "Nothing equals NULL. Write IS NULL, or IS NOT NULL.")
    for column in tree.find_all(exp.Column):
        _resolve(text, column, columns)
    return tree


def _tree(text: str) -> exp.Expr:
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(text, MAX_CHARACTERS, f"An expression may have {MAX_CHARACTERS:,} characters.")
    try:
        trees = sqlglot.parse(text, dialect="duckdb")
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        line_start = sum(len(line) for line in text.splitlines(keepends=True)[: found.get("line", 1) - 1])
        place = max(line_start + found.get("col", 1) - len(found.get("highlight", "")), 0)
        raise ExpressionError(text, place, "This is not SQL, or something is missing beside it.") from None
    except SqlglotError:
        raise ExpressionError(text, max(text.rfind("'"), text.rfind('"'), 0), "A quote is not closed.") from None
    if len(trees) != 1 or trees[0] is None:
        raise ExpressionError(text, max(text.find(";"), 0), "Write exactly one expression.")
    return trees[0]


def _resolve(text: str, column: exp.Column, columns: Collection[str]) -> None:
    side, name = column.table.lower(), plain_name(column.name)
    if column.db or (side not in SIDES and (side or name != DISTANCE)):
        quoted = "" if side or name in columns else " Text goes in single quotes."
        problem = f"Say whose column it is: `reference.{name}` or `candidate.{name}`.{quoted}"
        raise ExpressionError(text, column, problem)
    if side and name not in columns:
        hint = suggestion(name, columns) + " One of your own must be declared in input.listings.extra."
        hint = f" Write `{DISTANCE}` alone." if name == DISTANCE else hint
        raise ExpressionError(text, column.this, f"There is no column `{column.name}`.{hint}")
    column.this.set("this", name)
    column.this.set("quoted", True)
    if side:
        column.args["table"].set("this", side)
