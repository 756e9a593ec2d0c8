"""Figures made visible: plots, pages and logs."""
