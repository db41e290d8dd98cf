"""Settings as the engine takes them: models as text, functions as formulas, arrays as files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from _langevin import engine

from ._grammar import plain
from ._inputs import Inputs, is_path
from ._model import Model, scope_of
from ._tracing import Scope, Script

# The settings whose values are formulas, and those that may be paths.
FORMULAS = ("average", "escape", "schedule")
PATHS = ("model", "data", "test_data", "init", "include")


def for_run(given: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    settings = dict(given)
    if not isinstance(model := settings.get("model", ""), Model) and not is_path(model):
        raise ValueError(
            "the model must be a name, a path or a `Model`, as in `Model(log_density=function, dimension=2)`"
        )
    if "x0" in settings and "init" not in settings and _has_many_starts(settings):
        settings["init"] = settings.pop("x0")
    return _converted(settings, inputs, settings)


def _has_many_starts(settings: Mapping[str, Any]) -> bool:
    starts = np.asarray(settings["x0"])
    is_numpys_vector = starts is settings["x0"] and starts.size > 1
    return starts.ndim > 1 or (is_numpys_vector and _scope_of_run(settings).dimension == 1)


def study_file(study: Mapping[str, Any], inputs: Inputs) -> str:
    """The path of a file that holds the study."""

    def grid(keys: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
        keys = {key: value for key, value in keys.items() if value is not None}
        own = {key: value for key, value in keys.items() if key != "runs" and not _is_axis_of_paths(key, value)}
        settings = {key: keys[key] for key in keys if key not in own} | _converted(own, inputs, {**shared, **keys})
        settings |= {key: _from_here(plain(settings[key])) for key in PATHS if key in settings}
        return settings | ({"runs": [grid(block, keys) for block in keys["runs"]]} if "runs" in keys else {})

    return inputs.text("study.toml", engine.to_toml(plain(grid(study, {}))))


def _from_here(value: Any) -> Any:
    """A study's paths start from its file. What is no file here is the name of something built in."""
    if isinstance(value, list):
        return [_from_here(one) for one in value]
    is_file = isinstance(value, str) and os.path.exists(value) and value != "synthetic"
    return os.path.abspath(value) if is_file else value


def _is_axis_of_paths(key: str, value: Any) -> bool:
    return key in PATHS and isinstance(value, list | tuple) and all(map(is_path, value))


def _converted(given: Mapping[str, Any], inputs: Inputs, context: Mapping[str, Any]) -> dict[str, Any]:
    """`context` has all the settings of the run, of which these may be a part."""
    settings = {key: inputs.setting(key, value) for key, value in given.items()}
    if isinstance(model := given.get("model"), Model):
        if "data" not in context and model.data is not None:
            settings["data"] = inputs.setting("data", model.data)
        del settings["model"]
        settings["model_source"] = _text_of(model, context)[0]
    return settings | {key: _formulas(key, settings[key], context) for key in FORMULAS if key in settings}


def _text_of(model: Model, settings: Mapping[str, Any]) -> tuple[str, Scope]:
    return model._for_run(settings.get("data"), settings["table"] if isinstance(settings.get("table"), Mapping) else {})


def _formulas(key: str, value: Any, context: Mapping[str, Any]) -> Any:
    if isinstance(value, Mapping):
        return {name: _formulas(key, one, context) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_formulas(key, one, context) for one in value]
    if not callable(value):
        return value
    node = (Scope(1, {}) if key == "schedule" else _scope_of_run(context)).trace(key, value)
    return Script([node], (), is_whole_model=False).formula(node)


def _scope_of_run(settings: Mapping[str, Any]) -> Scope:
    model, source, init = settings.get("model"), settings.get("model_source"), settings.get("init")
    if isinstance(model, Model):
        return _text_of(model, settings)[1]
    if model is None and source is None and (is_path(init) or "config" in getattr(init, "attrs", {})):
        raise ValueError("a function among the settings needs the model to be named, even with `init`")
    if source is None and is_path(model) and os.path.isfile(model):
        source = Path(model).read_text(encoding="utf-8")
    return scope_of(source, plain(model))
