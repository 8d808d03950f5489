"""Settings, configuration files and terminal output, which every stage uses."""
