"""Runs the Rust tests that need something of the machine, as far as this machine has it.

Such a test is marked `#[ignore = "needs ..."]`, so `cargo test` counts it as ignored and never as passed.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def needs_met(cards: list[str]) -> dict[str, bool]:
    """Every need that a test may name, and whether it is met, given cards such as `cuda:0 (NAME, sm_90)`."""
    first = cards[0] if cards else ""
    return {
        "a GPU": bool(cards),
        "two GPUs": len(cards) > 1,
        "a Hopper GPU": first.endswith("sm_90)"),
        "a simulated GPU": "simulator" in first,
        "a simulated GPU's defects": "simulator" in first and "LANGEVIN_TEST_DEFECTS" in os.environ,
        "a private Slurm": "LANGEVIN_TEST_SLURM" in os.environ,
        "openssl": shutil.which("openssl") is not None,
    }


def needs_of(program: Path) -> dict[str, str]:
    """The need of each of a test program's tests that has one."""
    listing = subprocess.check_output([program, "--list", "--format=terse", "--ignored"], text=True)
    ignored = [line.removesuffix(": test") for line in listing.splitlines()]
    if not ignored:
        return {}
    # The listing leaves the reasons out. Asked for only ignored tests, the program prints them and runs nothing.
    report = subprocess.check_output([program, "--color=never", "--exact", *ignored], text=True)
    reasons = dict(re.findall(r"^test (\S+) \.\.\. ignored(?:, (.+))?$", report, re.MULTILINE))
    needs = {name: reasons[name].removeprefix("needs ") for name in ignored if reasons[name].startswith("needs ")}
    for name, need in needs.items():
        if need not in needs_met([]):
            sys.exit(f"{name} needs {need}, which is none of: {', '.join(needs_met([]))}")
    return needs


def visible_cards(langevin: Path) -> list[str]:
    """The cards that a run names. It names one that fails its check too, whose tests must then run and fail."""
    with tempfile.TemporaryDirectory() as folder:
        probe: list[str | Path] = [langevin, "sample", "--device=cuda", "--particles=1", "--steps=0"]
        log = subprocess.run(probe, cwd=folder, capture_output=True, text=True).stderr
    cards = sorted(set(re.findall(r"cuda:\d+ \(.*?, sm_\d+\)", log)))
    if not cards:
        print(log, end="", file=sys.stderr)
    return cards


def build() -> tuple[Path, list[Path]]:
    """The binary, and the test programs."""
    command = [
        "cargo",
        "test",
        "--release",
        "--locked",
        "--workspace",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]
    log = subprocess.check_output(command, cwd=ROOT)
    built = [message for message in map(json.loads, log.splitlines()) if message.get("executable")]
    (langevin,) = (each for each in built if each["target"]["kind"] == ["bin"] and not each["profile"]["test"])
    return Path(langevin["executable"]), sorted(Path(each["executable"]) for each in built if each["profile"]["test"])


def run(programs: list[Path], met: dict[str, bool], only_gpu: bool) -> bool:
    """Runs the tests whose need is met, says which are left, and returns whether all that ran passed."""
    skipped: Counter[str] = Counter()
    passed = True
    for program in programs:
        needs = {name: need for name, need in needs_of(program).items() if "GPU" in need or not only_gpu}
        skipped.update(need for need in needs.values() if not met[need])
        if chosen := [name for name, need in needs.items() if met[need]]:
            passed &= subprocess.run([program, "--ignored", "--exact", *chosen], cwd=ROOT).returncode == 0
    for need, count in skipped.most_common():
        print(f"skipped for want of {need}: {count}")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-gpu", action="store_true", help="leave out the tests that need no GPU")
    arguments = parser.parse_args()
    langevin, programs = build()
    cards = visible_cards(langevin)
    if not cards and "LANGEVIN_REQUIRE_CUDA" in os.environ:
        sys.exit("LANGEVIN_REQUIRE_CUDA is set, and there is no GPU")
    sys.exit(0 if run(programs, needs_met(cards), arguments.only_gpu) else "some tests failed")


if __name__ == "__main__":
    main()
