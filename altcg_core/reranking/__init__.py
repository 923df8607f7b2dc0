"""The final re-ranker, which orders a stored list for one request.

A *request* is one traveller asking for one listing's alternatives, with their search and what they viewed before.
The service runs `reranker`, which computes `signals` from the `knowledge` of a publication, and hands them to `trees`
or to the ensemble paper's `network`. Training finds `steps` in the log, draws `examples`, and holds a `contest`.
It may use `evaluation`, `ranking`, `data`, `store` and the packages below those. Only `network_training` loads torch.
"""
