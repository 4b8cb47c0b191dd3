"""Simulated walkers: people with their own build and gait, filmed and segmented imperfectly."""
