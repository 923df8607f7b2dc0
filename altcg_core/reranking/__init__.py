"""The final re-ranker of the ensemble paper (4.7): it orders one stored list for one traveller and search."""
