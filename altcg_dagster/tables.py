"""The tabular summaries, and their dagster-pandas types."""

import warnings

import pandas as pd
from dagster import BetaWarning
from dagster_pandas import PandasColumn, create_dagster_pandas_dataframe_type

from altcg_core.data.reading import InputReport
from altcg_core.data.truth import TRUTHS
from altcg_core.stages.evaluation import FINISHED

# dagster-pandas warns of its own beta status on each use, which users can do nothing about.
warnings.filterwarnings("ignore", ".*(PandasColumn|dagster_pandas|Constraint)", BetaWarning)

InputSummary = create_dagster_pandas_dataframe_type(
    "InputSummary",
    description="One row for each input table.",
    columns=[
        PandasColumn.string_column("table", non_nullable=True, unique=True),
        PandasColumn.integer_column("rows_read", min_value=0, non_nullable=True),
        PandasColumn.integer_column("rows_kept", min_value=0, non_nullable=True),
        PandasColumn.string_column("columns"),
    ],
)

Metrics = create_dagster_pandas_dataframe_type(
    "Metrics",
    description="One row for each stage of a system, truth and metric. `lists` holds what needs no truth.",
    columns=[
        PandasColumn.string_column("stage", non_nullable=True),
        PandasColumn.categorical_column("truth", {*TRUTHS, "lists"}, of_types={"object"}),
        PandasColumn.string_column("metric", non_nullable=True),
        PandasColumn.float_column("value", non_nullable=True),
    ],
)


def input_summary(report: InputReport) -> pd.DataFrame:
    rows = [(name, t.rows_read, t.rows_kept, ", ".join(t.columns)) for name, t in report.tables.items()]
    return pd.DataFrame(rows, columns=["table", "rows_read", "rows_kept", "columns"])


def finished_metrics(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """The metrics of the finished lists, by truth."""
    by_truth: dict[str, dict[str, float]] = {truth: {} for truth in (*TRUTHS, "lists")}
    for _, truth, metric, value in table[table.stage == FINISHED].itertuples(index=False):
        by_truth[truth][metric] = int(value) if metric == "judged" else value
    return by_truth
