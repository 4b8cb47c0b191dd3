"""Data sets: the store, getting walks into it, and drawing batches from it."""
