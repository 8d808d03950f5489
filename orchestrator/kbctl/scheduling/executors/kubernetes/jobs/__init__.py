"""Splits a workload into shards, and writes the manifests of the Jobs that judge them."""
