"""One function for each kind of asset: it loads artifacts, calls the library, and stores one artifact.

They do not call each other. The Dagster asset graph decides what runs, and in which order.
"""
