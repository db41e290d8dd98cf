"""Builds dist/langevin: all that a GPU machine without Rust needs to test and benchmark."""

import json
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUNDLE = ROOT / "dist/langevin"
FOLDER_FOR_KIND = {"bin": "bin", "test": "tests", "bench": "benches"}


def built_programs() -> list[tuple[Path, Path]]:
    """Each program that cargo builds, and its place in the bundle."""
    command = ["cargo", "build", "--release", "--locked", "--workspace", "--bins", "--test=*", "--bench=*"]
    log = subprocess.run(
        [*command, "--message-format=json-render-diagnostics"], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    messages = [json.loads(line) for line in log.stdout.splitlines()]
    return [
        (
            Path(message["executable"]),
            BUNDLE / FOLDER_FOR_KIND[message["target"]["kind"][0]] / message["target"]["name"],
        )
        for message in messages
        if message.get("executable")
    ]


def main() -> None:
    programs = built_programs()
    shutil.rmtree(BUNDLE, ignore_errors=True)
    unwanted = shutil.ignore_patterns("*.rs", "__pycache__")
    shutil.copytree(ROOT / "benches", BUNDLE / "benches", ignore=unwanted)
    shutil.copytree(ROOT / "tests/python", BUNDLE / "tests/python", ignore=unwanted)
    # A test runs the code that the manual shows.
    shutil.copytree(ROOT / "docs", BUNDLE / "docs")
    shutil.copy(ROOT / "scripts/check-gpu.sh", BUNDLE)
    shutil.copy(ROOT / "scripts/hardware_tests.py", BUNDLE / "benches")
    for source, target in programs:
        target.parent.mkdir(exist_ok=True)
        subprocess.run(["strip", "-o", target, source], check=True)


if __name__ == "__main__":
    main()
