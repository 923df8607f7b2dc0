"""Published lists, the HTTP service that answers from them, and its pages."""
