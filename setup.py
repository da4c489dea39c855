"""Compiles the kernels. Everything else about the package is in pyproject.toml.

CNFMCE_CHECKED=1 turns on Cython's bounds checks.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

if sys.platform == "win32":
    sys.exit("cnfmce runs on Linux and macOS. On Windows, install it inside WSL: `wsl --install`")

checked = os.environ.get("CNFMCE_CHECKED") == "1"
kernels = Extension(
    "cnfmce._kernels",
    ["cython_ext/kernels.pyx"],
    depends=sorted(str(part) for part in Path("cython_ext").rglob("*.*")),
    include_dirs=["cython_ext"],
    extra_compile_args=["-O1" if checked else "-O3", "-g0", "-fno-tree-slp-vectorize"],
)
setup(
    ext_modules=cythonize(
        [kernels],
        build_dir="build/checked-c" if checked else "build/c",
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "show_performance_hints": False,
        },
    )
)
