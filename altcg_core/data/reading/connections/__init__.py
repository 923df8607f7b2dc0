"""Reaching databases and object stores by URL, for reading tables and for delivering lists.

It imports nothing of the reader, and loads a driver only when a URL needs it.
"""
