"""Run folders, and the sweeps and reruns that fill them."""
