"""Tasks: reading them, building their models and counting their cost."""
