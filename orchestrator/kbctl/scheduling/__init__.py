"""Queues jobs, hands them to harnesses and collects one record for each."""
