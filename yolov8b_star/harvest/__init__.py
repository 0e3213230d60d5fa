"""The pick cycle and its records."""
