"""Run a table of configs, overrides and seeds. Give the same command again to go on with it."""

import argparse
from pathlib import Path

from eagle_d2.errors import InputError, bullet_list

from .launching import add_device_options, launch
from .options import add_settings_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="or a packaged one, such as table_4")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("output/sweeps"),
        metavar="DIR",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="TEXT",
        help="train only the rows whose label holds one of these",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check every row and write the tables, but train nothing",
    )
    add_settings_option(parser, "override a setting in every row")
    add_device_options(parser)


def execute(options: argparse.Namespace) -> int:
    launch(_sweep, options)
    return 0


def _sweep(options: argparse.Namespace) -> None:
    from eagle_d2.sweep import read_sweep, run_sweep

    overrides = [word for pair in options.settings for word in pair]
    sweep = read_sweep(options.file, options.output, overrides)
    labels = [row.label for row in sweep.rows]
    chosen = [label for label in labels if any(text in label for text in options.only or [""])]
    if not chosen:
        raise InputError(f"--only matches none of the rows:{bullet_list(labels, len(labels))}")
    problems = run_sweep(sweep, options.output, [] if options.dry_run else chosen)
    table = options.output / f"{sweep.name}.md"
    print(f"Wrote {table} and {table.with_suffix('.csv')}")
    if problems:
        raise InputError(f"These runs failed:{bullet_list(problems, len(problems))}")
