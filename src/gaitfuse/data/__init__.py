"""Data sets: the store, writing and importing walks into it, and checking it."""
