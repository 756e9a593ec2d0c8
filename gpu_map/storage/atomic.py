"""Files that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Iterator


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


def checked_file_path(path: Any) -> Path:
    """A user's ``path`` argument."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"path must be a string or a Path, got {type(path).__name__}")
    return Path(path)


def check_replaceable(path: str | os.PathLike) -> None:
    """Raise now the OSError that writing would raise later, as far as it can be foreseen."""
    with _drafting(path) as (draft, _):
        draft.touch(exist_ok=False)


def writable_folder(folder: Any, argument: str) -> Path:
    """Make the folder and prove that it takes files. The path is absolute, so a later chdir is harmless."""
    if not isinstance(folder, (str, os.PathLike)):
        raise TypeError(f"{argument} must be the path of a folder, got {folder!r}")
    path = Path(folder).expanduser().absolute()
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
