"""matplotlib figures of curves, arrays and tables."""
