"""How computations run: compiled kernels, threads, devices, memory, child processes, Dask and code versions.

It knows nothing of listings, and may use only `sections` and `errors`.
"""
