"""`report.html`, as text and in a browser, and the TensorBoard pictures."""

import re
import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from eagle_d2.engine import run
from eagle_d2.evaluation.report import read_series

from .helpers import DETAIL_NET, blocks, browsed, configure, save

MARKUP = "<img src=x onerror=document.title=1>"
# Moves each slider to each stop, and notes the opacity of the prediction and the label.
PROBE = """<script>onload = () => {
  const seen = [];
  const figures = document.querySelectorAll("figure:has(input)");
  for (const value of [0, 1, 2]) for (const figure of figures) {
    const slider = figure.querySelector("input");
    slider.value = value;
    slider.dispatchEvent(new Event("input"));
    const layers = [...figure.querySelectorAll("img")];
    seen.push(layers.map(img => getComputedStyle(img).opacity).join(""));
  }
  const broken = [...document.images].filter(image => !image.naturalWidth).length;
  document.title = `${[...new Set(seen)]} broken=${broken}`;
}</script>"""


def test_frames_are_ranked_and_names_stay_text(config_file, colour_model, root, tmp_path):
    save(root / "scored/labels/2.png", (blocks(22, 3) + 1) % 3)  # all wrong
    for folder in ("images", "labels"):
        (root / "scored" / folder / "2.png").rename(root / "scored" / folder / f"{MARKUP}.png")
    settings = {"MODEL.META_ARCHITECTURE": "BrightestChannel", "MODEL.WEIGHTS": colour_model}
    scores = run(configure(config_file, settings), eval_only=True)["sem_seg"]
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert f"scored: {scores['mIoU']:.1f} strict mIoU" in page and MARKUP not in page
    best, worst = (
        re.findall(r"<b>(.+)</b> (.+)</fig", part) for part in page.split("Worst frames")
    )
    assert worst[0][0] == "0.0" and worst[0][1].startswith("&lt;img")
    assert [float(score) for score, _ in best] == pytest.approx([100] * 3, abs=3)
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="([^"]*)', page))


def test_training_writes_curves_and_pictures(config_file, tmp_path):
    run(configure(config_file, DETAIL_NET))
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert 'alt="total_loss by step"' in page and 'alt="geo/D_y by step"' in page
    (picture,) = EventAccumulator(str(tmp_path / "run")).Reload().Images("scored")
    assert picture.width > 1000


def test_curves_survive_a_kill_and_a_resume(tmp_path):
    lines = ['{"iteration": 1, "lr": 5}', '{"iteration": 2, "l', '{"iteration": 1, "lr": 6}']
    (tmp_path / "metrics.json").write_text("\n".join(lines))
    assert read_series(tmp_path / "metrics.json") == {"lr": {1: 6}}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_sliders_work_in_a_browser(config_file, tmp_path):
    run(configure(config_file, DETAIL_NET))
    assert "<title>100,110,111 broken=0</title>" in browsed(tmp_path / "run/report.html", PROBE)
