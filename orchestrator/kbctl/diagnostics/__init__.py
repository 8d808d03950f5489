"""Checks of a machine, of a language and of the tasks themselves."""
