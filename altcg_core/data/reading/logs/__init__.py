"""Writes the events and the impressions in the form that `data.logs` reads.

`rows` streams a piece's rows into `segments`, and `merging` works out how the segments of all pieces interleave.
"""
