"""The JSON API. The docstrings here are its OpenAPI description."""
