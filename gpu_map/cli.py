"""The ``gpu-map`` command. Only ``evaluate`` needs MXNet."""

from __future__ import annotations

import argparse
import io
import json
import math
import os
import sys
import warnings
from pathlib import Path
from typing import Any, Sequence

from . import __version__
from .evaluation import PROTOCOLS, evaluate
from .extras import require
from .files.atomic import check_replaceable
from .files.saved import rules_as_json
from .result import Result, compare, load, merge

_PROGRAM = "gpu-map"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a class name's letters
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # MXNet's, which users cannot act on
            warnings.showwarning = lambda message, *where, **more: _say("warning", message)
            _check_outputs(args)
            args.run(args)
        return 0
    except BrokenPipeError:
        # The reader has left, as `head` does. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        _say("error", error if error.filename is None else f"{error.filename}: {error.strerror}")
    except MemoryError:
        _say("error", "out of memory")
    except (ImportError, RuntimeError, ValueError) as error:  # MXNetError is a RuntimeError
        _say("error", error)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, description="Mean average precision for object detection."
    )
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} {__version__}")
    parser.set_defaults(save=None)
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(run=run)
        return added

    scoring = command("evaluate", _evaluate, "score COCO or PASCAL VOC files")
    add = scoring.add_argument
    add("truth", metavar="TRUTH", help="COCO ground truth (JSON), or a folder of VOC annotations (XML)")
    add("detections", metavar="DETECTIONS", help="COCO results (JSON), or a folder of comp4_det_*.txt files")
    add("--protocol", choices=PROTOCOLS, help="default: coco for COCO files, voc (all-point) for VOC files")
    add("--image-set", metavar="FILE", help="score only these images, one id on each line")
    add("--classes", metavar="A,B,...", help="the classes of VOC files; default: those in the annotations")
    add("--diagnostics", action="store_true", help="keep what error analysis needs, for --save and --html")
    add("--ctx", help="where matching runs, such as gpu:0; default: cpu")

    showing = command("show", _show, "print a saved result")
    showing.add_argument("result", metavar="FILE")

    comparing = command("compare", _compare, "test whether saved result B is better than A")
    comparing.add_argument("a", metavar="A")
    comparing.add_argument("b", metavar="B")
    comparing.add_argument("--level", type=float, default=0.95, help="of the interval; default: 0.95")
    comparing.add_argument("--seed", type=int, default=0, help="of the bootstrap; default: 0")

    merging = command("merge", _merge, "join the saved results of shards")
    merging.add_argument("parts", metavar="FILE", nargs="+")

    for each in (scoring, merging):
        each.add_argument("-o", "--save", metavar="FILE", help="save the result, as .npz")
    for each in (scoring, showing, comparing, merging):
        each.add_argument("--json", action="store_true", help="print JSON in place of the table")
        each.add_argument("--html", metavar="FILE", help="write an interactive report")
    return parser


def _check_outputs(args: argparse.Namespace) -> None:
    """Fail before the work, and never write over an input. A merge may replace one of its parts."""
    inputs = [vars(args).get(name) for name in ("truth", "detections", "image_set", "result", "a", "b")]
    for option, output, others in (
        ("--save", args.save, inputs),
        ("--html", args.html, [*inputs, *vars(args).get("parts", ()), args.save]),
    ):
        if output is None:
            continue
        if any(other and os.path.realpath(other) == os.path.realpath(output) for other in others):
            raise ValueError(f"{output}: {option} would overwrite a file that this command uses")
        check_replaceable(output)
    if args.html:
        require("plotly", "notebook", "--html")


def _evaluate(args: argparse.Namespace) -> None:
    names = (
        None if args.classes is None else [name.strip() for name in args.classes.split(",") if name.strip()]
    )
    options = {"image_set": args.image_set, "class_names": names, "diagnostics": args.diagnostics}
    _deliver(evaluate(args.truth, args.detections, args.protocol, args.ctx, **options), args)


def _show(args: argparse.Namespace) -> None:
    _deliver(load(args.result), args)


def _merge(args: argparse.Namespace) -> None:
    parts = [load(path) for path in args.parts]
    try:
        merged = merge(parts)
    except ValueError as error:
        raise ValueError(f"{_odd_pair(args.parts, parts)}: {error}") from None
    _deliver(merged, args)


def _odd_pair(paths: Sequence[str], parts: Sequence[Result]) -> str:
    """The names of two files that do not merge."""
    first = max(range(len(parts)), key=lambda place: parts[place].num_images > 0)
    for path, part in zip(paths, parts):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                merge([parts[first], part])
        except ValueError:
            return f"{paths[first]} and {path}"
    return ", ".join(paths)


def _compare(args: argparse.Namespace) -> None:
    a, b = load(args.a), load(args.b)
    try:
        comparison = compare(a, b, args.level, args.seed)
    except ValueError as error:
        raise ValueError(f"{args.a} and {args.b}: {error}") from None
    figures = {name: getattr(comparison, name) for name in ("delta", "low", "high", "level", "verdict")}
    columns = comparison.by_class.columns[1:]
    classes = _by_label({key: dict(zip(columns, values)) for key, *values in comparison.by_class})
    document = {
        "a": a.mean_ap,
        "b": b.mean_ap,
        **figures,
        "classes": classes,
        "rules": rules_as_json(a.rules),
    }
    try:
        print(_as_json(document) if args.json else comparison, flush=True)
    finally:
        if args.html:
            a.to_html(args.html, {f"a: {Path(args.a).name}": a, f"b: {Path(args.b).name}": b})


def _deliver(result: Result, args: argparse.Namespace) -> None:
    """A file that cannot be written does not cost the figures, nor a closed pipe the files."""
    try:
        print(_as_json(_figures(result)) if args.json else result, flush=True)
    finally:
        if args.save:
            result.save(args.save)
        if args.html:
            result.to_html(args.html)


def _figures(result: Result) -> dict[str, Any]:
    return {
        "mAP": result.mean_ap,
        "ap": _by_label(result.ap),
        "stats": result.stats,
        "rules": rules_as_json(result.rules),
        "num_images": result.num_images,
        "num_repeated": result.num_repeated,
    }


def _by_label(by_class: dict[Any, Any]) -> dict[str, Any]:
    """JSON's keys are strings, so the unnamed class 7 must not hide one named "7"."""
    return {
        f"id {key}" if not isinstance(key, str) and str(key) in by_class else str(key): value
        for key, value in by_class.items()
    }


def _as_json(document: dict[str, Any]) -> str:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    return json.dumps(strict(document), indent=2, allow_nan=False)


def _say(kind: str, message: Any) -> None:
    """One line on stderr, with nothing in it that could steer the terminal."""
    line = " ".join(str(message).split("\n"))
    plain = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    print(f"{_PROGRAM}: {kind}: {plain}", file=sys.stderr)
