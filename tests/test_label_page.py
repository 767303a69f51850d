"""`eagle-d2 label` in a browser, from the first click to a model that `predict` takes."""

import io
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from eagle_d2.cli import main

from .helpers import pixels, save
from .teaching_tools import photo, truth

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=document.title=1>"
NAMES = ("pond", "lawn", f"roof {MARKUP} $(x) '")


@contextmanager
def served(folder, base):
    words = ["label", "photos", "--output", "out", "--model", base, "--no-browser"]
    command = [sys.executable, "-m", "eagle_d2", *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.fixture
def new_page():
    errors = []

    def opened(link):
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(link)
        expect(page.locator("#status")).to_have_text("Ready.")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield opened
    assert not errors


def on_screen(page, x, y):
    """Of a pixel of a photo that is fitted to the stage."""
    stage = page.locator("#stage").bounding_box()
    scale = min(stage["width"] / 128, stage["height"] / 96)
    return (
        stage["x"] + stage["width"] / 2 + scale * (x - 64),
        stage["y"] + stage["height"] / 2 + scale * (y - 48),
    )


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=4)
    page.mouse.up()


def expect_seen(page, x, y, name):
    for attempt in range(300):
        page.mouse.move(*on_screen(page, x + attempt % 2, y))
        if page.locator("#under").inner_text() == f"The model sees {name} here.":
            return
        page.wait_for_timeout(100)
    pytest.fail(page.locator("#under").inner_text())


def test_the_whole_job(base, tmp_path, new_page):
    for seed, name in enumerate(("0", "1", f"2 {MARKUP}")):
        save(tmp_path / f"photos/{name}.png", photo(truth(seed)))
    with served(tmp_path, base) as (server, link):
        page = new_page(link)
        counts, names = page.locator(".count"), page.locator(".choose span")
        assert page.evaluate("document.body.scrollHeight") == 720
        page.get_by_role("button", name="Start").click()
        page.locator("#finish").click()
        expect(page.locator("#finishing")).to_contain_text("at least two classes")
        page.keyboard.press("Escape")

        page.locator(".choose").first.dblclick()
        page.keyboard.type("pond\n")
        for name in NAMES[1:]:
            page.locator("#new-name").fill(name)
            page.keyboard.press("Enter")
            expect(page.locator(".chosen span").first).to_have_text(name)
        page.locator("#classes [type=color]").first.fill("#00ffff")
        page.locator(".remove").nth(1).click()
        expect(names).to_have_count(8)
        for y, x in np.ndindex(3, 4):
            page.keyboard.press("178"[truth(0)[32 * y, 32 * x]])
            page.mouse.click(*on_screen(page, 32 * x + 16, 32 * y + 16))
        expect(counts).to_have_text(list("40000044"))

        x, y = on_screen(page, 16, 16)
        dot = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
        colour = page.locator("[type=color]").nth(int("067"[truth(0)[16, 16]])).input_value()
        assert f"#{pixels(io.BytesIO(dot))[0, 0, :3].tobytes().hex()}" == colour

        page.keyboard.press("d")
        expect(page.locator("#status")).to_have_text("Ready.")
        for x in (16, 48, 80):
            expect_seen(page, x, 48, NAMES[truth(1)[48, x]])
        page.keyboard.press("b")
        page.keyboard.press("1")
        y, x = np.argwhere(truth(1) == 0)[0]
        drag(page, (x + 6, y + 8), (x + 26, y + 24))
        expect(counts.first).to_have_text("5")
        page.keyboard.press("e")
        drag(page, (x + 26, y + 8), (x + 6, y + 24))
        expect(counts.first).to_have_text("4")
        for key, count in (("Control+z", "5"), ("Control+Shift+z", "4"), ("Control+z", "5")):
            page.keyboard.press(key)
            expect(counts.first).to_have_text(count)
        expect(page.locator("#verdict")).to_contain_text("Expect a mean IoU")

        page.keyboard.press("c")
        drag(page, (60, 40), (80, 50))  # moves the view, and labels nothing
        page.keyboard.press("n")
        expect(page.locator("#message")).to_contain_text("least sure")
        page.reload()
        expect(counts).to_have_text(list("50000044"))
        expect(new_page(link).locator(".count")).to_have_text(list("50000044"))
        server.kill()
        expect(page.locator("#lost")).to_be_visible()

    with served(tmp_path, base) as (server, link):
        page = new_page(link)
        expect(page.locator("#welcome")).to_be_hidden()
        page.locator("#finish").click()
        page.locator("#anyway").click()
        expect(page.locator("#finishing h2")).to_have_text("The model is written")
        expect(page.locator(".choose span")).to_have_text(list(NAMES))
        assert page.title() == "eagle-d2 label" and not page.locator("img").count()
        command = page.locator("#command").inner_text()
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0
    assert main(shlex.split(command)[1:]) == 0
    ids = pixels(tmp_path / "out/masks/ids/1.png")
    assert (ids == np.array([1, 0, 2])[truth(1)]).mean() > 0.9
