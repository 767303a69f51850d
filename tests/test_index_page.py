"""An output folder's `index.html`, in a browser."""

import re
import shutil

import numpy as np
import pytest

from eagle_d2.classes import class_palette
from eagle_d2.runtime.outputs import Legend
from eagle_d2.runtime.record import Entry
from eagle_d2.runtime.summary import write_summary
from eagle_d2.runtime.timeline import timeline

from .helpers import COLOURS, IMAGE, browsed, save, write_map, write_video
from .test_objects import scene

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

MARKUP = "<img src=x onerror=document.title=1> 50% #é?"
PROBE = """<script>onload = async () => {{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const set = (input, value) => {{ input.value = value; input.dispatchEvent(new Event("input")); }};
  const seen = [];
  {}
  document.title = seen.join("|");
}}</script>"""


def probed(directory, script):
    page = browsed(directory / "index.html", PROBE.format(script))
    return re.search("<title>(.*)</title>", page)[1].split("|")


def test_the_page_shows_legend_pictures_and_areas_and_names_stay_text(predict, tmp_path):
    save(tmp_path / f"in/{MARKUP}.png", IMAGE)
    (tmp_path / f"in/broken {MARKUP}.png").touch()
    write_map(tmp_path / "in/map.tif", IMAGE, pixel=0.2)
    write_video(tmp_path / "in/v.mp4", [IMAGE] * 2)
    assert predict(tmp_path / "in") == 1
    moved = (tmp_path / "out").rename(tmp_path / "elsewhere")
    script = """
      set(all("#order")[0], "files");
      for (const image of all("img")) {
        image.loading = "eager";  // the browser's virtual clock waits for a load, not for `decode`
        if (!image.complete) await new Promise((loaded) => { image.onload = loaded; });
      }
      seen.push(all("img").map((image) => image.naturalWidth));
      seen.push(all("#legend li").map((item) => item.textContent));
      const opacities = () => all("img + img").map((mask) => getComputedStyle(mask).opacity);
      set(all("article input")[1], 100); seen.push(opacities());
      set(all("#opacity")[0], 0); seen.push(opacities());
      const cells = all("article:nth-child(2) td:last-child");
      seen.push(Math.round(cells.reduce((sum, cell) => sum + Number(cell.textContent), 0)));
      seen.push(all("h2, #problems p").filter((text) => text.textContent.includes("<img")).length);
      seen.push(all(".links a").map((link) => link.getAttribute("href")).slice(1));
    """
    assert probed(moved, script) == [
        "64,64,64,64,64,64",
        "road,tree,other",
        "0.45,1,0.45",
        "0,0,0",
        str(round(48 * 64 * 0.04)),
        "2",
        "ids/map.tif,overlay/map.jpg,v.mp4",
    ]


def test_five_thousand_photos_are_paged_and_can_be_searched(tmp_path):
    names = ("road", "</script><b>tree")
    entries = [
        Entry(f"/{n}.jpg", f"photo {n}.jpg", str(n), made="made", pixels=[[0, n, 1]])
        for n in range(5000)
    ]
    write_summary(tmp_path, entries, Legend(names, class_palette(names)), "a model")
    assert (tmp_path / "index.html").stat().st_size < 2e6
    script = """
      const headings = () => all("h2").map((heading) => heading.textContent);
      seen.push(headings().length, all("b").length);
      all("#next")[0].click(); seen.push(headings()[0], all("#position")[0].textContent);
      set(all("#search")[0], "O 4999"); seen.push(headings(), all("#next")[0].disabled);
    """
    expected = ["24", "0", "photo 24.jpg", "25 to 48 of 5000", "photo 4999.jpg", "true"]
    assert probed(tmp_path, script) == expected


def test_the_least_trusted_come_first_and_the_doubtful_are_marked(tmp_path):
    scores = {"old": None, "sure": 93, "night": 84.9, "fair": 85, "thermal": 21.5}
    entries = [
        Entry(f"/{name}", name, name, made="made", pixels=[[0, 1, 1]], trust=score)
        for name, score in scores.items()
    ]
    names = ("road", "tree")
    write_summary(tmp_path, entries, Legend(names, class_palette(names)), "a model")
    script = """
      const texts = (selector) => all(selector).map((one) => one.textContent);
      seen.push(texts("h2"), texts(".trust"), all(".doubtful").length, texts("#doubt"));
      set(all("#order")[0], "files"); seen.push(texts("h2"));
    """
    order, lines, marked, doubt, given_order = probed(tmp_path, script)
    assert order == "thermal,night,fair,sure,old" and given_order == ",".join(scores)
    assert lines.split(",")[1:] == [
        "Trust 84.9 of 100: doubtful",
        "Trust 85.0 of 100",
        "Trust 93.0 of 100",
        "No trust score",
    ]
    assert marked == "2" and "2 file(s) may be wrong" in doubt


def test_a_video_plays_beside_plots_that_follow_it_and_move_it(predict, tmp_path):
    """A tree stands for the first second, and is then cut away from."""
    frames = [scene([(8, 8, 16, 12)])] * 10 + [COLOURS[np.full((48, 64), 2)]] * 10
    write_video(tmp_path / "v.mp4", frames, rate=10)
    assert predict(tmp_path / "v.mp4", "--objects", "tree", "--start", "0.2") == 0
    script = """
      const [video] = all("video"), [svg] = all(".plot svg");
      const text = (one) => one.innerText.replace(/\\s+/g, " ");
      const read = () => seen.push(all(".plot h3, .values").map(text));
      seen.push(video.getAttribute("src"), all(".counts td").map((cell) => cell.textContent));
      read();
      const {left, width} = svg.getBoundingClientRect();
      svg.dispatchEvent(new PointerEvent("pointerdown", {clientX: left + width}));
      seen.push(video.currentTime.toFixed(1)); read();
      video.currentTime = 0.5; video.dispatchEvent(new Event("timeupdate"));
      seen.push(all(".plot h3")[0].textContent);
    """
    source, totals, first, time, last, heading = probed(tmp_path / "out", script)
    assert (source, totals, time, heading) == ("v.mp4", "tree,1", "1.7", "Areas at 0.7 s")
    assert re.fullmatch(
        r"Areas at 0.2 s,road 9\d.*% other 0%,Objects in view at 0.2 s,tree 1", first
    )
    assert last == "Areas at 1.9 s,road 0% tree 0% other 100%,Objects in view at 1.9 s,tree 0"


def test_an_hour_of_video_is_plotted_as_the_means_of_runs_of_frames():
    frames = range(108_000)
    pixels, seconds = (
        [[n, 1 + 2 * (n % 2), 3 - 2 * (n % 2)] for n in frames],
        [n / 30 for n in frames],
    )
    plot = timeline(Entry("/v", "v", "v", pixels=pixels, seconds=seconds), {1: {7: 90, 181: 18}})
    assert plot["times"] == list(range(0, 3600, 6)) and plot["shares"][1] == [1, [50] * 600]
    assert plot["counts"] == [[1, [0.5, 0.1, *[0] * 598]]]
