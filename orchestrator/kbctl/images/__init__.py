"""Images: what each needs of its host, and how they are built, named and pinned."""
