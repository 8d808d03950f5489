"""Writes the results of a run in forms that are used without kbctl."""
