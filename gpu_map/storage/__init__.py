"""What is written to disk: the saved format, field by field, and files that appear whole or not at all."""
