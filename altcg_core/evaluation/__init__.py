"""Judging lists against what travellers did next: metrics, intervals, comparisons and the HTML report.

It may use `ranking` and the packages before that.
"""
