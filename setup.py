"""Installs the top-level folders below `recordcache.`, so that they cannot shadow a user's own."""

from setuptools import find_packages, setup

SUBPACKAGES = ["cli", "pipelines", "runner_configs", "transforms"]

setup(
    packages=[
        *find_packages(include=["recordcache", "recordcache.*"]),
        *(f"recordcache.{name}" for name in SUBPACKAGES),
    ],
    package_dir={"recordcache": "recordcache", **{f"recordcache.{name}": name for name in SUBPACKAGES}},
    package_data={"": ["py.typed", "*.toml", "*.jinja", "*.css"]},
)
