"""A card's kernels are checked in another process also when the library lives inside Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[2] / "target/release/examples/libguest.so"


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_check_runs_without_running_the_script_again(device, tmp_path):
    if not LIBRARY.exists():
        pytest.skip("`cargo build --release --example guest` builds the library")
    library = shutil.copy(LIBRARY, tmp_path / "with spaces.so")
    script = tmp_path / "script.py"
    script.write_text(f"import ctypes\nopen('ran', 'a').write('x')\nprint(ctypes.CDLL({str(library)!r}).findings())")
    environment = {**os.environ, "LANGEVIN_KERNEL_CACHE": str(tmp_path / "verdicts")}
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "5\n", done.stderr
    assert (tmp_path / "ran").read_text() == "x"
