"""Derives right and wrong answers from a task by rule. See "Mutants" in docs/tasks.md."""
