"""Runs the CUDA tests on a card. It runs from the bundle, without Rust, and check-gpu.sh starts it.

stages:
  net_cuda, particles, jobs, ...   the CUDA tests of each program in tests/, training first
  python                           the comparisons with PyTorch and SciPy, which need h5py, pytest and xarray too
  memcheck, racecheck              short runs under compute-sanitizer
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from hardware_tests import needs_met, needs_of
from stages import BUNDLE, LANGEVIN, STAGE_SECONDS, Task, Visit, parser_of_visits, unfinished

TESTS = BUNDLE / "tests"
SETTINGS = {"LANGEVIN_BIN": str(LANGEVIN), "LANGEVIN_REQUIRE_CUDA": "1"}
TEST_SECONDS = 120


def rust_tests(program: Path, full_size: bool) -> list[Task]:
    """Each test has a process of its own, because a fault spoils all that follows in one."""
    needs = {name: need for name, need in needs_of(program).items() if "GPU" in need}
    settings = SETTINGS | ({"LANGEVIN_TEST_FULL_SIZE": "1"} if full_size else {})
    label = program.name if full_size else f"{program.name} (small)"
    return [
        Task(f"{label} {name}", [program, "--ignored", "--exact", name], TEST_SECONDS, environment=settings, need=need)
        for name, need in needs.items()
    ]


def python_tests() -> list[Task]:
    command = [sys.executable, "-m", "pytest", "-v", "-ra", "-p", "no:cacheprovider", "-k", "cuda"]
    return [Task("python", [*command, TESTS / "python"], STAGE_SECONDS, environment=SETTINGS)]


def sanitised(tool: str, scratch: str) -> list[Task]:
    folders = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=folders) or "compute-sanitizer"
    # The processes that check kernels are left alone: slowed down, they would pass for hung.
    command = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--target-processes", "application-only"]
    runs = {task.name: task.command for task in rust_tests(TESTS / "net_cuda", False) if "smoke" in task.name}
    runs["sample"] = [LANGEVIN, "sample", "--device=cuda:0", "--particles=3000", "--steps=50", f"-o{scratch}/{tool}.h5"]
    settings = SETTINGS | {"LANGEVIN_TUNE": "off"}
    return [Task(f"{tool} {name}", [*command, *run], TEST_SECONDS, environment=settings) for name, run in runs.items()]


def plan(scratch: str, full_size: bool) -> dict[str, list[Task]]:
    programs = sorted(file for file in TESTS.iterdir() if file.is_file())
    programs.sort(key=lambda file: file.name != "net_cuda")
    stages = {program.name: rust_tests(program, full_size) for program in programs}
    stages |= {"python": python_tests()} | {tool: sanitised(tool, scratch) for tool in ("memcheck", "racecheck")}
    return {stage: tasks for stage, tasks in stages.items() if tasks}


def main() -> None:
    parser = parser_of_visits(__doc__, "checks.jsonl")
    parser.add_argument("--small", action="store_true", help="leave out the sizes that fill a card, as for a simulator")
    arguments = parser.parse_args()
    visit = Visit(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        stages = plan(scratch, not arguments.small)
        if unknown := set(arguments.stages) - set(stages):
            parser.error(f"there is no stage {min(unknown)}; choose from {', '.join(stages)}")
        chosen = [[task for task in stages[name] if arguments.only in task.name] for name in arguments.stages or stages]
        if not any(chosen):
            parser.error(f"no check has `{arguments.only}` in its name")
        if not arguments.report:
            visit.examine("cuda")
        # If the doctor could not describe the card, the tests that any card can run are still owed.
        met = needs_met([gpu["device"] for gpu in visit.log.visit["report"].get("gpus", [])]) | {"a GPU": True}
        skipped = [task for tasks in chosen for task in tasks if not met[task.need]]
        chosen = [[task for task in tasks if met[task.need]] for tasks in chosen]
        names = [task.name for tasks in chosen for task in tasks]
        if not arguments.report:
            for tasks in chosen:
                visit.run(tasks)
    print(f"langevin {visit.log.visit['build']} on {visit.log.visit['hardware']}")
    for task in skipped:
        print(f"skipped for want of {task.need}: {task.name}")
    if lines := unfinished(visit.log, names):
        sys.exit("\n".join(lines))
    print(f"The doctor and all {len(names)} chosen checks passed")


if __name__ == "__main__":
    main()
