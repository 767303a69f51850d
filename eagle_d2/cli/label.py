"""Click on your footage in a browser, watch the masks follow, and save the model."""

import argparse
import os
import sys
import threading
import webbrowser
from pathlib import Path

from eagle_d2.allocator import importing_quickly, reuse_freed_memory
from eagle_d2.errors import InputError, bullet_list

from .options import add_teaching_options, check_zoom


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FOOTAGE")
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="for the labels and the model; the same command goes on from what it holds",
    )
    parser.add_argument("--port", type=int, default=0, help="default: any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    add_teaching_options(parser)


def execute(options: argparse.Namespace) -> int:
    check_zoom(options)
    if not 0 <= options.port < 2**16:
        raise InputError(f"--port must be from 1 to 65535, but is {options.port}.")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Apple's GPU lacks a few operators
    with importing_quickly():
        from eagle_d2.runtime.labelling import Desk, Server
        from eagle_d2.runtime.teaching import Features
        from eagle_d2.runtime.weights import read_weights

    reuse_freed_memory()
    features = Features(read_weights(options.model), dict(options.settings), options.bands)
    with Desk(options.inputs, options.output, features, options.zoom) as desk:
        if problems := [*desk.footage.problems, *desk.store.problems]:
            print(f"Left out:{bullet_list(problems)}", file=sys.stderr)
        server = Server(desk, options.port)
        print(f"Label at {server.link}\nEvery label is saved at once. Ctrl-C stops.", flush=True)
        if not options.no_browser:  # in a thread, as some browsers return only when they end
            opening = threading.Thread(target=webbrowser.open, args=[server.one_time_link])
            opening.daemon = True
            opening.start()
        server.run()
    return 0
