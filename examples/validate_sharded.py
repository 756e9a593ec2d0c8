"""Validate the demo's detector in shards, one for each worker, and gather one result.

mpiexec -n 3 python -m mpi4py -m examples.validate_sharded
horovodrun -np 2 python -m examples.validate_sharded --horovod
"""

from __future__ import annotations

import argparse
import math
from typing import Any, Callable

import numpy as np

import gpu_map

from .shapes import CLASS_NAMES, validation_set
from .ssd import best_context
from .training import trained_network, validate


def join_workers(horovod: bool) -> tuple[int, int, Callable[[Any], list[Any]]]:
    """This worker's rank, the number of workers, and their allgather."""
    if horovod:
        import horovod.mxnet as hvd

        hvd.init()
        return hvd.rank(), hvd.size(), hvd.allgather_object
    from mpi4py import MPI

    return MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size, MPI.COMM_WORLD.allgather


def shard(num_images: int, rank: int, size: int) -> np.ndarray:
    """A worker's image ids. As distributed samplers do, it repeats images to make the shards equal."""
    each = math.ceil(num_images / size)
    return np.arange(rank, each * size, size) % num_images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--horovod", action="store_true", help="use Horovod in place of mpi4py")
    parser.add_argument("--check", action="store_true", help="fail unless one process gets the same APs")
    args = parser.parse_args()

    rank, size, allgather = join_workers(args.horovod)
    ctx = best_context(rank)
    if rank == 0:
        trained_network(ctx)  # trains it if need be, while the others wait
    allgather(None)
    net = trained_network(ctx)
    data = validation_set()

    metric = gpu_map.MApMetric(class_names=CLASS_NAMES)
    validate(net, data, metric, ctx, shard(len(data), rank, size))
    result = metric.gather(allgather)  # every worker calls it, and every worker gets the whole result

    if rank == 0:
        print(f"{result}\n\n{size} workers, {result.num_images} images, {result.num_repeated} repeated")
    if rank == 0 and args.check:
        alone = gpu_map.MApMetric(class_names=CLASS_NAMES)
        for other in range(size):  # the same batches, since a network's last bits may depend on them
            validate(net, data, alone, ctx, shard(len(data), other, size))
        if alone.result().ap != result.ap:
            raise SystemExit(f"One process gets {alone.result().ap}, but the workers got {result.ap}")
        print(f"One process gets the same: mAP {result.mean_ap!r}")


if __name__ == "__main__":
    main()
