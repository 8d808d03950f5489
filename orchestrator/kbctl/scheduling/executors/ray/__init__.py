"""Runs harnesses on a Ray cluster. Only `executor` can be imported without the `ray` extra."""
