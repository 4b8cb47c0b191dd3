"""Walks from video: decode, find people, follow them, and cut their tracks into walks."""
