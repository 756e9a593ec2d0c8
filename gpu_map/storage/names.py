"""A name of its own for each class, in file names and in trackers' tags."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Mapping

from ..scoring.scorecard import ClassKey

_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*~\x00-\x1f\x7f-\x9f\ud800-\udfff]')
_NOT_IN_TAGS = re.compile(r"[^-/\w.]")  # what tensorboardX would replace
_LONGEST_NAME = 200  # bytes; file systems allow 255
_LONGEST_TAG = 247  # characters; MLflow allows 250, with "AP/"
_LONGEST_HINT = 40  # characters, of up to four bytes each


@lru_cache(maxsize=4)
def file_stems(keys: tuple[ClassKey, ...]) -> dict[ClassKey, str]:
    """Each class's part of a file name, distinct even where the file system ignores case.

    >>> file_stems(("st.bernard", "tv/monitor", 7))  # doctest: +ELLIPSIS
    {'st.bernard': 'st.bernard', 'tv/monitor': 'tv_monitor~...', 7: '7'}
    """
    stems = {key: _NOT_IN_FILE_NAMES.sub("_", str(key)) for key in keys}
    ordinary = {
        key: unicodedata.normalize("NFC", stem.casefold())
        for key, stem in stems.items()
        if stem == str(key) and len(stem.encode()) <= _LONGEST_NAME
    }
    plain = _unrivalled(ordinary)
    return {key: stem if key in plain else _marked(stem, "~", key) for key, stem in stems.items()}


def tag_stems(keys: tuple[ClassKey, ...]) -> dict[ClassKey, str]:
    """Each class's part of a tag: distinct, left alone by tensorboardX, and taken by MLflow.

    >>> tag_stems(("traffic light", "tv/monitor", "/m/07j7r"))
    {'traffic light': 'traffic_light', 'tv/monitor': 'tv/monitor', '/m/07j7r': 'm/07j7r'}
    """
    stems = {key: _NOT_IN_TAGS.sub("_", str(key)) or "_" for key in keys}
    plain = _unrivalled(stems)
    tags = {key: stem if key in plain else _marked(stem, "-", key) for key, stem in stems.items()}
    paths = {key: _normal_path(tag) for key, tag in tags.items()}
    uses = Counter(paths.values())
    for key, path in paths.items():
        gives_way = path != tags[key] and uses[path] > 1  # to a tag that needed no change
        tags[key] = _marked(path, "-", key) if gives_way or len(path) > _LONGEST_TAG else path
    return tags


def _normal_path(stem: str) -> str:
    """MLflow takes a key for a path, and refuses one with a part that is empty, "." or ".."."""
    parts = [part.replace(".", "_") if part in (".", "..") else part for part in stem.split("/") if part]
    return "/".join(parts) or "_"


def _unrivalled(spellings: Mapping[ClassKey, str]) -> set[ClassKey]:
    """The classes that have their spelling to themselves.

    An id gives way to a name: ids turn up during a run, and a name's output must not move when they do.
    """
    names = Counter(spelling for key, spelling in spellings.items() if isinstance(key, str))
    rivals = {
        key: names[text] - 1 if isinstance(key, str) else names[text] for key, text in spellings.items()
    }
    return {key for key, count in rivals.items() if not count}


def _marked(stem: str, separator: str, key: ClassKey) -> str:
    """A readable hint, and a digest that depends on this class alone."""
    identity = f"name {key}" if isinstance(key, str) else f"id {key}"
    digest = hashlib.sha256(identity.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{stem[:_LONGEST_HINT]}{separator}{digest[:10]}"
