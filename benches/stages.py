"""Work for short visits to a card: stages of tasks, time limits that kill, and a log that a later visit continues.

A task is a command. Each line of JSON that it prints is a cell, which is logged at once; its outcome follows.
"""

import argparse
import contextlib
import hashlib
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parents[1]
LANGEVIN = BUNDLE / "bin/langevin"
STAGE_SECONDS = 280
DOCTOR_SECONDS = 60

Record = dict[str, Any]


@dataclass(frozen=True)
class Task:
    name: str
    command: list[str | Path]
    seconds: float
    # A peer's figures outlast our builds.
    is_peer: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    # What a test needs of the machine, as scripts/hardware_tests.py names it.
    need: str = "a GPU"


class Log:
    """Lines of JSON, and beside them a transcript of all that the tasks printed.

    Only the records of the last visit's hardware and build count, so figures of different cards are never compared.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        self.records: list[Record] = []
        for line in path.read_text().splitlines() if path.exists() else []:
            # A visit that was killed may have left half a line.
            with contextlib.suppress(json.JSONDecodeError):
                self.records.append(json.loads(line))

    @property
    def visit(self) -> Record:
        visits = [record for record in self.records if "doctor" in record]
        return visits[-1] if visits else sys.exit(f"{self.path} holds no visit")

    def begin(self, visit: Record) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write("\n")
        self.append(visit)

    def add(self, task: Task, record: Record) -> None:
        build = None if task.is_peer else self.visit["build"]
        self.append({**record, "task": task.name, "hardware": self.visit["hardware"], "build": build})

    def append(self, record: Record) -> None:
        self.records.append(record)
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def transcribe(self, line: str) -> None:
        with self.lock, Path(f"{self.path}.txt").open("a") as file:
            file.write(line)
            print(line, end="", file=sys.stderr, flush=True)

    def having(self, key: str) -> list[Record]:
        hardware, builds = self.visit["hardware"], (self.visit["build"], None)
        current = (record for record in self.records if record["hardware"] == hardware and record["build"] in builds)
        return [record for record in current if key in record]

    def outcomes(self) -> dict[str, str]:
        """Each task's latest: passed, failed, timed out, or cut short by the end of its stage or visit."""
        return {record["task"]: record["outcome"] for record in self.having("outcome")}


def execute(task: Task, seconds: float, on_output: Callable[[str], None], on_error: Callable[[str], None]) -> str:
    """Runs a task and returns its outcome. Nothing that it started is left to hold the card."""
    # `timeout` leads a process group of its own, and kills it in time even if this program has been killed.
    command = ["timeout", "--signal=KILL", f"{seconds:.3f}", *task.command]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | task.environment
    started, pipe = time.monotonic(), subprocess.PIPE
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment, text=True, errors="replace"
    )

    def forward(lines: Iterable[str], receive: Callable[[str], None]) -> None:
        for line in lines:
            receive(line)

    streams = [(child.stdout, on_output), (child.stderr, on_error)]
    readers = [threading.Thread(target=forward, args=stream, daemon=True) for stream in streams]
    try:
        for reader in readers:
            reader.start()
        code = child.wait()
        is_late = time.monotonic() - started >= seconds
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    for reader in readers:
        # A process that is stuck in the driver may never close its pipes.
        reader.join(5)
    return "passed" if code == 0 else "timed out" if is_late else "failed"


def run_task(log: Log, task: Task, seconds: float, seconds_left: float) -> None:
    def on_output(line: str) -> None:
        log.transcribe(line)
        if line.startswith('{"'):
            with contextlib.suppress(json.JSONDecodeError):
                log.add(task, json.loads(line))

    log.transcribe(f"== {task.name}\n")
    started = time.monotonic()
    outcome = execute(task, min(seconds, seconds_left), on_output, log.transcribe)
    if outcome == "timed out" and seconds_left < seconds:
        outcome = "cut short"
    spent = round(time.monotonic() - started, 1)
    log.add(task, {"outcome": outcome, "seconds": spent})
    log.transcribe(f"== {task.name}: {outcome} in {spent} s\n")


class Visit:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.log, self.again = Log(arguments.log), bool(arguments.again)
        self.patience: float = arguments.patience or 1
        self.end: float = time.monotonic() + 60 * arguments.minutes
        signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))

    def examine(self, device: str, conditions: str = "") -> Record:
        """Begins the log's entry with what `langevin doctor` finds."""
        lines: list[str] = []
        doctor = Task("doctor", [LANGEVIN, "doctor", "--json", "--device", device], DOCTOR_SECONDS * self.patience)
        outcome = execute(doctor, doctor.seconds, lines.append, lambda line: print(line, end="", file=sys.stderr))
        report: Record = {}
        with contextlib.suppress(json.JSONDecodeError):
            report = json.loads("".join(lines))
        if report.get("gpus"):
            device, hardware = "cuda", f"{report['gpus'][0]['device']}, driver {report['driver']}"
        elif device == "cpu" or outcome == "passed":
            device, hardware = "cpu", report["cpu"]
        else:
            device, hardware = "cuda", "a GPU that doctor could not describe"
        # The version alone does not tell two builds apart, and our settings change what is timed.
        settings = sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("LANGEVIN_"))
        digest = hashlib.sha256(LANGEVIN.read_bytes()).hexdigest()[:8]
        build = " ".join([report.get("build", "langevin"), f"(binary {digest})", *settings])
        visit = {"hardware": hardware + conditions, "build": build, "device": device, "doctor": outcome}
        self.log.begin({**visit, "report": report})
        if outcome != "passed":
            self.log.transcribe("".join(lines))
        return visit

    def run(self, tasks: list[Task]) -> None:
        """Runs one stage. What failed before goes last, so that a task that hangs cannot starve the others."""
        end = min(self.end, time.monotonic() + STAGE_SECONDS * self.patience)
        outcomes = {} if self.again else self.log.outcomes()
        waiting = [task for task in tasks if outcomes.get(task.name) != "passed"]
        for task in sorted(waiting, key=lambda task: outcomes.get(task.name) in ("failed", "timed out")):
            seconds_left = end - time.monotonic()
            if seconds_left < 1:
                break
            run_task(self.log, task, task.seconds * self.patience, seconds_left)


def unfinished(log: Log, names: Iterable[str]) -> list[str]:
    """A line for each of these tasks that has not passed, and for the doctor."""
    outcomes = log.outcomes() | {"langevin doctor": log.visit["doctor"]}
    states = ((name, outcomes.get(name, "not run")) for name in ["langevin doctor", *names])
    return [f"{state}: {name}" for name, state in states if state != "passed"]


def parser_of_visits(description: str | None, log: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", help="the stages to run, in this order")
    parser.add_argument("--log", type=Path, default=Path(log), help=f"the file to continue (default: {log})")
    parser.add_argument("--report", action="store_true", help="run nothing, and print what the log holds")
    parser.add_argument("--again", action="store_true", help="also run the tasks that the log holds as passed")
    parser.add_argument("--minutes", type=float, default=math.inf, help="end the whole visit within this time")
    parser.add_argument("--patience", type=float, help="multiply the time limits of stages and tasks by this")
    parser.add_argument("--only", default="", help="run only what has this text in its name")
    return parser
