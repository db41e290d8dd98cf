"""How pip builds the package: by maturin, after the set-up that `make` does has found CMake and a CUDA compiler."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maturin
from maturin import (  # noqa: F401
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

TOOLS = Path(".tools")
# By these pip confines a build to its requirements, and they would hide pip itself from the set-up.
ISOLATION = ("PYTHONPATH", "PYTHONNOUSERSITE")

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


@contextlib.contextmanager
def toolchain() -> Iterator[None]:
    """pip deletes its copy of the source, so what is fetched goes to the user's cache, where runs find NVRTC."""
    is_borrowed = not TOOLS.exists()
    if is_borrowed:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "langevin/tools")
        cache.mkdir(parents=True, exist_ok=True)
        TOOLS.symlink_to(cache)
    try:
        for name in ISOLATION:
            os.environ.pop(name, None)
        os.environ["PATH"] = os.pathsep.join([str(TOOLS.resolve() / "python/bin"), *os.get_exec_path()])
        subprocess.run(["bash", "scripts/set-up.sh", os.environ.get("LANGEVIN_CUDA", "")], check=True)
        yield
    finally:
        if is_borrowed:
            TOOLS.unlink()


def build_wheel(*arguments: Any, **keywords: Any) -> str:
    with toolchain():
        return str(maturin.build_wheel(*arguments, **keywords))


def build_editable(*arguments: Any, **keywords: Any) -> str:
    with toolchain():
        return str(maturin.build_editable(*arguments, **keywords))
