"""The stages, log and verdicts of the benchmark and of check-gpu.sh, with stand-ins for the programs that they run."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

BENCHES = Path(__file__).parents[2] / "benches"

# Each cell leaves its name in `ran`. A file named after it makes it fail, or hang with a child that ignores signals.
TRAINING = """
for work; do :; done
echo "$work" >> ran
[ -e "$work fails" ] && exit 1
echo '{"work": "'$work'", "side": "langevin", "rate": '${RATE:-200}', "unit": "images/s", "tflops": 499}'
[ -e "$work hangs" ] || exit 0
(trap '' TERM INT HUP; exec sleep 600) &
echo $! > child
wait
"""

PYTORCH = """
import json, sys
for work in sys.argv[3:]:
    print(json.dumps({"work": work, "side": "pytorch", "rate": 101 if "64" in work else 100, "unit": "images/s"}))
"""

TEST_PROGRAM = """
[ $1 = --list ] && printf '%s: test\\n' cuda_a cuda_b_smoke cuda_hopper slow && exit
[ $1 != --ignored ] && printf 'test %s ... ignored, %s\\n' cuda_a 'needs a GPU' cuda_b_smoke 'needs a GPU' \\
    cuda_hopper 'needs a Hopper GPU' slow 'takes minutes' && exit
