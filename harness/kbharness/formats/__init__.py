"""The data that is stored or sent between processes. Nothing here imports torch."""
