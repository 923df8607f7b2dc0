"""The hard rules: which listings may be offered as alternatives to which.

It may use `data` and the packages before that.
"""
