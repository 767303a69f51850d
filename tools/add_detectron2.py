"""Add Detectron2 to this Python's packages, from a conda prefix that holds it: part of `make env`.

Detectron2 has no build for a current Python or torch. Its Python code works with both, but for its
compiled operators and for `torch.jit.script`, which torch has dropped. eagle_d2 needs neither.
"""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

_NO_OPERATORS = '''"""Stands where Detectron2's compiled operators would."""


def get_compiler_version():
    return "none: the compiled operators are left out"


get_cuda_version = get_compiler_version


def has_cuda():
    return False


def __getattr__(name):
    raise AttributeError(f"{name} is a compiled operator, and this Detectron2 has none.")
'''
# These script functions as they are imported. The plain functions give the same values.
_SCRIPTING = re.compile(r"@torch\.jit\.script\n|torch\.jit\.script\b")
_SCRIPTING_MODULES = ("detectron2/modeling/box_regression.py", "fvcore/nn/focal_loss.py")


def add_detectron2(prefix: Path, packages: Path) -> None:
    [built] = {path.resolve() for path in prefix.glob("lib/python3*/site-packages/detectron2")}
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(built, packages / "detectron2", ignore=compiled, dirs_exist_ok=True)
    [record] = built.parent.glob("detectron2-*.dist-info")
    metadata = shutil.copytree(record, packages / record.name, dirs_exist_ok=True) / "METADATA"
    # pip would complain that the libraries are not those of 2021.
    metadata.write_text(re.sub(r"Requires-Dist: .*\n", "", metadata.read_text()))
    (packages / "detectron2/_C.py").write_text(_NO_OPERATORS)
    for name in _SCRIPTING_MODULES:
        module = packages / name
        module.write_text(_SCRIPTING.sub("", module.read_text()))


if __name__ == "__main__":
    add_detectron2(Path(sys.argv[1]), Path(sysconfig.get_path("purelib")))
