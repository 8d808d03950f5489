"""The sizes that a built-in task declares below its code. Reading them never runs the task."""

# The name under which a task's source gives the ranges that `--shapes varied` draws from.
VARIED_SIZES = "VARIED_SIZES"
