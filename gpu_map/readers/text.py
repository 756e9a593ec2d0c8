"""Text and JSON files as editors and platforms save them, within limits."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

# Parsed, a file takes up to eight times its size in memory, or twelve for lines. Both limits fit in 16 GB.
MAX_JSON_BYTES, MAX_LINES_BYTES = 2 * 2**30, 2**30

_ENCODINGS = ["utf_8", "cp1252", "latin_1", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_PACKED = (b"\x1f\x8b", b"PK\x03\x04")  # gzip, zip


def is_path(given: Any) -> bool:
    return isinstance(given, (str, os.PathLike))


def is_folder(given: Any) -> bool:
    return is_path(given) and Path(given).is_dir()


def files_in(folder: Path, suffix: str) -> list[Path]:
    """By name, and without hidden files, such as the ``._`` twins that macOS leaves."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() == suffix]
    return sorted((path for path in paths if not path.name.startswith(".")), key=lambda path: path.stem)


def files_by_image(folder: Path, suffix: str) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in files_in(folder, suffix):
        if files.setdefault(path.stem, path) != path:
            raise ValueError(f"{path}: is the same image as {files[path.stem].name}; keep one of them")
    return files


def read_bytes(path: Path, limit: int) -> bytearray:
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


def decode(data: bytearray, path: Path, declared: str | None = None) -> str:
    """The text, in the encoding of its byte-order mark, else the declared one, else UTF-8 or Windows-1252."""
    if data.startswith(_PACKED):
        raise ValueError(f"{path}: is an archive or a workbook, not text; unpack it, or save it as CSV")
    preferred = [*filter(None, [declared]), *_ENCODINGS[:3]]
    readings = from_bytes(data, cp_isolation=preferred + _ENCODINGS, threshold=math.inf)

    # The library's own first choice is the likeliest prose, and can take a name in UTF-8 for Windows-1252.
    def doubt(reading: Any) -> list[bool]:
        return [
            "\0" in str(reading),
            not reading.bom,
            *(name not in reading.could_be_from_charset for name in preferred),
        ]

    return str(min(readings, key=doubt))


def read_text(path: Path, limit: int) -> str:
    # Files joined end to end keep their marks, and DOS tools end a file with Ctrl-Z.
    return decode(read_bytes(path, limit), path).replace("\ufeff", "").rstrip("\x1a")


def read_lines(path: Path, limit: int = MAX_LINES_BYTES) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    text = read_text(path, limit)
    lines = map(str.strip, text.replace("\r\n", "\n").replace("\r", "\n").split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_json(path: Path) -> Any:
    text = decode(read_bytes(path, MAX_JSON_BYTES), path)
    if not text or text.isspace():
        raise ValueError(f"{path}: is empty, and JSON was expected")
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply for Python's JSON parser") from None
    except json.JSONDecodeError as error:
        place, rest = f"line {error.lineno}, column {error.colno}", text[error.pos : error.pos + 20]
        found = f"found {rest!r}" if rest else "the file ends here"
        raise ValueError(f"{path}: {place}: not valid JSON ({error.msg}; {found})") from None
    except ValueError as error:  # an integer of thousands of digits
        raise ValueError(f"{path}: not valid JSON ({error})") from None
