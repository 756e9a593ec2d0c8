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
from ..annotations import ARGUMENT_ORDER, Annotations, IdColumn, Image, Reader, Request, image_of
from ..fields import flag, numbers
from ..text import is_path, read_text, starts_like_json

MAX_CSV_BYTES = 512 * 2**20
_MOST_TITLE_ROWS = 20

# Each role's column names, without case and punctuation. Of several in a table, the earliest here counts.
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
    """Which column has each role, such as the image, the class or x1."""

    def __init__(self, names: Iterable[Any]) -> None:
        plain = [re.sub(r"[\W_]+", "", str(name).casefold()) for name in names]
        self.columns: dict[str, int] = {}
        self.repeated: str | None = None  # a name that several columns have
        for role, spellings in _COLUMNS.items():
            name = next((name for name in spellings.split() if name in plain), None)
            if name is not None:
                self.columns[role] = plain.index(name)
                if plain.count(name) > 1:
                    self.repeated = name
        self.box_format: str | None
        self.box: tuple[str, ...]  # the roles of its columns
        complete = (box for box in _BOXES if self.columns.keys() >= set(box[1]))
        self.box_format, self.box = next(complete, (None, ()))
        # Plain x and y may be a corner or the centre.
        self.is_vague = self.box_format == "xywh" and plain[self.columns["x1"]] == "x"
        if "w" in self.box and self.columns.get("width") == self.columns["w"]:
            del self.columns["width"]

    @property
    def missing_roles(self) -> list[str]:
        missing = [role for role in ("image", "class") if role not in self.columns]
        return missing if self.box else [*missing, "box"]

    def cells(self, rows: Sequence[Row], role: str) -> list[Any]:
        index = self.columns.get(role)
        return [row[index] if index is not None and index < len(row) else "" for row in rows]


def read(given: Any, request: Request) -> Annotations:
    source = str(given) if is_path(given) else request.argument
    header, rows, locations = _read_csv(Path(given)) if is_path(given) else _read_frame(given, source)
    if header.repeated:
        raise ValueError(f"{source}: has more than one column named {header.repeated!r}")
    if not request.is_truth and "score" not in header.columns:
        raise ValueError(f"{source}: has no column for the score. {ARGUMENT_ORDER}")
    images = _images_in_rows(header, rows, lambda row: f"{source}: {locations[row]}")
    # A row without a box lists an image that has none.
    boxes = list(zip(*(header.cells(rows, role) for role in header.box)))
    kept = [row for row, box in enumerate(boxes) if _has_content(box)]
    rows = [rows[row] for row in kept]
    boxes = [boxes[row] for row in kept]

    def locate(row: int, field: str = "") -> str:
        return f"{source}: {locations[kept[row]]}"

    def column(role: str, change: Callable[[Any], Any]) -> np.ndarray:
        return numbers([[change(cell)] for cell in header.cells(rows, role)], 1, locate)[:, 0]

    classes = header.cells(rows, "class")
    if "" in classes:
        raise ValueError(f"{locate(classes.index(''))}: has a box, but no class")
    if header.box_format is None:
        boxes = [_in_one_cell(cell, locate(row)) for row, (cell,) in enumerate(boxes)]
    if not request.is_truth:  # Scores and boxes are read together, since they share their decimal mark.
        boxes = [(*box, score) for box, score in zip(boxes, header.cells(rows, "score"))]
    values = numbers(boxes, 4 if request.is_truth else 5, locate)
    return Annotations(
        source,
        locate,
        IdColumn.of(header.cells(rows, "image")),
        IdColumn.of(classes),
        values[:, :4],
        None if header.is_vague else header.box_format,
        scores=None if request.is_truth else values[:, 4],
        crowd_or_difficult=column("flag", flag) if request.is_truth else None,
        areas=column("area", lambda cell: "nan" if cell == "" else cell) if request.is_truth else None,
        known_images=images,
        usual_format="xywh" if header.is_vague and np.abs(values[:, :4]).max(initial=0) > 1.5 else None,
    )


def _images_in_rows(header: _Header, rows: Sequence[Row], locate: Callable[[int], str]) -> dict[Any, Image]:
    images: dict[Any, Image] = {}
    columns = (header.cells(rows, role) for role in ("image", "file", "width", "height"))
    for row, (id_, file_name, width, height) in enumerate(zip(*columns)):
        if not isinstance(id_, (str, int, float)) or id_ == "":
            raise ValueError(f"{locate(row)}: names no image")
        known = images.get(id_) or images.setdefault(id_, image_of(file_name, width, height))
        if file_name != "" and known.file_name not in (None, file_name):
            files = f"{shown(known.file_name)} and {shown(file_name)}"
            raise ValueError(f"{locate(row)}: {files} share the image id {shown(id_)}; give each its own")
    return images


def _has_content(cells: Row) -> bool:
    return any(not isinstance(cell, str) or cell for cell in cells)


def _in_one_cell(cell: Any, location: str) -> Any:
    box = re.findall(r"[^\s,;()\[\]]+", cell) if isinstance(cell, str) else np.ravel(cell).tolist()
    if len(box) != 4:
        raise ValueError(f"{location}: a box must be four numbers, got {shown(cell)}")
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
                if not header.missing_roles:
                    return header, *_body(rows, names, path)
                nearest = min(nearest, header, key=lambda candidate: len(candidate.missing_roles))
    except csv.Error as error:
        raise ValueError(f"{path}: line {reader.line_num}: not valid CSV ({error})") from None
    raise _no_header(str(path), nearest)


def _body(rows: Iterable[tuple[list[str], str]], names: list[str], path: Path) -> tuple[list[Row], list[str]]:
    body = [(row, line) for row, line in rows if row != names]  # Joined files repeat their header.
    for row, line in body:
        if any(row[len(names) :]):
            raise ValueError(f"{path}: {line}: has more cells than the header. Are there commas in decimals?")
    return [row for row, _ in body], [line for _, line in body]


def _read_frame(frame: Any, source: str) -> tuple[_Header, list[Row], list[str]]:
    frame = frame.reset_index() if "image" not in _Header(frame.columns).columns else frame
    header = _Header(frame.columns)
    if header.missing_roles:
        raise _no_header(source, header)
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    kept = [number for number, row in enumerate(cells) if _has_content(row)]
    return header, [cells[number] for number in kept], [f"row {number}" for number in kept]


def _no_header(source: str, nearest: _Header) -> ValueError:
    missing = " or the ".join(nearest.missing_roles)
    return ValueError(f"{source}: has no column for the {missing}. A header must name {_EXPECTED}")


def _is_table(given: Any) -> bool:
    if not is_path(given):
        return hasattr(given, "columns") and hasattr(given, "notna")
    path = Path(given)
    return path.suffix.lower() in (".csv", ".tsv", ".txt") and path.is_file() and not starts_like_json(path)


READER = Reader(
    "a table, as a .csv, .tsv or .txt file or a DataFrame", _is_table, read, "voc", is_generic=True
)
