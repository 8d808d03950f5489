"""Lets several answers use one device at once, and gives it to one alone for its timing."""
