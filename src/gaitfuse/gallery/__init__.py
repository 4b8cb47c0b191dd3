"""Enrolled people, what is known of their cameras, and matching walks against them."""
