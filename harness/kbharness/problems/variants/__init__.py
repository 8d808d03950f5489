"""The forms that a task can take: its precisions, its shapes and its backward pass."""
