"""The package's shape, and the examples of its manual."""

import ast
import re
import subprocess
import sys

from eagle_d2.config.loading import default_config
from eagle_d2.config.validation import unused_settings
from eagle_d2.runtime.settings import flatten

from .helpers import REPOSITORY, blocks, logged_metrics, noise, save, scores

PACKAGE = REPOSITORY / "eagle_d2"
# A part imports only from those before it.
ORDER = [
    "errors", "allocator", "storage", "distributed", "geodesic", "data", "modeling", "config",
    "checkpoint", "model_zoo", "inference", "adaptation", "evaluation", "engine", "sweep",
    "figures", "cli", "__main__",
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


def test_every_config_key_is_read_somewhere():
    source = "".join(
        path.read_text(encoding="utf-8")
        for path in PACKAGE.rglob("*.py")
        if not re.search("_keys|defaults|validation", path.name)
    )
    keys = flatten(default_config()).keys() - unused_settings().keys()
    # RGB is the only format, and the key exists for Detectron2's own tools.
    assert [key for key in keys if not re.search(rf"\.{key.rpartition('.')[2]}\b", source)] == [
        "INPUT.FORMAT"
    ]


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
