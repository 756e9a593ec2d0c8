"""The public surface as plain data. surface<n>.json holds that of release n."""

import inspect
import json
import tempfile
from pathlib import Path

import gpu_map

from . import samples

HOOKS = ("_average_precision", "_update", "_repr_html_", "__getitem__", "__iter__", "__len__")
RELEASES = {
    path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("surface*.json"))
}


def surface(parser):
    """Each callable's parameters, None for each other attribute, and each command's flags."""
    found = {}
    for module in (gpu_map, gpu_map.gluoncv):
        for name in module.__all__:
            thing = getattr(module, name)
            found[f"{module.__name__}.{name}"] = None if _is_not_called(thing) else _parameters(thing)
            if inspect.isclass(thing):
                found.update(_members(thing, f"{module.__name__}.{name}"))
    for name, answer in _answers().items():
        if not isinstance(answer, gpu_map.Result):
            found.update(_members(answer, name))
    (commands,) = parser._subparsers._group_actions
    for name, command in {"": parser, **commands.choices}.items():
        for action in command._actions:
            for flag in action.option_strings:
                found[f"gpu-map {name} {flag}"] = None
                found.update(
                    dict.fromkeys(f"gpu-map {name} {flag} {value}" for value in action.choices or ())
                )
    return found


def _is_not_called(thing):
    return thing is gpu_map.Result or (inspect.isclass(thing) and issubclass(thing, Exception))


def _answers():
    metric = gpu_map.MApMetric(diagnostics=True)
    result = samples.evaluated(metric)
    with tempfile.TemporaryDirectory() as folder:
        history = gpu_map.History(folder)
        history.add(result)
        best = history.best()
    return {
        **samples.answers(),
        "a VOC metric": metric,
        "a COCO metric": gpu_map.COCOMApMetric(),
        "a mask metric": gpu_map.COCOMaskMetric(),
        "a GluonCV VOC metric": gpu_map.gluoncv.VOCMApMetric(),
        "a GluonCV COCO metric": gpu_map.gluoncv.COCODetectionMetric(samples.dataset(), "", cleanup=True),
        "history": history,
        "best": best,
        "explorer": result.explore(),
    }


def _members(thing, prefix):
    kind = thing if inspect.isclass(thing) else type(thing)
    names = [name for name in dir(thing) if not name.startswith("_") or name in HOOKS]
    members = {name: inspect.getattr_static(kind, name, None) for name in names}
    return {
        f"{prefix}.{name}": _parameters(member) if _is_ours(member) else None
        for name, member in members.items()
    }


def _is_ours(member):
    return inspect.isfunction(member) and member.__module__.startswith("gpu_map")


def _parameters(function):
    stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": "keyword "}
    parameters = list(inspect.signature(function).parameters.values())
    if inspect.isclass(function) and parameters and parameters[-1].kind.name == "VAR_KEYWORD":
        parameters[-1:] = _options_of(function)
    return [
        stars.get(one.kind.name, "") + one.name + ("" if one.default is one.empty else f"={one.default!r}")
        for one in parameters
    ]


def _options_of(kind):
    """What a constructor takes through ``**options``: the keywords of the first base that names them all."""
    for base in kind.__mro__[1:]:
        parameters = inspect.signature(base).parameters.values()
        if all(one.kind.name != "VAR_KEYWORD" for one in parameters):
            return [one for one in parameters if one.kind.name == "KEYWORD_ONLY"]
    return []
