"""Files that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Iterator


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


def check_replaceable(path: str | os.PathLike) -> None:
    """Raise now the OSError that writing would raise later, as far as it can be foreseen."""
    with _drafting(path) as (draft, _):
        draft.touch(exist_ok=False)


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
