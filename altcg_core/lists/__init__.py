"""Lists of candidates as ragged arrays: the type, top-k selection, fusion, sparse helpers and geometry.

Throughout, a *row* is a listing's number in the catalog, a *reference* is the listing that a list is for, and a
*pair* is a reference with one of its candidates. It may use `runtime`.
"""
