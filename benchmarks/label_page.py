"""`eagle-d2 label` in Chromium on very large footage: its start, its clicks and its memory."""

import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from eagle_d2.media import Box

from .inputs import scaled_town_frame
from .maps import write_town_map

_PHOTOS, _PHOTO_SIZE, _MAP_SIZE = 2000, (3000, 4000), (32768, 32768)
_CLICKS = 24


def measure(page: Page, footage: Path, folder: Path) -> list[str]:
    """With an empty cache. The clicks come while the rest of the footage is being looked at."""
    words = ["label", str(footage), "--output", str(folder / "labels"), "--no-browser"]
    environment = os.environ | {"EAGLE_D2_CACHE": str(folder / "cache")}
    started = time.perf_counter()
    server = subprocess.Popen(
        [sys.executable, "-m", "eagle_d2", *words], stdout=subprocess.PIPE, env=environment
    )
    try:
        assert server.stdout is not None
        (link,) = re.findall(r"http\S+", server.stdout.readline().decode())
        with page.expect_response(re.compile(r"pictures/\d+/\d+/")):
            page.goto(link)
        shown = time.perf_counter() - started
        expect(page.locator("#status")).to_contain_text("Ready", timeout=300_000)
        ready = time.perf_counter() - started
        page.locator("#begin").click()
        random, seconds, answered = np.random.default_rng(0), [], set[str]()
        page.on("response", lambda response: answered.add(response.url.rpartition("/")[2]))
        for click in range(_CLICKS):
            page.wait_for_timeout(1000)
            page.keyboard.press(str(1 + click % 7))
            answered.clear()
            started = time.perf_counter()
            # Masks that were asked for before the click was saved do not count.
            with page.expect_request(
                lambda at: "draw" in answered and at.url.endswith("masks")
            ) as request:
                page.mouse.click(*random.uniform((450, 100), (1100, 600)).tolist())
            request.value.response()
            seconds.append(time.perf_counter() - started)
    finally:
        server.send_signal(signal.SIGINT)
        gigabytes = os.wait4(server.pid, 0)[2].ru_maxrss / 2**20
    clicks = f"{statistics.median(seconds):.2f} s ({max(seconds):.2f} s)"
    return [f"{shown:.1f} s", f"{ready:.0f} s", clicks, f"{gigabytes:.1f} GB"]


def write_photos(folder: Path) -> Path:
    (photos := folder / "photos").mkdir()
    Image.fromarray(scaled_town_frame(*_PHOTO_SIZE)).save(photos / "0000.jpg", quality=92)
    for number in range(1, _PHOTOS):
        (photos / f"{number:04}.jpg").hardlink_to(photos / "0000.jpg")
    return photos


def write_map(folder: Path) -> Path:
    layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
    write_town_map(folder / "map.tif", _MAP_SIZE, Box.of(_MAP_SIZE), **layout)
    return folder / "map.tif"


def main() -> None:
    print("| footage | picture | masks of the view | a click: median (worst) | server's memory |")
    print("|---|---|---|---|---|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, write in ((f"{_PHOTOS:,} photos", write_photos), ("A gigapixel map", write_map)):
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            with tempfile.TemporaryDirectory() as folder, page:
                cells = measure(page, write(Path(folder)), Path(folder))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
