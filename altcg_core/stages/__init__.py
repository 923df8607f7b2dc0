"""One function for each kind of asset: it loads artifacts, calls the library, and stores one artifact.

`cutoff.py` says which stage feeds which. The package may use `config` and all before it, and knows nothing of what
is live. An artifact's name covers all that its stage's module imports, so each module imports no more than it needs.
"""
