"""The rules by which an answer is judged. docs/protocol.md states them."""
