"""Hold the engine against the references, and feed damaged files to the readers and to load."""

import argparse
import random
import sys
import time
import traceback
import warnings
from collections import Counter

from . import damage, engine, rotated, runtimes

# Each kind of trial, with its share of the time.
KINDS = {
    "engine": (engine.trial, 0.25),
    "runtimes": (runtimes.trial, 0.1),
    "coco": (damage.coco_trial, 0.1),
    "voc": (damage.voc_trial, 0.1),
    "text": (damage.text_trial, 0.1),
    "rotated": (rotated.trial, 0.05),
    "dota": (damage.dota_trial, 0.05),
    "openimages": (damage.open_images_trial, 0.05),
    "exports": (damage.exports_trial, 0.1),
    "rotated-tables": (damage.rotated_tables_trial, 0.02),
    "dicts": (damage.dicts_trial, 0.03),
    "kinds": (damage.kinds_trial, 0.15),
    "load": (damage.load_trial, 0.1),
}
MOST_FAULTS = 10


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="default: %(default)s; 0 runs one trial")
    parser.add_argument("--seed", type=int, help="that of the first trial; by default a random one")
    parser.add_argument("--only", choices=KINDS, help="one kind of trial")
    given = parser.parse_args(argv)
    first = random.randrange(10**9) if given.seed is None else abs(given.seed)
    print(f"Fuzzing for {given.seconds:g} s from seed {first}", flush=True)

    spent = dict.fromkeys([given.only] if given.only else KINDS, 0.0)
    trials, faults = Counter(), 0
    while faults < MOST_FAULTS and (len(trials) < len(spent) or sum(spent.values()) < given.seconds):
        kind = min(spent, key=lambda kind: (trials[kind] > 0, spent[kind] / KINDS[kind][1]))
        seed, started = first + trials[kind], time.monotonic()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # most of these inputs deserve one
                KINDS[kind][0](seed)
        except Exception:
            faults += 1
            print(
                f"\nFAULT. To repeat it: --only {kind} --seed {seed} --seconds 0\n{traceback.format_exc()}",
                flush=True,
            )
        trials[kind] += 1
        spent[kind] += time.monotonic() - started
    print(
        f"{faults} faults in these trials: {', '.join(f'{kind} {count:,}' for kind, count in trials.items())}"
    )
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
