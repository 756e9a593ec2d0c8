"""Counting the copies of batches on the device, to keep a loop from running ahead and to miss no failure."""

from __future__ import annotations

import time

import numpy as np

from ..ops.runtime import Array, Context, runtime_for
from ..ops.transfer import to_host, upload

MOST_CALLS_AHEAD = 8


class CopyCount:
    """Two counters on the device, which take turns of four calls. Each copy adds 1 to the one in use.

    Attributes
    ----------
    seconds_waited
        How long the caller has had nothing to do but wait for the device.
    """

    def __init__(self, ctx: Context) -> None:
        self._runtime = runtime_for(ctx)
        self._counters = [upload(np.zeros(1), ctx).value for _ in range(2)]
        self._calls = 0
        self._expected = 0  # copies
        self._checked = 0
        self.seconds_waited = 0.0

    def keep_pace(self) -> None:
        """Begin a call. Validation loops have no wait of their own, and would queue the whole data set.

        A turn begins by waiting for its counter's last one, so the device still has four batches to work on.
        """
        if self._calls % (MOST_CALLS_AHEAD // 2) == 0:
            self._counters.reverse()
            began = time.perf_counter()
            self._runtime.wait_until_ready(self._counters[0])
            self.seconds_waited += time.perf_counter() - began
        self._calls += 1

    def expect_one(self) -> Array:
        """The counter for the next copy."""
        self._expected += 1
        return self._counters[0]

    def check(self) -> None:
        """MXNet skips a copy whose source failed, and may have told someone else."""
        if self._checked < self._expected:
            if sum(to_host(counter)[0] for counter in self._counters) != self._expected:
                raise self._runtime.KernelError(
                    "MXNet skipped the copy of a batch, because the ops that made it failed"
                )
            self._checked = self._expected
