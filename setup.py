"""Install the top-level folders as the one package `probworks`, through the links in src/."""

from pathlib import Path

from setuptools import find_namespace_packages, setup

if not Path("src/probworks/tasks").is_dir():  # pip drops the links of a zip archive
    raise SystemExit("src/probworks has lost its symbolic links: install from a git clone.")

setup(
    package_dir={"": "src"},
    packages=find_namespace_packages("src", exclude=["*.__pycache__", "*.egg-info"]),
    package_data={"": ["py.typed", "*.j2", "*.txt", "*.css", "*.js"]},
)
