"""Ordering a pool of candidates: pair features, training examples, LightGBM trees, and the rules on a list's top.

It may use `sources` and the packages before that.
"""
