"""A sample's draws in ArviZ's layout."""

import math
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray

from _langevin import engine

from ._model import scope_of


def posterior_of(result: xarray.Dataset) -> xarray.Dataset:
    if result.attrs["status"] == "interrupted":
        raise ValueError("this run is unfinished, so some of its draws are missing")
    if "path" in result:
        draws = result["path"].values[:, _steps_of_paths(result) > result.attrs.get("burn_in", 0)]
    elif "position" in result:
        draws = result["position"].values[None]
    else:
        raise ValueError("this result holds no draws; run it with `paths=4, path_every=1`, or with `keep`")
    scope = scope_of(source=engine.from_toml(result.attrs["config"])["model_source"])
    arrays, end = {}, 0
    for name, shape in (scope.variables or {"x": (scope.dimension,) * (scope.dimension > 1)}).items():
        start, end = end, end + math.prod(shape)
        axes = ("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(len(shape))))
        arrays[name] = (axes, draws[..., start:end].reshape(draws.shape[:2] + shape))
    posterior = xarray.Dataset(
        arrays, attrs={"inference_library": "langevin", "inference_library_version": engine.BUILD}
    )
    return posterior.assign_coords({axis: np.arange(length) for axis, length in posterior.sizes.items()})


def _steps_of_paths(result: xarray.Dataset) -> NDArray[Any]:
    if "path_time" not in result:
        return result["step"].values
    config = engine.from_toml(result.attrs["config"])
    strides = np.arange(result.sizes["path_time"]) * (config.get("path_every") or config["record_every"])
    return np.asarray(np.minimum(strides, result.attrs["steps"]))
