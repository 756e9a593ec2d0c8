"""A long differential test, and damaged files. Run with `make fuzz`."""
