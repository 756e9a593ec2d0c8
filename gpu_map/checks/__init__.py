"""Checks of the input, which metrics and files share. Each finding repairs, refuses or warns."""
