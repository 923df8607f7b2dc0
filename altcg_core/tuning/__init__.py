"""`altcg tune`: searching for better settings on earlier cutoffs, and confirming the best on a later one.

It builds no lists itself, but is handed a function that judges settings at a cutoff. It may import `publishing`.
"""
