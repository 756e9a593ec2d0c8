"""Boxes on the host, sent through the engine: those of files, and those that a result has kept."""
