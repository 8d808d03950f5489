"""The rules for tasks in float16, bfloat16 or float8. See "Precision" in docs/variants.md."""
