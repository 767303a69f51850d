"""Train a model, or evaluate one."""

import argparse

from .launching import add_device_options, launch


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
    add_device_options(parser)
    parser.add_argument(
        "overrides", nargs=argparse.REMAINDER, metavar="KEY VALUE", help="settings to override"
    )


def execute(options: argparse.Namespace) -> int:
    launch(_train, options)
    return 0


def _train(options: argparse.Namespace) -> None:
    from eagle_d2.config import load_config
    from eagle_d2.engine import run

    run(load_config(options.config_file, options.overrides), options.eval_only, options.resume)
