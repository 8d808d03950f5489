"""The fast build, which compiles an extension against lighter copies of torch's headers."""
