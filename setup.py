import re
from pathlib import Path

from setuptools import find_packages, setup

SOURCE = Path("theano_sysid/__init__.py").read_text(encoding="utf-8")
# Aesara 2.9.4, its last release, needs NumPy 1 and SciPy 1.12, whose wheels end at Python 3.12.
AESARA = ["aesara==2.9.4", "pyarrow<26"]  # Later releases of pyarrow need NumPy 2.

setup(
    name="theano-sysid",
    version=re.findall(r'^__version__ = "(.+)"', SOURCE, re.MULTILINE)[0],
    description="System identification with recurrent networks compiled from Aesara graphs",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["theano_sysid*"]),
        *(f"theano_sysid.{name}" for name in find_packages(include=["reproduce*"])),
    ],
    package_dir={"theano_sysid.reproduce": "reproduce"},
    package_data={"theano_sysid": ["py.typed"]},
    install_requires=[
        *(f"{each}; python_version < '3.12'" for each in AESARA),
        "pytensor>=2.34,<4; python_version >= '3.12'",
        "numpy>=1.26",
        "scipy>=1.11",
        "numba>=0.62",
        # Later releases have no wheel for an Intel Mac.
        "numba<0.63; sys_platform == 'darwin' and platform_machine == 'x86_64'",
        "h5py>=3.10",
        "matplotlib>=3.8",
        "pillow>=10",
        "pandas>=2.2",
        "openpyxl>=3.1",
        "xlrd>=2",
        "pyarrow>=15",
        "chardet>=7.8",
        "joblib>=1.4",
        "threadpoolctl>=3.2",
        "tqdm>=4.66",
    ],
    extras_require={
        # An extra cannot take PyTensor away, so it takes the last one that accepts NumPy 1.
        "aesara": [f"{each}; python_version == '3.12'" for each in [*AESARA, "pytensor<2.35"]],
        "gpu": ["numba-cuda[cu13]>=0.30"],
        "gpu-cuda12": ["numba-cuda[cu12]>=0.30"],
        "cluster": ["dask[distributed]>=2024.8"],
        "control": ["control>=0.10"],
        "dev": ["pytest", "pytest-xdist", "hypothesis", "ruff", "mypy"],
    },
    entry_points={"console_scripts": ["theano-sysid=theano_sysid.cli:main"]},
)
