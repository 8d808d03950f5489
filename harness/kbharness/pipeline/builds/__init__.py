"""Builds for candidates, which the harness runs ahead of their turn on the device."""
