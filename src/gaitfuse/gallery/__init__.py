"""Enrolled people, and matching walks against them."""
