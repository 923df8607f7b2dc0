"""Fills the report's template. Every value is escaped, so users' text stays text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from altcg_core.evaluation.intervals import FEWEST_JUDGED
from altcg_core.evaluation.report.verdict import TRUTH_WORDS, ReportSubject, rows_where, verdict

if TYPE_CHECKING:
    from jinja2 import Environment

_SPLITS = {"volume": "events in the training window", "age": "age of the listing", "market": "market"}


def render(subject: ReportSubject, found: Mapping[str, pd.DataFrame], readouts: Sequence[Any] = ()) -> str:
    """The report as one HTML page, from the tables of a study and the readouts of A/B tests."""
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    from altcg_core.evaluation.report import charts

    tables = defaultdict(pd.DataFrame, {name: _without_thin_intervals(table) for name, table in found.items()})
    by_value = tables["leader"].sort_values("value", ascending=False) if len(tables["leader"]) else tables["exposure"]
    ranked = list(by_value.system)
    draw, recall = charts.Charts(ranked, subject.reference), f"Recall@{subject.k}"

    def curve(truth: str) -> Any:
        rows = rows_where(tables["overall"], truth=truth)
        rows = rows[rows.metric.str.startswith("recall@")]
        return draw.curves(rows.assign(k=rows.metric.str.removeprefix("recall@")), "k", "K", "Recall@K")

    def embed(figure: Any) -> Markup:
        config = {"displayModeBar": False, "responsive": True}
        return Markup(figure.to_html(full_html=False, include_plotlyjs=False, config=config) if figure else "")

    def segment_chart(kind: str) -> Any:
        return draw.segments(rows_where(tables["segments"], kind=kind, metric=subject.metric), recall)

    environment = _environment()
    environment.filters |= {"chart": embed, "where": rows_where}
    headline, sentences = verdict(subject, tables)
    return environment.get_template("report.html").render(
        **{"subject": subject, "tables": tables, "ranked": ranked, "headline": headline, "sentences": sentences},
        **{"charts": charts, "draw": draw, "curve": curve, "segment_chart": segment_chart, "readouts": readouts},
        **{"truth_words": TRUTH_WORDS, "splits": _SPLITS, "recall": recall, "plotly": Markup(get_plotlyjs())},
    )


def render_readouts(readouts: Sequence[Any]) -> str:
    """The report's section on A/B tests, as a page of its own."""
    return _environment().get_template("readouts.html").render(readouts=readouts)


def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"records": _records, "percent": "{:.1%}".format, "count": "{:,.0f}".format}
    return environment


def _without_thin_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Resampling a handful of listings gives an interval that looks sure and is not."""
    if not {"judged", "low", "high"} <= set(table):
        return table
    return table.assign(**{bound: table[bound].where(table.judged >= FEWEST_JUDGED) for bound in ("low", "high")})


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for what is missing."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
