"""The public surface as plain data. surface.json holds that of the last release."""

import inspect

import numpy as np

import gpu_map

HOOKS = ("_average_precision", "_update")


def surface(parser):
    """Each callable's parameters, None for each other attribute, and each command's flags."""
    found = {}
    for module in (gpu_map, gpu_map.gluoncv):
        for name in module.__all__:
            thing = getattr(module, name)
            found[f"{module.__name__}.{name}"] = _parameters(thing) if name != "Result" else None
            if inspect.isclass(thing):
                found.update(_members(thing, f"{module.__name__}.{name}"))
    for name, answer in _answers().items():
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


def _answers():
    metric, coco = gpu_map.MApMetric(diagnostics=True), gpu_map.COCOMApMetric()
    metric.update(np.array([[0, 0, 0, 9, 9]]), np.array([[0, 1, 0, 0, 9, 9]]))
    result = metric.result()
    return {
        "a VOC metric": metric,
        "a COCO metric": coco,
        "VOC rules": result.rules,
        "COCO rules": coco.result().rules,
        "curve": result.curve(0),
        "operating point": result.operating_point(),
        "interval": result.interval(draws=2),
        "comparison": gpu_map.compare(result, result, draws=2),
        "errors": result.errors(),
        "confusion": result.confusion(0.5),
        "table": result.worst_images(0.5),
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
    return [
        stars.get(one.kind.name, "") + one.name + ("" if one.default is one.empty else f"={one.default!r}")
        for one in inspect.signature(function).parameters.values()
    ]
