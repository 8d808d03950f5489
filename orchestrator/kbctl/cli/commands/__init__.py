"""One module for each command. They parse, call the library and print."""
