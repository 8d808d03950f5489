"""The `kbctl` command."""
