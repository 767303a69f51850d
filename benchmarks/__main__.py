"""Run the benchmarks on an idle machine, print a table, and write the measurements as JSON."""

import argparse
import dataclasses
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

import torch

from eagle_d2.storage import write_json

from . import ast_step, geodesic, gpu, many_files, maps, mask2former, released, step_shares, video
from .harness import DEVICE, Row

Benchmark = Callable[[], Iterable[Row]]

BENCHMARKS: dict[str, Benchmark] = {
    "training": mask2former.training,
    "inference": mask2former.inference,
    "fast": mask2former.fast_model,
    "predictor": released.predictor,
    "command": released.command,
    "video": video.real_time,
    "segformer": video.against_segformer,
    "hour": video.an_hour,
    "maps": maps.made_up_maps,
    "sparse": maps.sparse_map,
    "vocabulary": released.vocabulary,
    "ast": ast_step.ast_step,
    "files": many_files.start_up,
    "dense": geodesic.against_dense,
    "floor": geodesic.against_floor,
    "pca": geodesic.pca,
    "adaptation": step_shares.adaptation,
    "data": step_shares.data_waiting,
}
# Without those that measure the host more than the device.
FOR_GPU: dict[str, Benchmark] = {"tests": gpu.device_tests, "throughput": gpu.throughput}
FOR_GPU |= {
    name: BENCHMARKS[name] for name in ("predictor", "training", "inference", "floor", "adaptation")
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known = BENCHMARKS | FOR_GPU
    parser.add_argument("--only", nargs="+", choices=known)
    parser.add_argument("--gpu", action="store_true", help="the tests and benchmarks for a GPU")
    parser.add_argument("--output", type=Path, default=Path("output/benchmarks.json"))
    options = parser.parse_args()
    if options.gpu and DEVICE.type != "cuda":
        sys.exit(gpu.NO_GPU)
    cpu = f"{torch.get_num_threads()} CPU threads, {torch.backends.cpu.get_cpu_capability()}"
    setting = {
        "device": torch.cuda.get_device_name() if DEVICE.type == "cuda" else cpu,
        "versions": {library: version(library) for library in ("torch", "transformers")},
    }
    rows: list[Row] = []
    failed = []
    for name in options.only or (FOR_GPU if options.gpu else BENCHMARKS):
        print(f"Running {name}", flush=True)
        try:
            for row in known[name]():
                rows.append(row)
                failed += [name] * (name == "tests" and not row.met)
        except Exception:  # such as too little memory; what has been measured is still printed
            traceback.print_exc()
            failed.append(name)
        write_json(options.output, setting | {"rows": [dataclasses.asdict(row) for row in rows]})
    print(f"\n{setting}\n\n| what | ours | against | result | target |\n|---|---|---|---|---|")
    for row in rows:
        target = f"{row.target}: {'met' if row.met else 'missed'}" if row.target else ""
        print(f"| {row.name} | {row.ours} | {row.against} | {row.result} | {target} |")
    if failed:
        sys.exit(f"error: These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["EAGLE_D2_CACHE"] = cache
        main()
