"""The final re-ranker of the ensemble paper (4.7): a small network that orders a stored list for one request.

A *request* is one traveller asking for one listing's alternatives, with their search and what they viewed before.
`journeys`, `moments` and `split` find past requests in the log, `lists` labels them, and `training` fits `network`.
The service runs `requests`, `features` and `scoring`. It may use `evaluation`, `data`, `store` and the packages below
those. Only `training` loads torch.
"""
