"""The product's real code, timed beside its peers."""
