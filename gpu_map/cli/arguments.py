"""The command's subcommands and flags."""

from __future__ import annotations

import argparse
import re
from typing import Any

from .. import __version__
from ..protocol import PROTOCOLS
from . import commands

PROGRAM = "gpu-map"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Mean average precision for object detection.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    parser.set_defaults(save=None)
    subcommands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        added = subcommands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(run=run)
        return added

    scoring = command("evaluate", commands.run_evaluate, "score COCO or PASCAL VOC files")
    add = scoring.add_argument
    add("truth", metavar="TRUTH", help="COCO ground truth (JSON), or a folder of VOC annotations (XML)")
    add("detections", metavar="DETECTIONS", help="COCO results (JSON), or a folder of comp4_det_*.txt files")
    add(
        "--protocol",
        choices=list(PROTOCOLS),
        help="default: coco for COCO files, voc (all-point) for VOC files",
    )
    add("--image-set", metavar="FILE", help="score only these images, one id on each line")
    add("--classes", metavar="A,B,...", help="the classes of VOC files; default: those in the annotations")
    add("--diagnostics", action="store_true", help="keep what error analysis needs, for --save and --html")
    add("--ctx", help="where matching runs, such as gpu:0; default: cpu")

    showing = command("show", commands.run_show, "print a saved result, or a run's history")
    showing.add_argument("result", metavar="FILE|FOLDER")

    comparing = command("compare", commands.run_compare, "test whether saved result B is better than A")
    comparing.add_argument("a", metavar="A")
    comparing.add_argument("b", metavar="B")
    comparing.add_argument("--level", type=float, default=0.95, help="of the interval; default: 0.95")
    comparing.add_argument("--seed", type=int, default=0, help="of the bootstrap; default: 0")

    merging = command("merge", commands.run_merge, "join the saved results of shards")
    merging.add_argument("parts", metavar="FILE", nargs="+")

    for each in (scoring, merging):
        each.add_argument("-o", "--save", metavar="FILE", help="save the result, as .npz")
    for each in (scoring, showing, comparing, merging):
        each.add_argument("--json", action="store_true", help="print JSON in place of the table")
        each.add_argument("--html", metavar="FILE", help="write an interactive report")
        each.add_argument(
            "--images", metavar="FOLDER", help="pictures named by id, for the report's thumbnails"
        )
        each.add_argument(
            "--image-size",
            metavar="WxH",
            type=_size,
            help="the size that the boxes refer to; default: each picture's own",
        )
    return parser


def _size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"([1-9]\d{0,8})(?:[x,]([1-9]\d{0,8}))?", text.strip().lower())
    if not sides:
        raise argparse.ArgumentTypeError(f"expected a width and height such as 640x480, got {text!r}")
    return int(sides[1]), int(sides[2] or sides[1])
