"""Results as .npz files: the schema's header as JSON, and its arrays."""

from __future__ import annotations

import json
import os
import struct
import textwrap
import tokenize
import zipfile
import zlib
from contextlib import contextmanager
from typing import Any, BinaryIO, Iterator

import numpy as np

from ..scoring.scorecard import Scorecard
from .atomic import FileKind, checked_file_path, replacing
from .consistency import check_cut, check_records
from .schema import FORMAT, Document, document_of, scorecard_from, version_of

MAX_BYTES, MAX_HEADER_BYTES = 32 * 2**30, 64 * 2**20
# Our own files are not compressed. This admits one that was packed again, and no zip bomb.
MAX_EXPANSION = 100
# Classes x area ranges x IoU thresholds x max_dets: a few lines of header must not claim all memory.
MAX_CURVES = 2**24

ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, OverflowError, RuntimeError)
_ARRAY_FAULTS = (ValueError, TypeError, SyntaxError, tokenize.TokenError, MemoryError)


def _has_our_header(file: BinaryIO) -> bool:
    """In any version, the format's name comes first in it."""
    try:
        with zipfile.ZipFile(file) as archive, archive.open("header.npy") as header:
            return FORMAT.encode() in header.read(1024)
    except (*ZIP_FAULTS, KeyError, ValueError):
        return False


SAVED_RESULT = FileKind("a saved result", _has_our_header)


def save(card: Scorecard, path: str | os.PathLike) -> None:
    """Write the file under exactly this name. If that fails, an older file stays whole."""
    _check_curves(card)
    header, arrays = document_of(card)
    # Not `np.savez`, which leaves its archive open if a write fails.
    with replacing(checked_file_path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike) -> Scorecard:
    """Read a file that `save` wrote. Any other raises a ValueError with its name and the cause."""
    with checked_file_path(path).open("rb") as file:
        try:
            card = scorecard_from(_read_document(file))
            try:
                check_records(card.records, card.rules)
                check_cut(card)
            except ValueError as error:
                raise ValueError(f"damaged: {error}") from None
            _check_curves(card)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
    return card


def _read_document(file: BinaryIO) -> Document:
    size = os.fstat(file.fileno()).st_size
    if size > MAX_BYTES:
        raise ValueError(f"too large: {size:,} bytes, and the limit is {MAX_BYTES:,}")
    if file.read(2) != b"PK":
        raise ValueError(f"not a saved result: {'it is no .npz file' if size else 'it is empty'}")
    file.seek(0)
    with _reporting_damage():
        archive = np.load(file, allow_pickle=False)
    with archive:
        sizes = {member.filename: member.file_size for member in archive.zip.infolist()}
        unpacked = sum(sizes.values())
        limit = min(MAX_BYTES, size * MAX_EXPANSION)
        if unpacked > limit:
            raise ValueError(
                f"too large: it unpacks to {unpacked:,} bytes, and the limit for its size is {limit:,}"
            )
        if sizes.get("header.npy", 0) > MAX_HEADER_BYTES:
            raise ValueError(f"too large: the limit for its header is {MAX_HEADER_BYTES:,} bytes")
        header: Any = _parsed(_array(archive, "header").tobytes()) if "header" in archive.files else None
        version_of(header)
        return Document(header, {name: _array(archive, name) for name in archive.files if name != "header"})


def _array(archive: Any, name: str) -> np.ndarray:
    """In this machine's byte order. Reading to a member's end verifies its checksum."""
    with _reporting_damage():
        array = np.asarray(archive[name])
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (*ZIP_FAULTS, *_ARRAY_FAULTS) as error:
        cause = textwrap.shorten(str(error), 150, placeholder=" ...")  # zipfile may quote kilobytes
        raise ValueError(f"truncated or damaged: {cause or 'it ends too soon'}") from None


def _check_curves(card: Scorecard) -> None:
    rules = card.rules
    settings = len(rules.area_names) * len(rules.iou_thresholds)
    curves = max(len(card.keys), 1) * settings * max(len(rules.max_dets), 1)
    if curves > MAX_CURVES:
        raise ValueError(
            f"too large: classes x area ranges x IoU thresholds x max_dets is {curves:,}, "
            f"and the limit for a saved result is {MAX_CURVES:,}"
        )
