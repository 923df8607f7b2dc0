"""Immutable, content-keyed files under a home folder."""
