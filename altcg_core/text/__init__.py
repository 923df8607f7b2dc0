"""A listing's text, the search queries written from it, and their embeddings (long-tail paper, section 3).

`listing` makes the text, `generation` writes queries with an LLM or from metadata, `encoder` turns both into vectors,
and `steps` and `query_table` store them for a fold. It may use `search`, `components`, `data` and the packages below
those. Only `model` and `int8` load torch, and only `client` loads the OpenAI library.
"""
