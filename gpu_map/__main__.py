"""``python -m gpu_map`` is the ``gpu-map`` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
