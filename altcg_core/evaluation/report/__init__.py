"""The report: one HTML file that opens offline, made from the tables of `findings`. It may use `evaluation`."""

from altcg_core.evaluation.report.page import render, render_readouts
from altcg_core.evaluation.report.verdict import ReportSubject

__all__ = ["ReportSubject", "render", "render_readouts"]
