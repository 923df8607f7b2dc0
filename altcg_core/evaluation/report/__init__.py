"""The report: one HTML file that opens offline."""

from altcg_core.evaluation.report.page import render
from altcg_core.evaluation.report.verdict import ReportSubject

__all__ = ["ReportSubject", "render"]
