"""The project's metadata is in pyproject.toml. This puts the configs and sweeps in the package."""

from setuptools import find_packages, setup

_DATA = {"eagle_d2.configs": "configs", "eagle_d2.sweeps": "sweeps"}

setup(packages=[*find_packages(include=["eagle_d2*"]), *_DATA], package_dir=_DATA)
