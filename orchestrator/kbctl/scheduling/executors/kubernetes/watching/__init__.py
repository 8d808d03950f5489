"""Follows a Job's pods: their records, and why any of them cannot run."""
