"""A table with a row for each box: a CSV file, or a pandas DataFrame."""

from __future__ import annotations

import csv
import io
import itertools
import re
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence

import numpy as np

from ...arguments import shown
from ..annotations import ARGUMENT_ORDER, Annotations, Image, Labels, Reader, Request, image_of
from ..fields import flag, numbers
from ..text import is_path, read_text

MAX_CSV_BYTES = 512 * 2**20
_MOST_TITLE_ROWS = 20

# Without case and punctuation. Where a table has several, the earliest here counts.
_FILE = "filename file imagename imagefile imagepath filepath path"
_COLUMNS = {
    "image": f"imageid imgid {_FILE} image img frame",
    "file": _FILE,
    "class": "classname categoryname labelname name class label category classid categoryid labelid cls",
    "score": "score confidence conf probability prob scores",
    "flag": "difficult iscrowd crowd isgroupof",
    "area": "area",
    "x1": "xmin x1 left minx xtl bboxleft bboxx x",
    "y1": "ymin y1 top miny ytl bboxtop bboxy y",
    "x2": "xmax x2 right maxx xbr",
    "y2": "ymax y2 bottom maxy ybr",
    "cx": "xcenter xcentre centerx centrex cx xc",
    "cy": "ycenter ycentre centery centrey cy yc",
    "w": "bboxwidth bboxw boxwidth w width",
    "h": "bboxheight bboxh boxheight h height",
    "box": "bbox box",
    "width": "imagewidth imgwidth imgw width",
    "height": "imageheight imgheight imgh height",
}
_BOXES = (
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("cxcywh", ("cx", "cy", "w", "h")),
    ("xywh", ("x1", "y1", "w", "h")),
    (None, ("box",)),
)
_EXPECTED = "an image, a class and a box, such as: image, class, score, xmin, ymin, xmax, ymax"

Row = Sequence[Any]


class _Header:
    """Which column plays each part."""

    def __init__(self, names: Iterable[Any]) -> None:
        plain = [re.sub(r"[\W_]+", "", str(name).casefold()) for name in names]
        self.columns: dict[str, int] = {}
        self.repeated = None
        for part, spellings in _COLUMNS.items():
            name = next((name for name in spellings.split() if name in plain), None)
            if name is not None:
                self.columns[part] = plain.index(name)
                self.repeated = name if plain.count(name) > 1 else self.repeated
        fitting = [box for box in _BOXES if self.columns.keys() >= set(box[1])]
        self.box_format: str | None = fitting[0][0] if fitting else None
        self.box: tuple[str, ...] = fitting[0][1] if fitting else ()
        # Plain x and y may be a corner or the centre.
        self.is_vague = self.box_format == "xywh" and plain[self.columns["x1"]] == "x"
        if "w" in self.box and self.columns.get("width") == self.columns["w"]:
            del self.columns["width"]

    @property
    def lacks(self) -> list[str]:
        return [part for part in ("image", "class") if part not in self.columns] + ["box"] * (not self.box)

    def cells(self, rows: Sequence[Row], part: str) -> list[Any]:
        at = self.columns.get(part)
        return [row[at] if at is not None and at < len(row) else "" for row in rows]


def read(given: Any, request: Request) -> Annotations:
    source = str(given) if is_path(given) else request.argument
    header, rows, places = _read_csv(Path(given)) if is_path(given) else _read_frame(given, source)
    if header.repeated:
        raise ValueError(f"{source}: has more than one column named {header.repeated!r}")
    if not request.is_truth and "score" not in header.columns:
        raise ValueError(f"{source}: has no column for the score. {ARGUMENT_ORDER}")
    images = _images(header, rows, lambda row: f"{source}: {places[row]}")
    # A row without a box lists an image that has none.
    boxes = list(zip(*(header.cells(rows, part) for part in header.box)))
    kept = [row for row, box in enumerate(boxes) if _has_content(box)]
    rows, boxes = [rows[row] for row in kept], [boxes[row] for row in kept]

    def place(row: int, field: str = "") -> str:
        return f"{source}: {places[kept[row]]}"

    def column(part: str, change: Callable[[Any], Any]) -> np.ndarray:
        return numbers([[change(cell)] for cell in header.cells(rows, part)], 1, place)[:, 0]

    classes = header.cells(rows, "class")
    if "" in classes:
        raise ValueError(f"{place(classes.index(''))}: has a box, but no class")
    if header.box_format is None:
        boxes = [_in_one_cell(cell, place(row)) for row, (cell,) in enumerate(boxes)]
    if not request.is_truth:  # Scores and boxes are read together, since they share their decimal mark.
        boxes = [(*box, score) for box, score in zip(boxes, header.cells(rows, "score"))]
    values = numbers(boxes, 4 if request.is_truth else 5, place)
    return Annotations(
        source,
        place,
        Labels.of(header.cells(rows, "image")),
        Labels.of(classes),
        values[:, :4],
        None if header.is_vague else header.box_format,
        scores=None if request.is_truth else values[:, 4],
        flags=column("flag", flag) if request.is_truth else None,
        areas=column("area", lambda cell: "nan" if cell == "" else cell) if request.is_truth else None,
        known_images=images,
        usual_format="xywh" if header.is_vague and np.abs(values[:, :4]).max(initial=0) > 1.5 else None,
    )


