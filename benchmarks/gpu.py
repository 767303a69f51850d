"""What `make gpu` adds to the other benchmarks: the tests on CUDA, and whole jobs' throughput."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from PIL import Image

from eagle_d2.media import Box

from .command import run_predict
from .harness import DEVICE, Row
from .inputs import scaled_town_frame, write_town_video
from .maps import write_town_map

NO_GPU = (
    f"error: torch {torch.__version__} finds no NVIDIA GPU, so nothing was run. If `nvidia-smi` "
    "lists one, see whether its driver suits this torch, as docs/gpu.md describes."
)
_TESTS = Path(__file__).parent.parent / "tests"


def device_tests(where: Path = _TESTS) -> Iterator[Row]:
    """Those that have a case for this device. One that is skipped has not passed."""
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.xml")
        options = ["-k", DEVICE.type, "--quiet", f"--junit-xml={report}"]
        status = subprocess.run([sys.executable, "-m", "pytest", where, *options]).returncode
        cases = ElementTree.parse(report).findall(".//testcase")
    others = [case.get("name") for case in cases if len(case)]  # each holds its failure or skip
    passed = f"{len(cases) - len(others)} of {len(cases)} pass"
    met = status == 0 and not others
    yield Row("Tests on the device", passed, "", "", "all", met, {"not passed": others})


def throughput(
    photos: int = 100,
    frames: int = 1000,
    map_side: int = 16384,
    models: tuple[str, ...] = ("fast", "best"),
) -> Iterator[Row]:
    """With start-up and all default outputs, in one process and then in one for each GPU."""
    with tempfile.TemporaryDirectory() as directory:
        folder, size = Path(directory), (map_side, map_side)
        (folder / "photos").mkdir()
        frame = scaled_town_frame(2160, 3840)
        for index in range(photos):
            Image.fromarray(np.roll(frame, 16 * index, 1)).save(folder / f"photos/{index}.jpg")
        write_town_video(folder / "video.mp4", frames)
        write_town_map(folder / "map.tif", size, Box.of(size), tiled=True, compress="jpeg")
        teams = sorted({1, max(torch.cuda.device_count(), 1)})
        for name, title, count, unit, processes in (
            ("photos", f"{photos} 4K photos", photos, "photos", teams),
            ("video.mp4", f"{frames} frames of 960x540", frames, "frames", [1]),
            ("map.tif", f"a map of {map_side}x{map_side}", map_side**2 / 1e6, "megapixels", teams),
        ):
            for model, team in itertools.product(models, processes):
                arguments = [folder / name, "--model", f"street_to_uavid/{model}"]
                arguments += ["--scale", "frame"] * (name == "photos")  # as a camera's tags say
                run = run_predict(arguments, folder / "out", processes=team)
                yield Row(
                    f"predict, {model}, {title}, {team} process(es)",
                    f"{run.seconds:.1f} s",
                    "",
                    f"{count / run.seconds:.1f} {unit} a second",
                    "",
                    True,
                    run._asdict(),
                )
