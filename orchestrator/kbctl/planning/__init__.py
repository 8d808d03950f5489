"""Finds tasks and responses, and matches them into the candidates of a sweep."""
