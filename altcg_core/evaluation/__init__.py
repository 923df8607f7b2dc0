"""Judging lists against what travellers did next."""
