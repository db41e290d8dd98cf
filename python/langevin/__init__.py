"""Stochastic gradient and Langevin processes, on CUDA and on the CPU.

    >>> import langevin, numpy as np
    >>> model = langevin.Model(potential=lambda x: np.sum((x**2 - 1) ** 2), diffusion=1.0, dimension=3)
    >>> run = langevin.sample(model, particles=100_000, steps=1000, step_size=0.01)
    >>> run["position"].shape
    (100000, 3)

Each command of the `langevin` program is a function, and each of its flags a keyword.
"""

from _langevin.engine import BUILD as __version__
from _langevin.engine import Figure

from ._commands import bounds, completions, converge, doctor, merge, noise, open, plot, sample, show, sweep, train, tune
from ._model import Model
from ._result import Result
from ._running import RunWarning
from ._summary import Summary
from ._sweep import Sweep
from ._tracing import TraceError, logsumexp

__all__ = [
    "Figure",
    "Model",
    "Result",
    "RunWarning",
    "Summary",
    "Sweep",
    "TraceError",
    "__version__",
    "bounds",
    "completions",
    "converge",
    "doctor",
    "logsumexp",
    "merge",
    "noise",
    "open",
    "plot",
    "sample",
    "show",
    "sweep",
    "train",
    "tune",
]
