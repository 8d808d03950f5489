"""The judging process: it holds the reference and the expected outputs, and gives the verdict."""
