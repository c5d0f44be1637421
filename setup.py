from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="theano-sysid",
    version="0.1.0",
    description="System identification with recurrent networks compiled from Aesara graphs",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    # Aesara 2.9.4 needs NumPy < 2 and SciPy <= 1.12, which have no wheels past Python 3.12.
    python_requires=">=3.11,<3.13",
    packages=[
        *find_packages(include=["theano_sysid*"]),
        *(f"theano_sysid.{name}" for name in find_packages(include=["reproduce*"])),
    ],
    package_dir={"theano_sysid.reproduce": "reproduce"},
    package_data={"theano_sysid": ["py.typed"]},
    install_requires=[
        "aesara==2.9.4",
        "numpy>=1.26,<2",
        "scipy>=1.11,<=1.12",
        "numba>=0.61",
        "h5py>=3.10",
        "matplotlib>=3.8",
        "pillow>=10",
        "pandas>=2.2",
        "openpyxl>=3.1",
        "xlrd>=2",
        "pyarrow>=15,<26",  # Later releases need NumPy 2.
        "chardet>=7.8",
        "joblib>=1.4",
        "threadpoolctl>=3.2",
        "tqdm>=4.66",
    ],
    extras_require={
        "gpu": ["numba-cuda[cu13]>=0.30"],
        "gpu-cuda12": ["numba-cuda[cu12]>=0.30"],
        "cluster": ["dask[distributed]>=2024.8"],
        "control": ["control>=0.10"],
        "dev": ["pytest", "pytest-xdist", "hypothesis", "ruff", "mypy"],
    },
    entry_points={"console_scripts": ["theano-sysid=theano_sysid.cli:main"]},
)
