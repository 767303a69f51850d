"""The `eagle-d2` command. Commands import their heavy parts when run, so that help is instant."""

import argparse
import sys
from collections.abc import Sequence

from eagle_d2 import __version__
from eagle_d2.errors import NEEDS_DETECTRON2, InputError, Stopped

from . import (
    adapt,
    check_data,
    evaluate,
    export,
    label,
    plot,
    predict,
    release,
    sweep,
    teach,
    train,
)

_COMMANDS = {
    "predict": predict,
    "adapt": adapt,
    "label": label,
    "teach": teach,
    "evaluate": evaluate,
    "train": train,
    "sweep": sweep,
    "plot": plot,
    "check-data": check_data,
    "release": release,
    "export": export,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="eagle-d2", description="Segment drone footage, having trained on street labels."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    options = parser.parse_args(arguments)
    try:
        return options.execute(options)
    except (InputError, OSError) as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if error.name != "detectron2":
            raise
        return _fail(NEEDS_DETECTRON2)
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return stop.status
    except KeyboardInterrupt:
        return 130


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return 1
