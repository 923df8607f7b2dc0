"""Listing text, the search queries written from it, and their embeddings (long-tail paper, section 3)."""
