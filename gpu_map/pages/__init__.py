"""The explorer and the report, with their assets."""
