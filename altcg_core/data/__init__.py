"""Reading and checking input, the as-of view, and what happened after a cutoff."""
