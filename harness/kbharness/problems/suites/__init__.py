"""Readers that turn the problems of other suites into tasks. docs/suites.md describes each."""
