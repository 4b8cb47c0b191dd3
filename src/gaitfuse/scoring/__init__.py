"""From embeddings to a decision: distances, thresholds and the answer. NumPy only."""
