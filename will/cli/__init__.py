"""The command line. Each action is a module with a `run`, imported only when asked for."""
