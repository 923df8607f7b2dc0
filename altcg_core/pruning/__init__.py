"""What `altcg prune` removes from a home, and what it must keep."""
