"""What the learned sources share. `settings`, `features`, `visits` and `source` can be imported without torch."""
