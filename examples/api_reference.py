"""Write docs/api.md: every exported name and public member, with its docstring as griffe parses it."""

from __future__ import annotations

import inspect
import re
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Iterator

import griffe

import gpu_map
import gpu_map.gluoncv

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
SECTIONS = {
    "Metrics": "These need MXNet.",
    "GluonCV's metrics": "These take the arguments of GluonCV's classes.",
    "Results": "These need NumPy only.",
    "Answers": "Results and histories return these. They are not made by hand.",
    "Extending": "[CONTRIBUTING.md](../CONTRIBUTING.md) shows how these are used.",
    "Errors and warnings": "Pass a warning's class to `warnings.simplefilter`.",
}
Kind = griffe.DocstringSectionKind


def page() -> str:
    parts = ["# API reference", "This page is made from the docstrings, by `make docs`."]
    described: dict[int, str] = {}  # by a member's id, the class under which it stands in full
    for title, introduction in SECTIONS.items():
        parts += [f"## {title}", introduction]
        for name, thing in exported().items():
            if _section_of(name, thing) == title:
                is_called = (
                    title != "Answers" and title != "Errors and warnings" and thing is not gpu_map.Result
                )
                parts += _entry(name, thing, is_called, described)
    return "\n\n".join(parts) + "\n"


def exported() -> dict[str, Any]:
    """By full name. Base classes come before the classes that derive from them."""
    things = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (gpu_map, gpu_map.gluoncv)
        for name in module.__all__
    }
    return dict(sorted(things.items(), key=lambda item: len(getattr(item[1], "__mro__", ()))))


def members(thing: Any) -> dict[str, Any]:
    """A class's public methods, properties and fields, but for those that it has from other libraries."""
    found: dict[str, Any] = {}
    for owner in reversed(getattr(thing, "__mro__", ())):
        if owner.__module__.startswith("gpu_map"):
            found.update(dict.fromkeys(vars(owner).get("__annotations__", ())))
            found.update(vars(owner))
    return {name: member for name, member in found.items() if not name.startswith("_")}


def _section_of(name: str, thing: Any) -> str:
    if name.startswith("gpu_map.gluoncv."):
        return "GluonCV's metrics"
    if name.endswith(("Metric", "EarlyStopping")):
        return "Metrics"
    if name.endswith(("Error", "Warning")):
        return "Errors and warnings"
    if ".register_" in name or inspect.isabstract(thing):
        return "Extending"
    if inspect.isfunction(thing) or thing in (gpu_map.Result, gpu_map.History):
        return "Results"
    return "Answers"


def _entry(name: str, thing: Any, is_called: bool, described: dict[int, str]) -> Iterator[str]:
    yield f"### {name}"
    if is_called and not inspect.isabstract(thing):
        yield f"```text\n{name}{_signature(thing)}\n```"
    yield from _markdown(inspect.getdoc(thing))
    fields, shared = [], {}
    for key, member in members(thing).items():
        if not (
            inspect.isroutine(getattr(thing, key, None)) or isinstance(member, (property, cached_property))
        ):
            fields.append(f"`{key}`")
        elif id(member) in described:
            shared.setdefault(described[id(member)], []).append(f"`{key}`")
        else:
            described[id(member)] = name
            member = getattr(thing, key)
            is_property = isinstance(member, (property, cached_property))
            yield f"#### `{key}`" if is_property else f"#### `{key}{_signature(member)}`"
            yield from _markdown(inspect.getdoc(member))
    if fields:
        yield f"**Fields:** {', '.join(fields)}."
    for owner, keys in shared.items():
        yield f"**Shared with [`{owner}`](#{owner.replace('.', '').lower()}):** {', '.join(keys)}."


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return str(inspect.Signature(plain))


def _markdown(docstring: str | None) -> Iterator[str]:
    if not docstring:
        return
    markdown = re.sub(r"^::\n\n", "", docstring.replace("``", "`"), flags=re.MULTILINE)
    for section in griffe.Docstring(markdown).parse("numpy", warnings=False):
        if section.kind is Kind.text:
            yield section.value
        elif section.kind is Kind.examples:
            for kind, text in section.value:
                yield f"```pycon\n{text}\n```" if kind is Kind.examples else text
        elif section.kind is Kind.admonition:
            yield f"{section.title}: {section.value.contents}"
        else:
            yield f"{section.kind.value.capitalize()}:"
            yield "\n".join(_list_items(section.value))


def _list_items(items: list[Any]) -> Iterator[str]:
    """Parameters that share a type and a description share a line."""
    for (annotation, description), alike in groupby(items, lambda item: (item.annotation, item.description)):
        names = [f"`{item.name}`" for item in alike if getattr(item, "name", None)]
        label = ", ".join(names)
        if annotation:
            label = f"{label} ({annotation})" if names else f"`{annotation}`"
        yield f"- {label}: {' '.join(description.split())}" if description else f"- {label}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
