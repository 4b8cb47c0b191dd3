"""Distances between embeddings, and the protocols that turn them into scores."""
