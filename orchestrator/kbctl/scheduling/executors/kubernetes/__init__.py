"""Runs a platform's jobs as an Indexed Job."""
