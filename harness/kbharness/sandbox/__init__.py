"""Starting, confining and talking to the processes that run a stranger's code."""
