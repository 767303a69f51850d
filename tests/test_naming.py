"""NamingNet: how names claim the trained classes, its survey, and its sharp outlines."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2 import Predictor
from eagle_d2.classes import SIX_CLASSES, ClassSet, Vocabulary
from eagle_d2.classes.scores import Scores, count_confusion
from eagle_d2.cli import main
from eagle_d2.data import get_dataset
from eagle_d2.engine import run
from eagle_d2.errors import InputError
from eagle_d2.networks.clip import SigLIP
from eagle_d2.networks.naming.claims import find_claims, sole_takers
from eagle_d2.networks.naming.lexicon import things_of
from eagle_d2.networks.sharpening import enlarged_along_edges, shared_among_alike
from eagle_d2.runtime import pipeline
from eagle_d2.runtime.tiles import Tiling

from .helpers import (
    DETAIL_NET,
    IMAGE,
    NAMING_NET,
    TINY_SIGLIP,
    configure,
    final_weights,
    write_map,
)

TRAINED = (*SIX_CLASSES, "other")
KNOWN = [word for thing in things_of(TRAINED) for word in thing.words]
NEAR = {"Straße": "road", "水": "water", "weeds": "grass"}


def embed(word):
    """Unrelated words are nearly orthogonal."""
    own = torch.randn(256, generator=torch.Generator().manual_seed(zlib.crc32(word.encode())))
    return F.normalize(own, dim=0) if word not in NEAR else embed(NEAR[word]) + own / 20


def claims_of(names):
    return find_claims(Vocabulary.requested(names), TRAINED, embed)


def claimants(names, trained):
    """By name, the words that speak for it in that class."""
    found = {}
    for claim in claims_of(names):
        if claim.odds[TRAINED.index(trained)] > 0.1:
            name = Vocabulary.requested(names).names[claim.name]
            found.setdefault(name, set()).update(claim.words)
    return found


def test_trained_names_need_no_text_model():
    claims = find_claims(Vocabulary.requested("Car,road"), TRAINED, None)
    assert sole_takers(claims) == [1, 2, 0, 2, 2, 2, 2]


def test_a_synonym_or_a_translation_takes_what_the_english_word_takes():
    assert sole_takers(claims_of("Straße,roof,vegetation")) == [0, 1, 3, 2, 2, 3, 3]
    assert claims_of("Straße,水") == claims_of("road,water")


def test_a_new_name_contests_only_the_classes_that_can_hold_it():
    names = "road,grass,car,water,truck,dead tree,cow"
    assert claimants(names, "terrain").keys() == {"grass", "water", "cow"}
    assert "river" in claimants(names, "other")["water"] - claimants(names, "other")["other"]
    assert claimants(names, "car").keys() == {"car", "truck"}
    assert claimants(names, "tree")["dead tree"] == {"dead tree"}
    assert "tree" in claimants(names, "tree")["other"]
    assert "weeds" in claimants("grass,weeds", "terrain")["weeds"]


@pytest.mark.parametrize("kind, home", [("tall grass", "terrain"), ("red cars", "car")])
def test_a_kind_is_at_home_where_its_noun_is(kind, home):
    (claim,) = (claim for claim in claims_of(f"road,{kind}") if kind in claim.words)
    assert claim.odds[ClassSet().index_of(home)] == 1


@given(
    st.lists(st.sampled_from([*KNOWN, *NEAR, "cow", "red car"]), min_size=2, unique=True),
    st.booleans(),
)
def test_no_class_is_left_over_and_no_name_left_out(names, declines_other):
    claims = claims_of([*names, *["no other"] * declines_other])
    assert all(any(claim.odds[at] for claim in claims) for at in range(len(TRAINED)))
    heard = {claim.name for claim in claims if claim.words and any(claim.odds)}
    assert {at for at, name in enumerate(names) if name != "other"} <= heard


def test_cells_that_look_alike_share_their_scores():
    kinds = torch.randint(2, (1, 6, 8))
    scores = torch.randn(1, 3, 6, 8)
    shared = shared_among_alike(scores, F.one_hot(kinds).permute(0, 3, 1, 2))
    for kind in range(2):
        own = kinds[0] == kind
        wanted = scores[0][:, own].mean(1, keepdim=True).expand(-1, int(own.sum()))
        assert_close(shared[0][:, own], wanted, atol=1e-4, rtol=0)


def test_coarse_scores_get_the_edges_of_the_image():
    rows, columns = torch.meshgrid(torch.arange(48), torch.arange(64), indexing="ij")
    pond = ((rows - 21) ** 2 + (columns - 30) ** 2 < 17**2)[None, None]
    coarse = F.avg_pool2d(pond.float(), 8).round()
    image = 60 + 120 * pond.expand(1, 3, -1, -1)
    assert torch.equal(enlarged_along_edges(coarse, image, 8) > 0.5, pond)
    assert (pond != (F.interpolate(coarse, (48, 64), mode="bilinear") > 0.5)).sum() > 30


def test_siglip_gives_what_open_clip_gives(tiny_siglip):
    siglip, colour = SigLIP(TINY_SIGLIP, "random"), torch.tensor([200.0, 90, 10])
    model, image = siglip.model(), colour[None, :, None, None].expand(1, 3, 32, 32)
    model.visual.trunk.pos_embed.zero_()  # so all patches are alike, and pooling changes nothing
    expected = model.encode_image(image / 127.5 - 1, normalize=True)
    assert_close(siglip.embed_patches(image)[:, :, 1, 0], expected, atol=1e-4, rtol=0)
    assert_close(siglip.embed_texts(["A Road."]), siglip.embed_texts(["a road"]))
    with pytest.raises(InputError, match="too long"):
        siglip.embed_texts(["水" * 40])


def test_it_trains_as_detail_net_does_and_only_divides_its_classes(
    config_file, tmp_path, tiny_siglip
):
    for name, settings in (("closed", DETAIL_NET), ("open", DETAIL_NET | NAMING_NET)):
        own = {"OUTPUT_DIR": tmp_path / name, "ADAPTATION.METHODS": (), "TEST.TILE_SIZE": 32}
        run(configure(config_file, settings | own))
    assert_close(*(final_weights(tmp_path / name) for name in ("closed", "open")), atol=0, rtol=0)
    closed = Predictor(tmp_path / "closed").probabilities(IMAGE)
    assert_close(Predictor(tmp_path / "open").probabilities(IMAGE), closed)
    named = Predictor(tmp_path / "open", classes="road,tree,water").probabilities(IMAGE)
    assert named[2].min() > 0 and (named[:2] <= closed[:2] + 1e-5).all()
    assert_close(named.sum(0), closed.sum(0))


@pytest.mark.parametrize("layout", [{"tiled": True}, {"blockysize": 8}])
def test_a_survey_reaches_each_tile_of_a_map_and_runs_once(
    colour_model, tmp_path, monkeypatch, layout
):
    """The survey finds the masks, and the network only hands them on."""
    image = np.kron(
        np.eye(3)[np.random.default_rng(0).integers(3, size=(9, 12))], np.ones((32, 32, 1))
    )
    path = write_map(tmp_path / "map.tif", (20 + 200 * image).astype(np.uint8), **layout)
    monkeypatch.setattr(pipeline, "_MAP_PART", 128)
    predictor, seen = Predictor(colour_model, 1, {"TEST.TILE_SIZE": 32}), []
    network = predictor.engine
    predictor.engine = lambda tiles: tiles[:, 3:]
    predictor.tiling = replace(
        predictor.tiling, survey=lambda tiles: seen.extend(tiles) or network(tiles)
    )
    assert (predictor(path) == image.argmax(2)).all()
    starts = Tiling(96, predictor.tiling.overlap).starts
    assert [tile.shape for tile in seen] == [(3, 96, 96)] * len(starts(288)) * len(starts(384))


def test_the_released_model_takes_words_that_it_never_saw(real_data, tmp_path):
    real_data("uavid_small")
    frame = get_dataset("uavid_small_dev").frames(labelled=True)[5]
    names = ["Straße", "建筑", "машина", "forest", "césped", "people", "other", "=airliner"]
    assert (
        main(["predict", frame.image, "--output", str(tmp_path), "--classes", ",".join(names)]) == 0
    )
    assert json.loads((tmp_path / "classes.json").read_bytes()) == names
    assert "'=airliner" in (tmp_path / "areas.csv").read_text(encoding="utf-8")
    (mask,) = (np.asarray(Image.open(path)) for path in (tmp_path / "ids").iterdir())
    confusion = count_confusion(frame.read_labels(ClassSet()), mask.clip(0, 6), 7)
    iou = Scores(ClassSet(), confusion).iou()
    assert np.mean([iou[name] for name in ("road", "building", "car", "tree")]) > 55
    assert np.mean(mask == 7) < 0.01


def test_the_released_model_finds_a_muddy_river(real_data):
    with Image.open(real_data("samples/rasters") / "river_black_margin.tif") as whole:
        image = whole.convert("RGB").crop((900, 500, 1875, 1475))
    is_water = Predictor(classes="water,bare soil,grass", scale=1)(image) == 0
    assert is_water[300:700, :300].mean() > 0.95 and not is_water[:400, 650:].any()
