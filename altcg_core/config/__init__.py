"""Settings: every section gathered in one object, systems, and reading `altcg.toml`.

It may use all packages up to `reranking`, whose sections it gathers.
"""
