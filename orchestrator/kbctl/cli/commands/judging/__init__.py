"""The commands that judge answers."""
