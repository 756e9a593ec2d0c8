"""Files that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Iterator

# One slash is enough, since pathlib squeezes two. A single letter is a drive of Windows.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]")


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of ``path`` once the block has ended and it is on disk."""
    with _drafting(path) as (draft, target):
        with draft.open("xb") as file:
            with suppress(OSError):  # there may be no old file, or a disk without permissions
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def local_path(given: str | os.PathLike, argument: str) -> Path:
    """Refuse a URL, which the file system would take for a folder named after its scheme."""
    if _URL.match(os.fspath(given)):
        raise ValueError(
            f"{argument} must be a local path, not the URL {os.fspath(given)!r}. "
            "Use a local one and copy the files, or mount the storage."
        )
    return Path(given)


def checked_file_path(path: Any) -> Path:
    """A user's ``path`` argument."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"path must be a string or a Path, got {type(path).__name__}")
    return local_path(path, "path")


def check_replaceable(path: str | os.PathLike, argument: str = "path") -> None:
    """Raise now the error that writing would raise later, as far as it can be foreseen."""
    local_path(path, argument)
    with _drafting(path) as (draft, _):
        draft.touch(exist_ok=False)


def writable_folder(folder: Any, argument: str) -> Path:
    """Make the folder and prove that it takes files. The path is absolute, so a later chdir is harmless."""
    if not isinstance(folder, (str, os.PathLike)):
        raise TypeError(f"{argument} must be the path of a folder, got {folder!r}")
    path = local_path(folder, argument).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        message = f"{argument} must be a folder that can be written ({error.strerror})"
        raise OSError(error.errno, message, str(path)) from error
    return path


@contextmanager
def _drafting(path: str | os.PathLike) -> Iterator[tuple[Path, Path]]:
    """Yield a spare name beside the file, and the file. Errors name ``path``, and leave no draft."""
    target = Path(os.path.realpath(path))  # through links, so that a link stays one
    draft = target.parent / f".gpu-map-{secrets.token_hex(8)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "Not a regular file")
        yield draft, target
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
