"""Builds stand-ins for the CUDA libraries that the installed MXNet links. It needs gcc and binutils."""

from __future__ import annotations

import ctypes
import importlib.util
import re
import subprocess
import tempfile
from pathlib import Path

_RUNTIME_SOURCE = Path(__file__).with_name("runtime.c")


def load() -> ctypes.CDLL:
    """Load a stand-in for each library. Returns the one that does the work of them all."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runtime = ctypes.CDLL(
            str(_build(folder / "libdryrun.so", "__cuda|cu|nvrtc|nvtx|nccl", _RUNTIME_SOURCE))
        )
        for library in linked_libraries():
            # It is empty but for the name of its symbols' version, and leads the loader to the runtime.
            script = folder / "version"
            script.write_text(f"{library} {{ }};")
            linking = f"-Wl,-soname,{library},--version-script,{script},--no-as-needed"
            _gcc("-xc", "/dev/null", "-o", folder / library, linking, f"-L{folder}", "-ldryrun")
            ctypes.CDLL(str(folder / library))
    return runtime


def build_driver(folder: Path) -> Path:
    """A stand-in for the driver alone, with which the real libraries load, and find no GPU."""
    return _build(folder / "libcuda.so.1", "cu[A-Z]")


def _build(library: Path, prefixes: str, *sources: Path) -> Path:
    """Of MXNet's calls with those prefixes, each that the sources do not define reports success."""
    functions = re.findall(rf" U ((?:{prefixes})\w*)", _output("nm", "-D", "--undefined-only", _libmxnet()))
    rest = library.with_name("rest.c")
    rest.write_text(
        "".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in functions)
    )
    _gcc(*sources, rest, "-o", library, f"-Wl,-soname,{library.name}")
    return library


def linked_libraries() -> list[str]:
    libraries = re.findall(r"\[(lib(?:cu|nv|nccl)[^]]*)\]", _output("readelf", "-d", _libmxnet()))
    if not libraries:
        raise RuntimeError("the dry run needs a CUDA build of MXNet. Run: make test-cuda, or make bench-cuda")
    return libraries


def _libmxnet() -> Path:
    return Path(importlib.util.find_spec("mxnet").origin).with_name("libmxnet.so")


def _gcc(*arguments: str | Path) -> None:
    _output("gcc", "-shared", "-fPIC", *arguments)


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
