"""The HTTP service that answers from the live lists, and its pages. It may use every package before it."""
