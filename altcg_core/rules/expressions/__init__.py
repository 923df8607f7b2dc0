"""Users' rules and boosts: SQL expressions over the columns of `reference` and `candidate`.

`syntax` parses one with SQLGlot and refuses all but plain expressions. `compiler` splits it: each part that reads one
listing alone is left to DuckDB, and what joins those parts becomes a `Program`. `Expression` binds both to a catalog.
It is imported only where there is an expression, since SQLGlot is slow to load.
"""

from altcg_core.rules.expressions.expression import Expression, checked, expression_of

__all__ = ["Expression", "checked", "expression_of"]
