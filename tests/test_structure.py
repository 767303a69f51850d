"""The package's shape, and the examples of its manual."""

import ast
import re
import subprocess
import sys
from collections import defaultdict

from eagle_d2.config.defaults import STOCK_BACKBONE_KEYS
from eagle_d2.config.loading import default_config
from eagle_d2.config.validation import unused_settings
from eagle_d2.networks import backbones
from eagle_d2.runtime import assembly
from eagle_d2.runtime.settings import IMPLIED, LOCAL, flatten

from .helpers import (
    IMAGE,
    REPOSITORY,
    SAMPLES,
    blocks,
    logged_metrics,
    noise,
    save,
    scores,
    write_map,
)

PACKAGE = REPOSITORY / "eagle_d2"
# A part imports only from those before it.
ORDER = [
    "errors", "allocator", "spacing", "storage", "distributed", "geodesic", "classes", "media",
    "networks", "runtime", "mends", "data", "modeling", "config", "checkpoint", "model_zoo",
    "adaptation", "evaluation", "engine", "sweep", "figures", "cli", "__main__",
]  # fmt: skip


def imported_parts(path):
    package = path.relative_to(REPOSITORY).parts[:-1]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if getattr(node, "level", 0) else ()
            for alias in node.names:
                top, *rest = ".".join(
                    filter(None, [*base, getattr(node, "module", ""), alias.name])
                ).split(".")
                if top == "eagle_d2" and rest and rest[0] in ORDER:
                    yield rest[0]


def test_imports_run_one_way():
    pairs = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), part)
        for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}
        for part in imported_parts(path)
    }
    assert ("engine", "adaptation") in pairs
    assert [pair for pair in pairs if ORDER.index(pair[0]) < ORDER.index(pair[1])] == []
    assert {part for importer, part in pairs if importer == "geodesic"} == {"geodesic"}


def test_what_prediction_needs_knows_no_detectron2_and_no_config():
    plain = [
        path
        for part in ORDER[: ORDER.index("mends")]
        for path in (*PACKAGE.glob(f"{part}.py"), *(PACKAGE / part).rglob("*.py"))
    ]
    uses = re.compile(r"^\s*(from|import) (detectron2|fvcore)|\bcfg\b", re.MULTILINE)
    assert len(plain) > 50
    assert [path.name for path in plain if uses.search(path.read_text(encoding="utf-8"))] == []


def test_a_command_that_needs_detectron2_says_how_to_get_it(config_file, tmp_path):
    script = f"""
import sys
class Missing:
    def find_spec(self, name, *_):
        if name == "detectron2":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Missing())
from eagle_d2.cli import main
print(main(["predict", "a.png", "--output", "out", "--model", r"{SAMPLES}/checkpoint_1.pth"]))
print(main(["train", "--config-file", r"{config_file}"]))
from eagle_d2 import Trainer
"""
    save(tmp_path / "a.png", noise(0))
    ended = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.stdout.split()[-2:] == ["0", "1"] and ended.stderr.count("Run `make env`") == 2


def keys_read_by(path):
    """Whole dotted keys. `options = cfg.A.B` makes `options.C` the key A.B.C."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    chains = [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
    sections = defaultdict(set)
    for node in (node for node in nodes if isinstance(node, ast.Assign)):
        for target in node.targets:
            for name, value in zip(
                *(getattr(side, "elts", [side]) for side in (target, node.value)), strict=False
            ):
                if section := re.fullmatch(r"(?:self\.)?cfg((?:\.[A-Z_]+)+)", ast.unparse(value)):
                    sections[ast.unparse(name).rpartition(".")[2]].add(section[1][1:] + ".")
    sections["cfg"] = {""}
    return {
        section + found[2]
        for chain in chains
        if (
            found := re.search(
                r"(\w+)\.([A-Z][A-Z_.]*)$", re.sub(r"(?<=[A-Z])\.[a-z].*", "", chain)
            )
        )
        for section in sections[found[1]]
    } | {
        node.slice.value
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
    }


def constructor_arguments(settings):
    kinds = [getattr(backbones, name) for name in ("TimmBackbone", "MiT")]
    return repr(
        [assembly.network_arguments(kind, settings, lambda: None) for kind in assembly._NETWORKS]
        + [assembly.backbone_arguments(kind, settings) for kind in kinds]
    )


def test_every_config_key_is_read_somewhere(monkeypatch):
    """By its whole name, or as an argument of a constructor, which takes none that it lacks."""
    for embedder in ("Clip", "SigLIP"):
        monkeypatch.setattr(assembly, embedder, lambda *arguments: arguments)
    settings = flatten(default_config()) | {"MODEL.AST.SIM_LAYER": "layer1"}
    sources = (path for path in PACKAGE.rglob("*.py") if not re.search("_keys|defaults", path.name))
    unread = settings.keys() - unused_settings().keys() - set().union(*map(keys_read_by, sources))
    plain = constructor_arguments(settings)
    unread = [key for key in unread if constructor_arguments(settings | {key: ()}) == plain]
    # Detectron2's own backbones read these.
    assert set(unread) == STOCK_BACKBONE_KEYS.keys() - {"MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD"}


def test_files_store_every_key_that_describes_a_model():
    keys = flatten(default_config()).keys() - unused_settings().keys()
    assert keys == IMPLIED.keys() | LOCAL.keys()


def test_the_examples_of_the_pages_on_predicting_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "frame.jpg", noise(0, 540, 960))
    write_map(tmp_path / "ortho.tif", IMAGE)
    names = {}
    for page in ("predicting", "maps"):
        text = (REPOSITORY / f"docs/{page}.md").read_text(encoding="utf-8")
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert (names["probabilities"].argmax(0) == names["predictor"]("frame.jpg")).all()
    assert (names["size"], names["box"], names["ids"].shape) == (
        (540, 960),
        (0, 0, 48, 64),
        (48, 64),
    )


def test_the_examples_of_the_manual_train_together(config_file, root, tmp_path):
    page = (REPOSITORY / "docs/extending.md").read_text(encoding="utf-8")
    from_python, *parts = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "mine.py").write_text("\n".join(parts))
    for index in range(2):
        save(root / f"harbour/photos/{index}.jpg", noise(index))
        save(root / f"harbour/masks/{index}_mask.png", blocks(index, 3))
    overrides = [
        *("MODEL.META_ARCHITECTURE", "LinearProbe", "ADAPTATION.METHODS", "('MinimumEntropy',)"),
        *("DATASETS.TRAIN", "('harbour_train',)"),
    ]
    command = [
        sys.executable,
        tmp_path / "mine.py",
        "train",
        "--config-file",
        config_file,
        *overrides,
    ]
    subprocess.run(command, check=True)
    assert logged_metrics(tmp_path / "run")["loss_entropy"] > 0

    script = from_python.replace("configs/demo/eagle.yaml", str(config_file))
    exec(script.replace("output/from_python", str(tmp_path / "python")), {})
    assert "mIoU" in scores(tmp_path / "python")
