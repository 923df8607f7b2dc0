"""How work runs: compiled kernels, threads, devices, memory, child processes and Dask.

It knows nothing of listings, and uses no other package.
"""
