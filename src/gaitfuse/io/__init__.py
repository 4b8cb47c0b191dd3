"""Walks from files: masks, poses, their pairing, and the layouts that folders come in."""