def _images(header: _Header, rows: Sequence[Row], place: Callable[[int], str]) -> dict[Any, Image]:
    images: dict[Any, Image] = {}
    parts = (header.cells(rows, part) for part in ("image", "file", "width", "height"))
    for row, (id_, *details) in enumerate(zip(*parts)):
        if not isinstance(id_, (str, int, float)) or id_ == "":
            raise ValueError(f"{place(row)}: names no image")
        known = images.get(id_) or images.setdefault(id_, image_of(*details))
        if details[0] != "" and known.file_name not in (None, details[0]):
            files = f"{shown(known.file_name)} and {shown(details[0])}"
            raise ValueError(f"{place(row)}: {files} share the image id {shown(id_)}; give each its own")
    return images


def _has_content(cells: Row) -> bool:
    return any(not isinstance(cell, str) or cell for cell in cells)


def _in_one_cell(cell: Any, place: str) -> Any:
    box = re.findall(r"[^\s,;()\[\]]+", cell) if isinstance(cell, str) else np.ravel(cell).tolist()
    if len(box) != 4:
        raise ValueError(f"{place}: a box must be four numbers, got {shown(cell)}")
    return box


def _read_csv(path: Path) -> tuple[_Header, list[Row], list[str]]:
    """The header is the first row that names the columns, and its separator is the file's."""
    text = read_text(path, MAX_CSV_BYTES)
    nearest = _Header(())
    try:
        for separator in ",;\t| ":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
            stripped = ([cell.strip() for cell in row] for row in reader)
            rows = ((row, f"line {reader.line_num}") for row in stripped if any(row))
            for names, _ in itertools.islice(rows, _MOST_TITLE_ROWS):
                header = _Header(names)
                if not header.lacks:
                    return header, *_body(rows, names, path)
                nearest = min(nearest, header, key=lambda one: len(one.lacks))
    except csv.Error as error:
        raise ValueError(f"{path}: line {reader.line_num}: not valid CSV ({error})") from None
    raise _no_header(str(path), nearest)


def _body(rows: Iterable[tuple[list[str], str]], names: list[str], path: Path) -> tuple[list[Row], list[str]]:
    body = [(row, place) for row, place in rows if row != names]  # Joined files repeat their header.
    for row, place in body:
        if any(row[len(names) :]):
            raise ValueError(
                f"{path}: {place}: has more cells than the header. Are there commas in decimals?"
            )
    return [row for row, _ in body], [place for _, place in body]


def _read_frame(frame: Any, source: str) -> tuple[_Header, list[Row], list[str]]:
    frame = frame.reset_index() if "image" not in _Header(frame.columns).columns else frame
    header = _Header(frame.columns)
    if header.lacks:
        raise _no_header(source, header)
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    kept = [number for number, row in enumerate(cells) if _has_content(row)]
    return header, [cells[number] for number in kept], [f"row {number}" for number in kept]


def _no_header(source: str, nearest: _Header) -> ValueError:
    return ValueError(
        f"{source}: has no column for the {' or the '.join(nearest.lacks)}. A header must name {_EXPECTED}"
    )


def _recognises(given: Any) -> bool:
    if not is_path(given):
        return hasattr(given, "columns") and hasattr(given, "notna")
    if Path(given).suffix.lower() not in (".csv", ".tsv", ".txt") or not Path(given).is_file():
        return False
    with Path(given).open("rb") as file:
        return not re.match(rb"[^!-~]*[\[{]", file.read(1024))  # JSON may go by any name


READER = Reader(_recognises, read, "voc")
