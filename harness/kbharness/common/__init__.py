"""Small tools that every part of the harness and the orchestrator uses."""
