"""An .npz reader that believes no size until the file has backed it. Faults are ValueErrors."""

from __future__ import annotations

import math
import os
import re
import struct
import textwrap
import zipfile
import zlib
from contextlib import contextmanager
from typing import BinaryIO, Iterator

import numpy as np

MAX_BYTES = 32 * 2**30
# Our own files are not compressed. This admits one that was packed again, and no zip bomb.
MAX_EXPANSION = 100

_MAGIC = b"\x93NUMPY\x01\x00"
# Plain numbers and strings only. NumPy's own reader would evaluate the header as Python.
_HEADER = re.compile(
    rb"\{'descr': '([<>|](?:b1|[iu][1248]|f[248]|U[1-9]\d{0,6}))', 'fortran_order': (False|True), "
    rb"'shape': \(((?:\d{1,10},? ?){0,3})\), \} *\n"
)
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, OverflowError, RuntimeError)


class Archive:
    """The arrays of an open .npz file, read on request."""

    def __init__(self, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_BYTES:
            raise ValueError(f"too large: {size:,} bytes, and the limit is {MAX_BYTES:,}")
        if file.read(2) != b"PK":
            raise ValueError(f"not a saved result: {'it is no .npz file' if size else 'it is empty'}")
        with _reporting_damage():
            self._zip = zipfile.ZipFile(file)
        unpacked = sum(member.file_size for member in self._zip.infolist())
        limit = min(MAX_BYTES, size * MAX_EXPANSION)
        if unpacked > limit:
            raise ValueError(
                f"too large: it unpacks to {unpacked:,} bytes, and the limit for its size is {limit:,}"
            )
        self.names = [re.sub(r"\.npy$", "", name) for name in self._zip.namelist()]

    def read(self, name: str, max_bytes: int = MAX_BYTES) -> np.ndarray:
        """One array, in this machine's byte order."""
        member = self._zip.infolist()[self.names.index(name)]
        if member.file_size > max_bytes:
            raise ValueError(f"too large: {name} has {member.file_size:,} bytes; the limit is {max_bytes:,}")
        with _reporting_damage():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{name} is compressed in an unknown way")
            with self._zip.open(member) as stream:
                start = stream.read(len(_MAGIC) + 2)
                text = stream.read(int.from_bytes(start[-2:], "little"))
                header = _HEADER.fullmatch(text)
                if not start.startswith(_MAGIC) or not header:
                    raise ValueError(f"{name} is not an array of numbers or strings")
                dtype = np.dtype(header[1].decode())
                shape = tuple(map(int, re.findall(rb"\d+", header[3])))
                size = member.file_size - len(start) - len(text)
                if math.prod(shape) * dtype.itemsize != size:
                    raise ValueError(f"{name} claims the shape {shape}, and holds {size:,} bytes")
                data = stream.read(size)  # reaching the end verifies the checksum
            array = np.frombuffer(data, dtype).reshape(shape, order="F" if header[2] == b"True" else "C")
        return array.astype(dtype.newbyteorder("="), order="C", copy=False)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (*_ZIP_FAULTS, ValueError) as error:
        cause = textwrap.shorten(
            str(error), 150, placeholder=" ..."
        )  # zipfile may quote kilobytes of the file
        raise ValueError(f"truncated or damaged: {cause or 'it ends too soon'}") from None
