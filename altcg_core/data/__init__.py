"""The marketplace's data: reading it, what was known at a cutoff (the as-of view), and what happened afterwards.

It may import `store`, `lists` and `runtime`.
"""
