import sys

# These need a CUDA build of MXNet and the plugin, as `make test-cuda` has them.
collect_ignore_glob = [] if "tests.cuda.plugin" in sys.modules else ["*.py"]
