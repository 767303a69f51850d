"""Train a model, or evaluate one."""

import argparse
import sys
from datetime import timedelta

from eagle_d2.allocator import reuse_freed_memory
from eagle_d2.errors import InputError

# The other processes wait while the first checks the data and computes the subspaces.
_TIMEOUT = timedelta(hours=6)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file", required=True, metavar="FILE", help="or a packaged one, such as demo/eagle"
    )
    parser.add_argument(
        "--eval-only",
        action="store_true",
        help="score MODEL.WEIGHTS, or else the final model in OUTPUT_DIR",
    )
    parser.add_argument(
        "--resume", action="store_true", help="continue from the newest checkpoint in OUTPUT_DIR"
    )
    parser.add_argument("--num-gpus", type=int, default=1, help="on each machine")
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument("--dist-url", default="auto", help="tcp://HOST:PORT of machine 0")
    parser.add_argument(
        "overrides", nargs=argparse.REMAINDER, metavar="KEY VALUE", help="settings to override"
    )


def execute(options: argparse.Namespace) -> int:
    import torch
    from detectron2.engine import launch

    several = options.num_gpus * options.num_machines > 1
    if several and options.num_gpus > torch.cuda.device_count():
        raise InputError(
            f"Training on several devices needs {options.num_gpus} GPUs on this machine, "
            f"which has {torch.cuda.device_count()}."
        )
    if options.num_machines > 1 and options.dist_url == "auto":
        raise InputError("Several machines need --dist-url tcp://HOST:PORT of machine 0.")
    launch(
        _run_worker if several else _run,
        options.num_gpus,
        options.num_machines,
        options.machine_rank,
        options.dist_url,
        args=(options,),
        timeout=_TIMEOUT,
    )
    return 0


def _run(options: argparse.Namespace) -> None:
    from eagle_d2.config import load_config
    from eagle_d2.engine import run

    reuse_freed_memory()
    run(load_config(options.config_file, options.overrides), options.eval_only, options.resume)


def _run_worker(options: argparse.Namespace) -> None:
    try:
        _run(options)
    except InputError as error:
        sys.exit(f"error: {error}")
