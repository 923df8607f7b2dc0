"""Lists of candidates as ragged arrays: the type, ordering and cutting, fusion, and geometry.

It may use `runtime`.
"""
