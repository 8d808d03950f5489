"""Turns the times of calls into a speedup, and compares it with the device's limits."""
