"""Draw one of the paper's figures, or test its premise."""

import argparse
from collections.abc import Callable
from typing import Any

from eagle_d2.errors import InputError

from .options import add_output_options

_FORMATS = (".png", ".svg", ".pdf")
_MOST_FRAMES = 2000
_MOST_ROWS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    figures = parser.add_subparsers(title="figures", required=True, metavar="FIGURE")

    def add(name: str, draw: Callable[..., Any], frames: int) -> argparse.ArgumentParser:
        figure = figures.add_parser(name, help=draw.__doc__, description=draw.__doc__)
        add_output_options(figure, "FILE")
        figure.add_argument(
            "--frames", type=int, default=frames, help="evenly spaced (default: %(default)s)"
        )
        figure.set_defaults(draw=draw)
        return figure

    for figure in (add("subspaces", _subspaces, 500), add("premise", _premise, 300)):
        figure.add_argument("--config-file", required=True, metavar="FILE")
    predictions, latents = add("predictions", _predictions, 4), add("latents", _latents, 200)
    for figure in (predictions, add("features", _features, 60)):
        figure.add_argument("--model", nargs="+", required=True, help="zoo names, files or runs")
        figure.add_argument("--dataset", required=True, metavar="NAME")
    predictions.add_argument("--classes", metavar="LIST_OR_FILE", help="as in `predict`")
    latents.add_argument("--model", required=True, help="one that was trained with AST")
    latents.add_argument("--dataset", nargs="+", required=True, metavar="NAME")


def execute(options: argparse.Namespace) -> int:
    from eagle_d2.figures.drawing import save_figure
    from eagle_d2.storage import refuse_to_replace

    if options.output.suffix not in _FORMATS:
        raise InputError(f"{options.output}: the name must end in {' or '.join(_FORMATS)}")
    least, most = (1, _MOST_ROWS) if options.draw is _predictions else (4, _MOST_FRAMES)
    if not least <= options.frames <= most:
        raise InputError(f"--frames must be from {least} to {most}.")
    refuse_to_replace([options.output], options.overwrite)
    save_figure(options.draw(options), options.output)
    print(f"Wrote {options.output}")
    return 0


def _subspaces(options: argparse.Namespace) -> Any:
    """Each view's mean and leading directions, and the geodesic between them (Figure 7)."""
    from eagle_d2 import figures, load_config

    return figures.subspaces(load_config(options.config_file), options.frames)


def _premise(options: argparse.Namespace) -> Any:
    """D_x against D_y, for paired and unpaired frames (Eq. 4 and 7)."""
    from eagle_d2 import figures, load_config

    figure, fits = figures.premise(load_config(options.config_file), options.frames)
    for name, fit in fits.items():
        print(
            f"{name}: {fit.pairs} pairs, correlation {fit.correlation:.2f}, alpha {fit.alpha:.2f}"
        )
    return figure


def _predictions(options: argparse.Namespace) -> Any:
    """Several models' masks side by side (Figures 4 to 6)."""
    from eagle_d2 import figures
    from eagle_d2.data import get_dataset
    from eagle_d2.spacing import evenly_spaced

    dataset = get_dataset(options.dataset)
    frames = evenly_spaced(dataset.frames(dataset.has_labels), options.frames)
    return figures.side_by_side(options.model, frames, options.classes)


def _features(options: argparse.Namespace) -> Any:
    """The features of each class, such as before and after adaptation (Figure 8)."""
    from eagle_d2 import figures

    return _with_shares(*figures.class_features(options.model, options.dataset, options.frames))


def _latents(options: argparse.Namespace) -> Any:
    """AST's latents, coloured by video, condition or data set."""
    from eagle_d2 import figures

    return _with_shares(*figures.style_codes(options.model, options.dataset, options.frames))


def _with_shares(figure: Any, shares: dict[str, float]) -> Any:
    for name, share in shares.items():
        print(f"{name}: {share:.1%} of the variance lies between the colours")
    return figure
