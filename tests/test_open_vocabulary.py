import json
from contextlib import suppress

import numpy as np
import pytest
import torch
from detectron2.modeling import build_model
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from eagle_d2 import Predictor
from eagle_d2.classes import ClassSet, Vocabulary
from eagle_d2.classes.scores import Scores
from eagle_d2.cli import main
from eagle_d2.engine import Trainer, run
from eagle_d2.errors import InputError
from eagle_d2.networks.clip import Clip, encode_image
from eagle_d2.networks.freeseg import ensemble

from .helpers import COLOURS, NAMING_NET, blocks, configure, final_weights, noise, save

NETWORKS = ["EAGLE", "FreeSeg", "DenseCLIP", "OpenDetailNet", "NamingNet"]
IMAGE = (COLOURS[blocks(7, 3)] + noise(0) // 8).astype(np.uint8)
UNSEEN = {"DATASETS.CLASSES": ("road", "tree", "sky"), "DATASETS.UNSEEN": ("tree", "sky")}


def tiny(network):
    settings = {"MODEL.META_ARCHITECTURE": network, "MODEL.PROMPTS.CLIP_MODEL": "tiny-vit"}
    if network == "NamingNet":
        settings = NAMING_NET
    if network == "ZeroShotCLIP":
        return settings | {"DATASETS.TRAIN": (), "ADAPTATION.METHODS": ()}
    return settings | {"MODEL.DENSE_CLIP.HIDDEN_DIM": 16, "MODEL.DETAIL_NET.HIDDEN_DIM": 16}


@pytest.mark.parametrize("name", ["tiny-vit", "tiny-resnet"])
def test_clip_gives_what_open_clip_gives(name):
    import open_clip

    clip, texts = Clip(name, "random"), ["a road.", "a rather long prompt about a swimming pool."]
    model, images = clip.model(), torch.randint(256, (2, 3, 64, 64)).byte()
    assert_close(clip.embed_texts(texts), model.encode_text(open_clip.tokenize(texts), True))
    mean, deviation = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])[
        ..., None, None
    ]
    expected = model.encode_image((images / 255 - mean) / deviation)
    assert_close(encode_image(model.visual, images).whole, expected, atol=1e-4, rtol=0)

    mask = torch.zeros(64, 64).bool()
    mask[10:30, 20:25] = mask[40, 50] = True
    region = torch.where(mask, images[0] / 255, mean)[None, :, 10:41, 20:51]
    expected = model.encode_image(
        (F.interpolate(region, (64, 64), mode="bilinear") - mean) / deviation, True
    )
    assert_close(clip.embed_regions(images[:1], [mask]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("network", ["FreeSeg", "DenseCLIP"])
def test_learned_vectors_stand_where_words_would(config_file, network):
    import open_clip

    sizes = {
        "MODEL.FREESEG.CLASS_VECTORS": 2,
        "MODEL.FREESEG.TASK_VECTORS": 1,
        "MODEL.DENSE_CLIP.CONTEXT_VECTORS": 2,
    }
    prompts = build_model(configure(config_file, tiny(network) | sizes)).prompts
    model, before = prompts.clip.model(), prompts.class_embeddings("CCTV")
    tokens = open_clip.tokenize("a small tree captured from the CCTV view.")[0]
    prompts.class_vectors.weight.data = model.token_embedding(tokens[1:3])
    if network == "FreeSeg":
        task = open_clip.tokenize("semantic segmentation. now")[0]
        task = task[1 : task.argmax()]
        prompts.task_vectors.weight.data = model.token_embedding(task[-1:])
        tokens = torch.cat([task, tokens])[:77]
    assert_close(prompts.class_embeddings("CCTV")[1], model.encode_text(tokens[None], True)[0])
    assert not torch.allclose(before, prompts.class_embeddings("CCTV"))


def test_words_are_cached_by_name_view_and_model(config_file, tmp_path, monkeypatch):
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path / "cache"))
    encoded, encode = [], Clip.encode_tokens
    monkeypatch.setattr(Clip, "encode_tokens", lambda *parts: encoded.append(1) or encode(*parts))

    def new_words(names, view, model="tiny-vit"):
        prompts = build_model(configure(config_file, {"MODEL.PROMPTS.CLIP_MODEL": model})).prompts
        encoded.clear()
        prompts.class_embeddings(view, Vocabulary.parse(names))
        return len(encoded)

    assert new_words("pool,boat", "drone") == new_words("pool,boat", "satellite") == 2
    assert new_words("boat,pier,pool", "drone") == 1
    assert new_words("pool,boat", "drone", "tiny-resnet") == 2


