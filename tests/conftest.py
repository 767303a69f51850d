import os
from pathlib import Path

import open_clip
import pytest
import torch
from detectron2.modeling import META_ARCH_REGISTRY
from hypothesis import settings
from tokenizers import ByteLevelBPETokenizer

from eagle_d2.checkpoint import save_checkpoint
from eagle_d2.cli import main
from eagle_d2.modeling import Segmenter

from .helpers import TINY_SIGLIP, configure, register_tiny_clips, write_own_folders
from .teaching_tools import write_base

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EAGLE_D2_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def tiny_clips(tmp_path_factory):
    register_tiny_clips(tmp_path_factory.mktemp("clips"))


@pytest.fixture
def tiny_siglip(monkeypatch, tmp_path):
    """A few random weights and a tokenizer of bytes, in place of SigLIP 2's downloads."""
    tokenizer, create = ByteLevelBPETokenizer(), open_clip.create_model
    tokenizer.train_from_iterator(["an aerial photo of a captured from the drone view"] * 2, 300)
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def create_model(name, *others):
        return create(TINY_SIGLIP) if name == "ViT-B-16-SigLIP2" else create(name, *others)

    monkeypatch.setattr(open_clip, "create_model", create_model)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: str(tmp_path / name))
    monkeypatch.setenv("EAGLE_D2_CACHE", str(tmp_path / "cache"))  # it has the true one's name


@pytest.fixture
def tiny_advisers(monkeypatch, tiny_siglip):
    """SAM 2 too."""

    def sam(name, config):
        layout = config.vision_config.backbone_config
        layout.blocks_per_stage, layout.global_attention_blocks = [1, 1, 1, 1], []
        return transformers.Sam2Model(config)

    import transformers

    monkeypatch.setattr("eagle_d2.networks.advised.sam._SIDE", 256)
    monkeypatch.setattr("eagle_d2.networks.advised.outlining._GRID", 2)
    monkeypatch.setattr(
        transformers.Sam2Config, "from_pretrained", lambda _: transformers.Sam2Config()
    )
    monkeypatch.setattr(transformers.Sam2Model, "from_pretrained", sam)


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_curves(request, monkeypatch):
    """Drawing a report's curves takes longer than a tiny run, so only its own tests do it."""
    if request.path.stem != "test_report":
        monkeypatch.setattr("eagle_d2.evaluation.report._curves", lambda path: {})


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty DETECTRON2_DATASETS."""
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.setenv("DETECTRON2_DATASETS", str(folder))
    return folder


@pytest.fixture
def config_file(root, tmp_path):
    """A tiny EAGLE on a few made-up frames in a user's own folders."""
    return write_own_folders(root, tmp_path)


@META_ARCH_REGISTRY.register()
class BrightestChannel(Segmenter):
    """Its masks are known exactly: red is class 0, green 1 and blue 2."""

    def __init__(self, cfg):
        super().__init__(cfg)
        self.mixing = torch.nn.Conv2d(3, 3, 1, bias=False)
        torch.nn.init.dirac_(self.mixing.weight)

    def run_network(self, images, view):
        return {"logits": self.mixing(images / 32)}


@pytest.fixture
def colour_model(config_file, tmp_path):
    settings = {"MODEL.META_ARCHITECTURE": "BrightestChannel", "INPUT.MIN_SIZE_TEST": 48}
    cfg = configure(config_file, settings)
    save_checkpoint(tmp_path / "colours.pth", cfg, BrightestChannel(cfg), {})
    return tmp_path / "colours.pth"


@pytest.fixture
def predict(colour_model, tmp_path):
    """The command, by default with the colour model and into `out`. Gives its exit status."""

    def call(*arguments, output="out", model=colour_model):
        options = ["--output", tmp_path / output, "--model", model]
        return main([str(word) for word in ("predict", *arguments, *options)])

    return call


@pytest.fixture
def network_passes(monkeypatch):
    """The shape of each batch of tiles that the colour model is given."""
    shapes, run = [], BrightestChannel.run_network
    monkeypatch.setattr(
        BrightestChannel,
        "run_network",
        lambda self, images, view: shapes.append(images.shape) or run(self, images, view),
    )
    return shapes


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A model to teach."""
    return write_base(tmp_path_factory.mktemp("base") / "base.safetensors")


@pytest.fixture
def real_data():
    folder = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).absolute()

    def require(name):
        if not (folder / name).exists():
            pytest.skip(f"DETECTRON2_DATASETS lacks {name}")
        return folder / name

    return require


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)
