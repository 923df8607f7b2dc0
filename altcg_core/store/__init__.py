"""Files on disk: the home folder, its immutable artifacts, atomic writes and locks.

It may use `lists` and `runtime`, and knows nothing of what is live.
"""