def test_freeseg_learns_its_prompts_first_and_then_keeps_them(config_file):
    settings = {"SOLVER.MAX_ITER": 4, "MODEL.FREESEG.PROMPT_STAGE": 0.5, "DATASETS.TEST": ()}
    trainer = Trainer(configure(config_file, tiny("FreeSeg") | settings))
    changed, run_step = [], trainer.run_step

    def watch():
        before = {name: part.clone() for name, part in trainer.model.named_parameters()}
        run_step()
        after = dict(trainer.model.named_parameters())
        changed.append(
            {
                name.startswith("prompts.")
                for name in after
                if not torch.equal(before[name], after[name])
            }
        )

    trainer.run_step = watch
    trainer.train()
    assert changed == [{True}, {True}, {False}, {False}]
    assert [step for _, step in trainer.storage.history("loss_geo_prompt").values()] == [2, 3]


def test_freesegs_ensemble_and_test_time_tuning(config_file):
    scores = ensemble(
        torch.tensor([[0.5, 0.5]]), torch.tensor([[0.1, 0.1]]), torch.tensor([True, False]), 0.8
    )
    assert scores[0].tolist() == pytest.approx([0.5**0.8 * 0.1**0.2, 0.5**0.2 * 0.1**0.8])
    tuning = {"MODEL.FREESEG.TUNING_ENTROPY": 1.0, "MODEL.FREESEG.TUNING_LEARNING_RATE": 1e-4}
    model = build_model(configure(config_file, tiny("FreeSeg") | UNSEEN | tuning)).eval()
    seen, queries = torch.tensor([True, False, False, True]), F.normalize(torch.randn(6, 32))
    with torch.inference_mode():
        plain, tuned = (
            model.prompts.class_embeddings("drone", model.vocabulary),
            model.tuned_text(queries, seen, "drone"),
        )
        assert_close(model.prompts.class_embeddings("drone", model.vocabulary), plain)
    before, after = (
        torch.distributions.Categorical(logits=100 * queries @ text[~seen].T).entropy().mean()
        for text in (plain, tuned)
    )
    assert after < before and torch.equal(tuned[seen], plain[seen])


@torch.no_grad()
def test_denseclip_gives_unseen_classes_their_share_of_the_score_map(config_file):
    model = build_model(configure(config_file, tiny("DenseCLIP") | UNSEEN)).eval()
    model.context.gain.zero_()
    images = torch.randint(256, (1, 3, 64, 64))
    text, dense = (
        model.prompts.class_embeddings("drone", model.vocabulary),
        model.backbone.encode(images).dense,
    )
    cosines = F.cosine_similarity(dense[:, None], text[..., None, None], 2)
    by_map = F.interpolate(cosines / 0.07, (16, 16), mode="bilinear").softmax(1)
    named = model.name_pixels(images, "drone")
    assert_close(named[:, 1:3], by_map[:, 1:3])
    assert_close(named[:, [0, 3]] / named[:, [0, 3]].sum(1), model.probabilities(images, "drone"))


@pytest.mark.parametrize("network", NETWORKS[:-1])  # ClipNaming needs a CLIP
@pytest.mark.parametrize("names_known", [False, True])
def test_withheld_labels_reach_no_loss(config_file, root, tmp_path, network, names_known):
    """Whether those pixels say tree, sky or nothing, training ends with the same weights."""
    settings = (
        tiny(network)
        | UNSEEN
        | {
            "DATASETS.UNSEEN_NAMES_KNOWN": names_known,
            "ADAPTATION.METHODS": ("CrossView", "MIC", *["ClipNaming"] * names_known),
            "INPUT.PASTE.CLASS": "tree",
            "SOLVER.MAX_ITER": 3,
        }
    )

    def trained(name, relabelling):
        for index in range(5):
            save(root / f"street/labels/{index}.png", np.array(relabelling)[blocks(index, 3)])
        scores = run(configure(config_file, settings | {"OUTPUT_DIR": tmp_path / name}))["sem_seg"]
        assert {"mIoU_seen", "mIoU_unseen", "mIoU_harmonic"} <= scores.keys()
        return final_weights(tmp_path / name)

    labelled, blank = trained("labelled", [0, 1, 2]), trained("blank", [0, 255, 255])
    assert_close(labelled, blank, atol=0, rtol=0)
    trained_names = Predictor(tmp_path / "blank").network.classes.names
    assert ("tree" in trained_names) == names_known


