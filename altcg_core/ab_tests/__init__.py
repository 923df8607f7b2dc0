"""A/B tests of live lists: who is in which arm, what each traveller then did, and what that shows.

It may use `evaluation` and the layers below it.
"""
