"""Which toolkit `make` chooses, with stand-ins for the driver, the compilers and the installers."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/set-up.sh"
pytestmark = pytest.mark.skipif(
    not SCRIPT.exists() or any(Path(home, "bin/nvcc").exists() for home in ("/usr", "/usr/local/cuda")),
    reason="it needs a checkout, on a machine with no toolkit in a standard place",
)


def program(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


class Checkout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "scripts").mkdir()
        shutil.copy(SCRIPT, folder / "scripts")
        program(folder / "bin/cmake", "echo cmake version 4.0")
        program(folder / "bin/nvidia-smi", "exit 9")
        program(folder / ".tools/python/bin/pip", 'echo "$@" >> installed')
        program(folder / ".tools/python/bin/python", 'echo "$@" >> installed; mkdir "$2"')

    def driver(self, version: str) -> None:
        program(
            self.folder / "bin/nvidia-smi", f"echo '| NVIDIA-SMI 5   Driver Version: 5   CUDA Version: {version} |'"
        )

    def compiler(self, release: str) -> None:
        program(self.folder / "bin/nvcc", f"echo 'Cuda compilation tools, release {release}, V{release}.1'")

    def set_up(self, *arguments: str) -> tuple[str, bool]:
        """The compiler that it chose, and whether cargo will build again."""
        (self.folder / "build.rs").unlink(missing_ok=True)
        environment = {"PATH": f"{self.folder}/bin:/usr/bin:/bin"}
        subprocess.run([self.folder / "scripts/set-up.sh", *arguments], env=environment, check=True)
        compiler = (self.folder / ".tools/toolkit").read_text().splitlines()[1]
        return compiler.removeprefix(f"{self.folder}/"), (self.folder / "build.rs").exists()


def test_an_older_driver_gets_its_own_toolkit_and_nothing_newer(tmp_path: Path) -> None:
    checkout = Checkout(tmp_path)
    checkout.driver("12.4")
    checkout.compiler("13.0")
    assert checkout.set_up() == (".tools/cuda-12/bin/nvcc", True)
    assert "fetch_cuda_12" in (installed := (tmp_path / "installed").read_text()) and "13" not in installed
    checkout.driver("13.0")
    assert checkout.set_up() == (".tools/cuda-12/bin/nvcc", False)
    assert checkout.set_up("13") == ("bin/nvcc", True)


def test_another_toolkit_rebuilds_and_a_request_is_remembered(tmp_path: Path) -> None:
    checkout = Checkout(tmp_path)
    assert checkout.set_up() == (".tools/cuda/nvidia/cu13/bin/nvcc", True)
    for release in ("12.2", "13.1"):
        checkout.compiler(release)
        assert [checkout.set_up(), checkout.set_up()] == [("bin/nvcc", True), ("bin/nvcc", False)]
    assert checkout.set_up("12") == (".tools/cuda-12/bin/nvcc", True)
    assert checkout.set_up() == (".tools/cuda-12/bin/nvcc", False)