echo "$(basename $0) $3" >> ran
[ "$LANGEVIN_REQUIRE_CUDA" ] && [ ! -e "$3 fails" ]
"""


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "benches/peers").mkdir(parents=True)
        for script in [*BENCHES.glob("*.py"), BENCHES.parent / "scripts/hardware_tests.py"]:
            shutil.copy(script, folder / "benches")
        (folder / "benches/peers/training_torch.py").write_text(PYTORCH)
        report = '{"build": "0.2.0", "driver": "CUDA 13.0", "gpus": [{"device": "\'${CARD:-H100}\'"}]}'
        self.program("bin/langevin", f"echo '{report}'; [ ! -e 'doctor fails' ]")
        self.program("benches/training", TRAINING)

    def program(self, name: str, script: str) -> None:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def run(self, *arguments: str, script: str = "run.py", **settings: str) -> subprocess.CompletedProcess[str]:
        (self.folder / "ran").write_text("")
        command = [sys.executable, f"benches/{script}", *arguments]
        return subprocess.run(command, cwd=self.folder, env=os.environ | settings, capture_output=True, text=True)

    def ran(self) -> list[str]:
        return (self.folder / "ran").read_text().splitlines()

    def verdicts(self) -> dict[str, str]:
        table = self.run("--report").stdout.split("| target")[1]
        rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()[2:] if "|" in line]
        return {row[1]: row[4] for row in rows}


@pytest.fixture
def bundle(tmp_path: Path) -> Bundle:
    return Bundle(tmp_path)


def assert_child_ends(bundle: Bundle) -> None:
    status, deadline = Path(f"/proc/{int((bundle.folder / 'child').read_text())}/status"), time.monotonic() + 60
    while subprocess.run(["grep", "-qs", "sleeping", status]).returncode == 0:
        assert time.monotonic() < deadline, "the hung task's child is still there"
        time.sleep(0.05)


def test_verdicts_come_from_the_cells_of_several_visits(bundle: Bundle) -> None:
    assert bundle.run("training").returncode == 0 and len(bundle.ran()) == 14
    assert bundle.verdicts()["train cnn 32 / PyTorch"] == "not run"
    with (bundle.folder / "bench.jsonl").open("a") as log:
        log.write('{"work": "half a li')
    assert bundle.run("training", "pytorch-cnn").returncode == 0 and bundle.ran() == []
    verdicts = bundle.verdicts()
    assert (verdicts["train cnn 32 / PyTorch"], verdicts["train cnn 64 / PyTorch"]) == ("met", "missed")
    assert (verdicts["cnn at batch 512, TFLOP/s"], verdicts["8 packed cnn / PyTorch in turn"]) == ("missed", "missed")
    assert verdicts["train vgg19 32 / PyTorch"] == "not run"

    # The latest figure counts, not the best.
    bundle.run("training", "--again", "--only", "train cnn 32", RATE="199")
    assert bundle.verdicts()["train cnn 32 / PyTorch"] == "missed"


def test_a_new_build_keeps_the_peers_and_a_new_card_keeps_nothing(bundle: Bundle) -> None:
    bundle.run("training", "pytorch-cnn", "--only", "train cnn")
    with (bundle.folder / "bin/langevin").open("a") as binary:
        binary.write("# rebuilt\n")
    bundle.run("training", "--only", "train cnn 32")
    verdicts = bundle.verdicts()
    assert (verdicts["train cnn 32 / PyTorch"], verdicts["train cnn 128 / PyTorch"]) == ("met", "not run")
    bundle.run("training", "--only", "train cnn 32", CARD="H200")
    assert bundle.ran() == ["train cnn 32"] and bundle.verdicts()["train cnn 32 / PyTorch"] == "not run"


def test_a_hang_is_killed_with_its_children_and_costs_only_its_own_task(bundle: Bundle) -> None:
    (bundle.folder / "train cnn 32 hangs").touch()
    (bundle.folder / "train cnn 64 fails").touch()
    done = bundle.run("training", "--only", "train cnn", "--patience", "0.05")
    assert done.returncode == 1 and done.stderr.endswith("timed out: train cnn 32\nfailed: train cnn 64\n")
    assert_child_ends(bundle)
    records = [json.loads(line) for line in (bundle.folder / "bench.jsonl").read_text().split("\n") if line]
    assert [record["work"][10:] for record in records if "rate" in record] == ["32", "128", "256", "512"]

    (bundle.folder / "train cnn 32 hangs").unlink()
    bundle.run("training")
    assert bundle.ran()[0] == "train vgg19 32" and bundle.ran()[-2:] == ["train cnn 32", "train cnn 64"]


def test_the_end_of_a_visit_cuts_its_task_short_and_starts_no_other(bundle: Bundle) -> None:
    (bundle.folder / "train cnn 32 hangs").touch()
    done = bundle.run("training", "pytorch-cnn", "--minutes", "0.05")
    assert "cut short: train cnn 32\nnot run: train cnn 64" in done.stderr and "not run: pytorch" in done.stderr
    assert_child_ends(bundle)


def test_a_check_that_the_card_cannot_run_is_skipped_and_not_passed(bundle: Bundle) -> None:
    bundle.program("tests/net_cuda", TEST_PROGRAM)
    done = bundle.run("net_cuda", script="check_gpu.py", CARD="A100,sm_80)")
    assert bundle.ran() == ["net_cuda cuda_a", "net_cuda cuda_b_smoke"] and "all 2 chosen checks passed" in done.stdout
    assert "skipped for want of a Hopper GPU: net_cuda cuda_hopper" in done.stdout
    done = bundle.run("net_cuda", script="check_gpu.py", CARD="H100,sm_90)")
    assert "net_cuda cuda_hopper" in bundle.ran() and "skipped" not in done.stdout


def test_checks_take_training_first_and_pass_only_if_every_one_has(bundle: Bundle) -> None:
    for name in ("jobs", "net_cuda"):
        bundle.program(f"tests/{name}", TEST_PROGRAM)
    (bundle.folder / "cuda_a fails").touch()
    done = bundle.run("--only", "cuda_a", script="check_gpu.py")
    assert bundle.ran() == ["net_cuda cuda_a", "jobs cuda_a"] and "failed: jobs cuda_a" in done.stderr
    (bundle.folder / "cuda_a fails").unlink()
    assert bundle.run("net_cuda", "jobs", script="check_gpu.py").returncode == 0
    assert "not run: memcheck sample" in bundle.run("--report", script="check_gpu.py").stderr
    (bundle.folder / "doctor fails").touch()
    done = bundle.run("jobs", script="check_gpu.py")
    assert (done.returncode, bundle.ran()) == (1, []) and "failed: langevin doctor" in done.stderr
