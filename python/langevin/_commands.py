"""The commands as functions. Their keywords come from the engine's own declarations."""

from __future__ import annotations

import itertools
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from _langevin import engine

from ._grammar import COMMANDS, Function, in_keywords
from ._inputs import Inputs, Scratch, is_path
from ._model import Model
from ._result import Result, read_result
from ._running import Answer, RunWarning, run
from ._settings import for_run, study_file
from ._summary import Summary
from ._sweep import Sweep
from ._trees import tree_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _keywords as keywords

Path = str | os.PathLike[str]
FAILED, BAD_INPUT, DIVERGED = 1, 2, 3


def command(function: Function) -> Function:
    return COMMANDS[function.__name__].document(function)


@command
def sample(
    model: Model | Path | None = None, *, progress: bool | None = None, **settings: Unpack[keywords.Sample]
) -> Result:
    """Runs an ensemble of particles, SGD chains or posterior samplers; without a model, Figure 1 of the paper.

    `x0` or `init` may be an array of (particle, dimension), and `init` an earlier result. `data` and `test_data` may be
    arrays or data frames. `average`, `escape` and `schedule` may be functions, and `set` and `average` dicts.
    """
    return cast(Result, _call("sample", progress, model=model, **settings))


@command
def converge(
    model: Model | Path | None = None, *, progress: bool | None = None, **settings: Unpack[keywords.Converge]
) -> Result:
    """Measures the error against the step size and the noise, with fitted rates; or couples two chains."""
    return cast(Result, _call("converge", progress, model=model, **settings))


@command
def bounds(model: Model | Path | None = None, **settings: Unpack[keywords.Bounds]) -> Result:
    """Finds the constants of the paper's assumptions, and the step size and steps that its theorems then require."""
    return cast(Result, _call("bounds", None, model=model, **settings))


@command
def train(*, progress: bool | None = None, **settings: Unpack[keywords.Train]) -> Result:
    """Trains one network with one method.

    `data` may be a dict of the arrays `x_train`, `y_train`, `x_test` and `y_test`, and `init` an earlier result.
    """
    return cast(Result, _call("train", progress, **settings))


@command
def noise(run: Result | Path, *, progress: bool | None = None, **settings: Unpack[keywords.Noise]) -> Result:
    """Measures the gradient noise at the weights of a result of `train`."""
    return cast(Result, _call("noise", progress, run=run, **settings))


@command
def sweep(
    study: Mapping[str, Any] | Result | Path, *, progress: bool | None = None, **settings: Unpack[keywords.Sweep]
) -> Sweep:
    """Runs a grid of runs. The study is a name, a path, a result to repeat, or a dict of a study file's keys.

    In a dict, a list is an axis of the grid, and `model` may be a `Model`. With `dry_run` it gives a `Summary`.
    """
    engine.widen_hardware_queues()
    return cast(Sweep, _into_folder("sweep", progress, study=study, **settings))


@command
def merge(
    pieces: Sequence[Result | Sweep | Path], *, progress: bool | None = None, **settings: Unpack[keywords.Merge]
) -> Any:
    """Joins the shards of an ensemble into a `Result`, or those of a sweep into a `Sweep`."""
    return _into_folder("merge", progress, pieces=pieces, **settings)


@command
def show(path: Result | Sweep | Path, **settings: Unpack[keywords.Show]) -> Summary:
    """Summarises a result, a running job or a sweep."""
    summary: Summary = _call("show", None, path=path, **settings)
    return summary if is_path(path) else summary._without_file()


@command
def plot(path: Result | Sweep | Path, **settings: Unpack[keywords.Plot]) -> engine.Figure:
    """Draws a result or a sweep. `output` ends in .svg or .png."""
    return cast(engine.Figure, _call("plot", None, path=path, **settings))


@command
def doctor(**settings: Unpack[keywords.Doctor]) -> Summary:
    """Describes the driver, devices, libraries and kernels, and checks every family of kernels on each GPU."""
    return cast(Summary, _call("doctor", None, **settings))


@command
def tune(*, progress: bool | None = None, **settings: Unpack[keywords.Tune]) -> Summary:
    """Finds the fastest way to train some nets on this GPU, ahead of their runs."""
    return cast(Summary, _call("tune", progress, **settings))


@command
def completions(shell: str) -> str:
    """The script with which a shell completes the `langevin` command."""
    return cast(str, _call("completions", None, shell=shell))


def open(path: Path) -> Any:
    """Reads a result's file into a `Result`, or opens a sweep's folder as a `Sweep`."""
    return Sweep(path) if os.path.isdir(path) else read_result(path)


def _into_folder(name: str, progress: bool | None, /, **settings: Any) -> Any:
    """For the commands that must write. Without an output they get a temporary one."""
    if settings.get("output") is not None or settings.get("slurm") is not None:
        return _call(name, progress, **settings)
    scratch = Scratch()
    return _call(name, progress, scratch, **settings | {"output": os.path.join(scratch.folder, name)})


def _call(name: str, progress: bool | None, scratch: Scratch | None = None, /, **given: Any) -> Any:
    COMMANDS[name].check(given)
    settings = {key: value for key, value in given.items() if value is not None}
    if "slurm" in settings and "output" not in settings:
        raise ValueError("`slurm` needs an `output`")
    # The inputs of a figure, and the shards of a merge, are of no use afterwards.
    with Inputs(None if name in ("plot", "merge") else settings.get("output")) as inputs:
        if isinstance(study := settings.get("study"), Mapping) and not isinstance(study, Result):
            settings["study"] = study_file(study, inputs)
        answer = run(name, for_run(settings, inputs), progress, inputs.aliases)
    value = _value_of(answer, settings.get("output") if name == "sweep" and not settings.get("dry_run") else None)
    if isinstance(value, Sweep):
        value._scratch = scratch
    elif isinstance(value, Result) and not inputs.is_lasting:
        value.encoding["tables"] = inputs.tables
    _conclude(answer, value)
    return value


def _value_of(answer: Answer, folder: Path | None) -> Any:
    if folder is not None and (answer.kind == "summary" or answer.reply == ""):
        return Sweep(folder)
    readers: dict[str, Callable[[Any], Any]] = {
        "contents": lambda parts: tree_of(parts, Result),
        "file": open,
        "summary": lambda both: Summary(*both),
    }
    return readers[answer.kind](answer.reply) if answer.kind in readers else answer.reply


def _conclude(answer: Answer, value: Any) -> None:
    """Raises or warns of what the command tells by its exit code. An exception holds the work so far as `result`."""
    error = answer.interruption
    if error is None and isinstance(value, Sweep) and answer.code in (FAILED, BAD_INPUT):
        notes = in_keywords("\n".join(value.summary()["notes"]))
        error = (RuntimeError if answer.code == FAILED else ValueError)(f"some runs of the sweep did not end:\n{notes}")
    if error is not None:
        error.result = value  # type: ignore[attr-defined]
        raise error
    lines = value.attrs.get("warnings", "").splitlines() if isinstance(value, Result) else []
    if answer.code == DIVERGED:
        lines.append("some runs diverged" if isinstance(value, Sweep) else "the run diverged; take a smaller step")
    elif answer.code == FAILED:
        lines.append("some checks failed")
    for line in lines:
        warnings.warn(in_keywords(line), RunWarning, stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The `stacklevel` of the first frame outside this file, as seen from the function that calls this."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(1 for _ in itertools.takewhile(lambda frame: frame.f_code.co_filename == __file__, frames))
