"""``gpu-map check``: whether MXNet's kernels on one context give the NumPy runtime's values."""
