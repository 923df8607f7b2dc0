"""What a catalog at a cutoff has besides the columns that were read. Settings need these names, but not Arrow."""

DERIVED_COLUMNS = ("age_days", "open_days", "is_reference", "pinned_ids", "blocked_ids")
