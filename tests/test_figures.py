import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch
from PIL import Image

from eagle_d2.cli import main
from eagle_d2.engine import run
from eagle_d2.figures.embeddings import between_share
from eagle_d2.figures.premise import fit
from eagle_d2.geodesic import GeodesicFlow

from .helpers import AST_LAYERS, DETAIL_NET, configure


@pytest.mark.parametrize("position", [0, 0.3, 1])
def test_the_geodesic_turns_each_principal_angle_evenly(position):
    source, target = torch.linalg.qr(torch.randn(2, 12, 3).double()).Q
    between = GeodesicFlow(source, target).basis_at(position)
    assert torch.allclose(between.T @ between, torch.eye(3).double())
    angles = scipy.linalg.subspace_angles(source, target)
    for end, share in ((source, position), (target, 1 - position)):
        assert scipy.linalg.subspace_angles(end, between) == pytest.approx(share * angles, abs=1e-6)


def test_the_reported_statistics():
    x, y = torch.rand(2, 50)
    slope = np.linalg.lstsq(y[:, None].numpy(), x.numpy())[0][0]
    assert fit(x, y) == pytest.approx((50, scipy.stats.pearsonr(x, y).statistic, slope), abs=1e-5)
    groups = (x > 0.5).long()
    explained = scipy.stats.pearsonr(groups.float(), y).statistic ** 2
    assert between_share(y[:, None], groups) == pytest.approx(explained, abs=1e-5)


def test_every_figure_is_drawn(config_file, tmp_path, capsys):
    model = str(tmp_path / "a $_$ run")
    run(
        configure(
            config_file,
            DETAIL_NET | AST_LAYERS | {"ADAPTATION.METHODS": ("AST",), "OUTPUT_DIR": model},
        )
    )
    for name, *options in (
        ("subspaces", "--config-file", str(config_file)),
        ("premise", "--config-file", str(config_file), "--frames", "5"),
        ("predictions", "--model", model, model, "--dataset", "scored"),
        ("features", "--model", model, "--dataset", "scored"),
        ("latents", "--model", model, "--dataset", "street", "air"),
    ):
        command = ["plot", name, *options, "--output", str(tmp_path / f"{name}.png")]
        assert (main(command), main(command)) == (0, 1)
        assert np.asarray(Image.open(tmp_path / f"{name}.png").convert("RGB")).std(2).max() > 20
    printed = capsys.readouterr()
    assert "town, paired: 5 pairs" in printed.out and "town, unpaired: 20 pairs" in printed.out
    assert printed.err.count("--overwrite") == 5
