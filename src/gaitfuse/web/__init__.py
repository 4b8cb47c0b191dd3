"""The local web app and its HTTP API: a thin face over `api` and the gallery."""
