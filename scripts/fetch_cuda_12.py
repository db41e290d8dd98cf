"""Installs CUDA 12.8's compiler, NVRTC and cuBLAS from conda-forge into a folder. It needs neither root nor conda."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler

# 12.8's machine code runs on every CUDA 12 driver, and its PTX on the first that knows Blackwell. It comes with a host
# compiler and C headers of its own, because it refuses the newest of both.
PACKAGES = ["cuda-version=12.8", "cuda-nvcc-impl", "cuda-nvrtc", "libcublas", "gxx=13"]


async def fetch(prefix: Path) -> None:
    # Beside the prefix, so that files are linked rather than copied and nothing is left in the user's home.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        gateway = rattler.Gateway(cache_dir=Path(downloads, "index"))
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], PACKAGES, gateway=gateway, virtual_packages=machine)
        await rattler.install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]).resolve()))