def test_seen_unseen_and_harmonic_means():
    confusion = np.array([[8, 0, 0, 2], [0, 4, 0, 6], [0, 0, 2, 8], [0, 0, 0, 9]])
    scores = Scores(ClassSet(("a", "b", "c")), confusion, ("c",)).scalars()
    assert [scores[f"mIoU_{kind}"] for kind in ("seen", "unseen", "harmonic")] == pytest.approx(
        [60, 20, 30]
    )


@pytest.mark.parametrize("network", [*NETWORKS, "ZeroShotCLIP"])
def test_the_order_of_the_names_changes_no_mask(config_file, tmp_path, tiny_siglip, network):
    run(configure(config_file, tiny(network)))
    named = []
    for classes in ("street|lane,boat,swimming pool,other", "other,swimming pool,street|lane,boat"):
        predictor = Predictor(tmp_path / "run", classes=classes)
        named.append(np.array(predictor.classes)[predictor(IMAGE)])
        probabilities = torch.from_numpy(predictor.probabilities(IMAGE))
        assert_close(probabilities.sum(0), torch.ones(48, 64))
        assert len(probabilities) == 4
    assert (named[0] == named[1]).all()


@pytest.mark.parametrize("network", NETWORKS)
def test_an_adapted_model_stays_open(config_file, root, tmp_path, tiny_siglip, network):
    run(configure(config_file, tiny(network) | UNSEEN))
    (root / "street").rename(root / "elsewhere")
    adapted = tmp_path / "adapted.safetensors"
    arguments = ["--target", root / "air", "--model", tmp_path / "run", "--output", adapted]
    assert main(["adapt", *map(str, arguments), "--set", "SOLVER.MAX_ITER", "3"]) == 0
    assert Predictor(adapted, classes="boat,tree,other")(IMAGE).shape == IMAGE.shape[:2]


