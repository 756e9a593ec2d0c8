"""Text and JSON files as editors and platforms save them, within limits."""

from __future__ import annotations

import codecs
import gc
import json
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

import numpy as np

MAX_BYTES = 8 * 2**30
MAX_DEPTH = 100

_BLOCK = 2**22
# UTF-32 first, since its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_PACKED = (b"\x1f\x8b", b"PK\x03\x04")  # gzip, zip
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytearray:
    """All of a file or a pipe, unless there is more than ``limit``."""
    data = bytearray()
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        while max(size, len(data)) <= limit:
            block = file.read(2**16)
            if not block:
                return data
            data += block
    raise ValueError(f"{path}: too large: the limit is {limit // 2**20:,} MiB")


def decode(data: bytearray, path: Path, declared: str = "utf-8") -> str:
    """By the byte-order mark, else the declared encoding, else UTF-8, else as Windows' Western text."""
    if data.startswith(_PACKED):
        raise ValueError(f"{path}: is an archive, not text; unpack it first")
    marked = [encoding for mark, encoding in _MARKS.items() if data.startswith(mark)]
    if not marked and data[:4].count(0) == 2:
        marked = ["utf-16-le" if data[0] else "utf-16-be"]
    for encoding in marked[:1] or (declared, "utf-8", "cp1252", "latin-1"):
        try:
            return data.decode(encoding)
        except (LookupError, ValueError):
            continue
    raise ValueError(f"{path}: begins as {marked[0]} text, but is truncated or damaged")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    # Files joined end to end keep their marks, and DOS tools end a file with Ctrl-Z.
    text = decode(read_bytes(path), path).replace("\ufeff", "").rstrip("\x1a")
    lines = map(str.strip, text.replace("\r\n", "\n").replace("\r", "\n").split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_json(path: Path) -> Any:
    text = decode(read_bytes(path), path)
    if not text or text.isspace():
        raise ValueError(f"{path}: is empty, and JSON was expected")
    if _nests_too_deeply(text):
        raise ValueError(f"{path}: nested too deeply: the limit is {MAX_DEPTH} levels")
    try:
        with _collector_paused():
            return json.loads(text)
    except json.JSONDecodeError as error:
        place, rest = f"line {error.lineno}, column {error.colno}", text[error.pos : error.pos + 20]
        found = f"found {rest!r}" if rest else "the file ends here"
        raise ValueError(f"{path}: {place}: not valid JSON ({error.msg}; {found})") from None
    except ValueError as error:  # an integer of thousands of digits
        raise ValueError(f"{path}: not valid JSON ({error})") from None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """JSON has no cycles, and looking for them takes longer than parsing a large file."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _nests_too_deeply(text: str) -> bool:
    """Count brackets outside strings, before a recursive parser meets them."""
    depth, in_string, open_escape = 0, False, b""
    for start in range(0, len(text), _BLOCK):
        block = open_escape + text[start : start + _BLOCK].encode("ascii", "replace")
        block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if block.endswith(b"\\") else b""
        marks = np.frombuffer(b" " + block.translate(None, _NOT_STRUCTURE), np.uint8)
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
        opens, closes = (marks == ord("[")) | (marks == ord("{")), (marks == ord("]")) | (marks == ord("}"))
        depths = depth + np.cumsum((opens.astype(np.int8) - closes) * ~quoted)
        if depths.max() > MAX_DEPTH:
            return True
        depth, in_string = depths[-1], quoted[-1]
    return False


def shown(value: Any) -> str:
    """A value from a file, short enough for an error message."""
    text = repr(value)
    return text if len(text) <= 70 else f"{text[:67]}..."
