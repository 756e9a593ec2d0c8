"""Telling a training pass from a validation pass inside MXNet's own loops.

By default, `Module.fit` sends both to one metric, and `Estimator` validates with a copy of its training
metric. Neither tells the metric which pass begins, so only the call stack of `reset` can.
"""

from __future__ import annotations

import inspect
from typing import Any, Iterator

_MODULE, _ESTIMATOR = "mxnet.module.base_module", "mxnet.gluon.contrib.estimator.estimator"


def validation_metrics_of_fit() -> list[Any] | None:
    """The metrics that validate in the ``fit`` whose training pass is calling; None for any other caller."""
    frame = inspect.currentframe()
    while frame is not None:
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if (module, function) in ((_MODULE, "score"), (_ESTIMATOR, "evaluate")):
            return None
        if (module, function) == (_MODULE, "fit"):
            fit = frame.f_locals
            return [] if fit["eval_data"] is None else list(plain_metrics(fit["validation_metric"]))
        if (module, function) == (_ESTIMATOR, "fit"):
            fit = frame.f_locals
            validates = any(hasattr(handler, "val_data") for handler in fit["event_handlers"])
            return list(plain_metrics(fit["self"].val_metrics)) if validates else []
        is_ours_or_mxnets = str(module).partition(".")[0] in ("gpu_map", "mxnet")
        if not is_ours_or_mxnets and function != "reset":  # a callback with a pass of its own
            return None
        frame = frame.f_back
    return None


def plain_metrics(metric: Any) -> Iterator[Any]:
    """The plain metrics in a list or a `CompositeEvalMetric`."""
    children = metric if isinstance(metric, (list, tuple)) else getattr(metric, "metrics", None)
    if children is None:
        yield metric
    else:
        for child in children:
            yield from plain_metrics(child)
