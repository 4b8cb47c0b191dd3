"""Protocols, ranking and metrics, for scoring a model on a data set."""
