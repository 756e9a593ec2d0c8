"""One PASCAL VOC annotation: the objects of an image, from XML."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, Iterator, NamedTuple, NoReturn
from xml.parsers import expat

from ...arguments import MAX_COORDINATE, shown
from ..annotations import Image, image_of
from ..fields import flag
from ..text import decode, read_bytes

MAX_XML_BYTES = 64 * 2**20
MAX_DEPTH = 100


class AnnotatedObject(NamedTuple):
    name: str
    corners: list[float]  # xmin, ymin, xmax, ymax
    difficult: bool
    line: int


class _Element(NamedTuple):
    tag: str
    line: int
    children: list[_Element]
    pieces: list[str]

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()


class _XMLError(Exception):
    """Its arguments are a line and a cause."""


def read_annotation(path: Path) -> tuple[Image, list[AnnotatedObject]]:
    """The image's size, and the objects in file order. The boxes of their parts are not objects."""
    data = read_bytes(path, MAX_XML_BYTES)
    # expat itself reads neither GBK nor Shift JIS, nor a file that is not in the encoding it declares.
    text = decode(data, path, _declared_encoding(data))
    try:
        root = _parse(text)
        if root.tag != "annotation":
            raise _XMLError(root.line, f"not a VOC annotation: the root is <{root.tag}>, not <annotation>")
        size = {
            side.tag: side.text for child in root.children if child.tag == "size" for side in child.children
        }
        return image_of(None, size.get("width"), size.get("height")), [
            _object(element) for element in _objects_in(root)
        ]
    except _XMLError as error:
        raise ValueError(f"{path}: line {error.args[0]}: {error.args[1]}") from None


def _declared_encoding(data: bytes) -> str | None:
    """The encoding in the XML declaration, unless that very line, being ASCII, shows it to be wrong."""
    declared = re.search(rb"""(?i)encoding\s*=\s*["']?([\w-]+)""", data[:200].partition(b"?>")[0])
    if declared is None:
        return None
    encoding = declared[1].decode("ascii")
    try:
        return encoding if b"<?xml ".decode(encoding) == "<?xml " else None
    except (LookupError, UnicodeError):
        return None


def _parse(text: str) -> _Element:
    """The root element. Tags lose their case and their namespace prefix."""
    body = text.lstrip()  # XML allows nothing before its declaration, but templates leave blank lines
    skipped = text.count("\n", 0, len(text) - len(body))
    parser = expat.ParserCreate("utf-8")
    open_elements = [_Element("", 0, [], [])]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag.rpartition(":")[2].lower(), skipped + parser.CurrentLineNumber, [], [])
        if len(open_elements) > MAX_DEPTH:
            raise _XMLError(element.line, f"nested too deeply: the limit is {MAX_DEPTH} levels")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *details: Any) -> NoReturn:
        raise _XMLError(
            skipped + parser.CurrentLineNumber, f"XML entities are not expanded, found {shown(name)}"
        )

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.CharacterDataHandler = lambda piece: open_elements[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(body.encode("utf-8", "surrogatepass"), True)
    except expat.ExpatError as error:
        raise _XMLError(skipped + error.lineno, f"not valid XML ({expat.ErrorString(error.code)})") from None
    return open_elements[0].children[0]


def _objects_in(parent: _Element) -> Iterator[_Element]:
    """Also those that a tool has wrapped, say in <objects>."""
    for child in parent.children:
        if child.tag == "object":
            yield child
        elif child.tag == "bndbox":
            raise _XMLError(child.line, f"<bndbox> belongs in an <object>, found it in <{parent.tag}>")
        elif child.children and child.tag != "part":
            yield from _objects_in(child)


def _object(element: _Element) -> AnnotatedObject:
    tags = [child.tag for child in element.children]
    if "object" in tags:
        raise _XMLError(element.line, "<object> holds another; move it out, or make it a <part>")
    name, box = _child(element, "name"), _child(element, "bndbox")
    if not name.text:
        raise _XMLError(name.line, "<name> is empty")
    corners = [_number(_child(box, tag)) for tag in ("xmin", "ymin", "xmax", "ymax")]
    difficult = "difficult" in tags and _flag(_child(element, "difficult"))
    return AnnotatedObject(name.text, corners, difficult, name.line)


def _child(parent: _Element, tag: str) -> _Element:
    children = [child for child in parent.children if child.tag == tag]
    if len(children) != 1:
        raise _XMLError(parent.line, f"<{parent.tag}> must have one <{tag}>, found {len(children)}")
    return children[0]


def _flag(element: _Element) -> bool:
    value = flag(element.text)
    return (_number(element, "0 or 1") if isinstance(value, str) else value) > 0


def _number(element: _Element, expected: str = "a finite number, such as 48 or 48.5") -> float:
    try:
        value = float(element.text)
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_COORDINATE:
        raise _XMLError(element.line, f"<{element.tag}> must be {expected}, got {shown(element.text)}")
    return value
