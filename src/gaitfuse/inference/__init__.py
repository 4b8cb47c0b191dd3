"""Embedding walks, fast and in bounded memory. Only the engines for plain modules load torch."""
