"""argparse takes any unique prefix of a flag, so a new flag can break a script. Here it cannot."""

from __future__ import annotations

import argparse
import sys
from typing import Any

_OUTPUT = "--help --json --images --image-size"
_INPUT = (
    "--image-set --ctx --protocol --iou --iou-type --sigmas --convention --pixel-offset --use-difficult "
    "--max-dets --box-format --score-column --names --truth-names --classes --class-map --match-images "
    "--detection-size --scale"
)
# Each release's long flags, by command. A release adds an entry, and changes none.
_RELEASED_FLAGS = (
    {
        "": "--help --version",
        "evaluate": "--help --protocol --image-set --classes --diagnostics --ctx --save --json --html",
        "show": "--help --json --html",
        "compare": "--help --level --seed --json --html",
        "merge": "--help --save --json --html",
    },
    {
        "": "--help --version",
        "evaluate": f"{_INPUT} {_OUTPUT} --diagnostics --save --html",
        "explain": f"{_INPUT} {_OUTPUT} --theirs",
        "show": f"{_OUTPUT} --html",
        "compare": f"{_OUTPUT} --level --seed --html",
        "merge": f"{_OUTPUT} --save --html",
    },
)


class CommandParser(argparse.ArgumentParser):
    """An abbreviation that any release took keeps its meaning. ``command`` is "" for the program itself."""

    def __init__(self, command: str = "", **options: Any) -> None:
        super().__init__(**options)
        self._command = command

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        for index, word in enumerate(words):
            # After "--" nothing is a flag, and after a command's name the flags are that command's.
            if word == "--" or not (self._command or word.startswith("-")):
                break
            if word.startswith("--"):
                name, equals, value = word.partition("=")
                words[index] = self._spelled_out(name) + equals + value
        return super().parse_known_args(words, namespace)

    def _spelled_out(self, name: str) -> str:
        """The flag that a prefix meant in the first release that took it; else the prefix itself."""
        for release in _RELEASED_FLAGS:
            flags = [flag for flag in release.get(self._command, "").split() if flag.startswith(name)]
            if len(flags) == 1:
                return flags[0]
        return name