def test_a_closed_model_takes_only_its_own_names(colour_model, tmp_path, capsys):
    assert (Predictor(colour_model, classes="other,tree")(IMAGE) == (blocks(7, 3) == 1)).all()
    command = [
        "predict",
        str(save(tmp_path / "a.png", IMAGE)),
        "--output",
        str(tmp_path / "out"),
        "--model",
        str(colour_model),
    ]
    for classes, message in (
        ("road,pool", "cannot find pool"),
        ("road,tree,no other", "needs `other`"),
    ):
        assert main([*command, "--classes", classes]) == 1
        assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "content",
    [
        "road|street,café,other",
        "\ufeffroad | street\r\n\r\n# a comment\r\ncafé \r\nOther",
        '"road|street",\n"cafe\u0301",\nother,\n',
        "sep=,\nroad|street\ncafé\nother\n",
        "```csv\nroad|street,café,other\n```\n",
        "road|street\rcafé\u00a0\rother\t\r",
        "Class\nroad|street\ncafé\nother",
        "My classes\n\nclass_name\nroad|street\ncafé\nother",
        "id,class,colour\n0,road|street,#804080\n2,other,#000000\n1,café,#ff0000\n",
        "Legend;;\nName;ID;Note\nroad|street;0;wide, paved\ncafé;1;\nother;2;\n;;\n",
        "colour,name,id\n#804080,road|street,0.0\n#ff0000,café,1.0\n#000000,other,2.0",
        "classes:\n  - road|street\n  - café\n  - other\n",
        "0: road|street\n1: café\n2: other",
        '[\n\t["road", "street"],\n\t"caf\\u00e9",\n\t"other"\n]',
        "['road|street', 'café', 'other']",
        '{"1": "café", "0": "road|street", "2": "other"}',
        '{"other": 2, "road|street": 0, "café": 1}',
        '{"classes": [{"name": "road|street"}, {"name": "café"}, {"name": "other"}]}',
    ],
)
def test_class_files_as_people_save_them(tmp_path, content):
    (tmp_path / "classes.txt").write_bytes(content.encode())
    expected = (("road", "street"), ("café",), ("other",))
    assert Vocabulary.parse(str(tmp_path / "classes.txt")).words == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"road", "2 to 254 classes"),
        (",".join(map(str, range(255))).encode(), "there are 255"),
        (b"road,Road", "'road' is given for two"),
        (b"road,|", "no name"),
        (b"road, street\ntree", "line 1: road, street could be classes or synonyms"),
        (b"road;tree", "semicolon"),
        (b'"road\ntree', "line 1"),
        (b"id,name\n1,road\n2,tree", "its ids are 1, 2, but a mask's ids count from 0"),
        (b"road\nlabel\ntree", "line 2: 'label' could be a class or a heading"),
        (b"colour,class,id", "there are 0"),
        (b'[{"name": null}]', "needs a 'name' that is text"),
        (b'["road", "tree"', "not valid JSON"),
        (b'{"road": [1, 2]}', "must hold a list of names"),
        ("café\nroad".encode("cp1252"), "not UTF-8"),
        ("tree\nroad".encode("utf-16"), "not UTF-8"),
        ("tree\nroad".encode("utf-16-le"), "control code"),
        (None, "No such file"),
    ],
)
def test_bad_class_files_are_named(tmp_path, content, message):
    if content:
        (tmp_path / "classes.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"classes\.txt.*{message}"):
        Vocabulary.parse(str(tmp_path / "classes.txt"))


@given(
    st.lists(
        st.from_regex(r"[a-h]{1,5}( [a-h]{1,5})?", fullmatch=True),
        min_size=4,
        max_size=12,
        unique=True,
    ),
    st.sampled_from([",", ", ", "\n"]),
)
def test_a_list_reads_back(words, separator):
    classes = (tuple(words[:2]), *((word,) for word in words[2:]))
    assert Vocabulary.parse(separator.join(map("|".join, classes))).words == classes


@given(
    st.lists(st.from_regex(r"[a-h]{1,5}( [a-h]{1,5})?", fullmatch=True), min_size=2, unique=True),
    st.randoms(),
)
def test_tables_and_json_keep_their_ids(names, random):
    pairs = random.sample(list(enumerate(names)), len(names))
    forms = [
        json.dumps(names, indent=1),
        json.dumps({"id2label": dict(pairs)}),
        json.dumps({"categories": [{"id": index, "name": name} for index, name in pairs]}),
        *(
            "\n".join(f"{name}{mark}{index}" for index, name in [("ID", "Label"), *pairs])
            for mark in ",;\t"
        ),
    ]
    assert {Vocabulary.parse(form).names for form in forms} == {tuple(names)}


@given(st.lists(st.sampled_from([*'[]{}:,;|"-01 \n\t\0&*', "name", "id", "road"])).map("".join))
def test_no_text_gives_a_traceback(text):
    with suppress(InputError):
        assert all(map(str.strip, Vocabulary.requested(text).names))


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("swimming pool,boat", ("swimming pool", "boat", "other")),
        ("boat", ("boat", "other")),
        ("Other,boat", ("other", "boat")),
        ("pool,No Other,boat", ("pool", "boat")),
    ],
)
def test_other_is_added_unless_it_is_declined(given, names):
    assert Vocabulary.requested(given).names == names


def test_a_closed_model_takes_its_names_in_any_case(colour_model):
    predictor = Predictor(colour_model, classes="TREE,Road")
    assert predictor.classes == ("TREE", "Road", "other")
    assert (predictor(IMAGE) == np.array([1, 0, 2])[blocks(7, 3)]).all()


def test_an_open_model_reads_english_in_any_case(config_file, tmp_path):
    run(configure(config_file, tiny("DenseCLIP")))
    expected = Predictor(tmp_path / "run", classes="road,boat").probabilities(IMAGE)
    for classes in ("Road,BOAT", "道路|road,лодка|boat"):
        predictor = Predictor(tmp_path / "run", classes=classes)
        assert (predictor.probabilities(IMAGE) == expected).all()
    assert predictor.classes == ("道路", "лодка", "other")
    for name in ("道路", "дорога", "🚗"):
        with pytest.raises(InputError, match=f"reads only English, and would not find '{name}'"):
            Predictor(tmp_path / "run", classes=["café", name])
