"""Models from keywords, with NumPy functions for formulas."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from _langevin import engine

from ._grammar import plain
from ._inputs import is_path
from ._tables import columns_of, table_of
from ._tracing import Node, Scope, Script

# The keys under which a function may stand for a formula.
FORMULAS = ("potential", "drift", "loss", "log_density", "log_prior", "log_likelihood", "diffusion", "noise")
Formula = str | float | Callable[..., Any]


class Model:
    """A model, from the keys of a model file.

    A formula is text, a number or a NumPy function. A function is traced once, into the text of `source`, and is never
    called during a run. It takes the position `x`; then `row` in a `loss` or a `log_likelihood`, and `theta` in a
    `noise`; and, by their names, the time `t` and any of the model's variables, parameters and definitions.

        Model(potential=lambda x: np.sum((x**2 - 1) ** 2), diffusion=1.0, dimension=3)
        Model(loss=lambda w, row: (w @ row[:-1] - row["response"]) ** 2, dimension=4, data=frame)

    Parameters
    ----------
    potential, drift, loss, log_density, log_likelihood
        Exactly one of these. `log_likelihood` may have a `log_prior`.
    diffusion, noise
        The matrix M of ξ = Mθ as a number, a diagonal or rows; or ξ itself. A posterior or a loss needs neither.
    dimension, variables
        The number of coordinates (1 by default), or the names and shapes of the position's parts.
    data
        The table of a `loss` or a `log_likelihood`: a path, an array, a data frame or a dict of columns.
    parameters, define
        Named numbers or arrays, which `set=` changes for a run; and named formulas, in order.
    **keys
        Any other key of a model file, such as `walls` or `calculus`.
    """

    __module__ = "langevin"

    def __init__(
        self,
        *,
        potential: Formula | None = None,
        drift: Formula | Sequence[Formula] | None = None,
        loss: Formula | None = None,
        log_density: Formula | None = None,
        log_prior: Formula | None = None,
        log_likelihood: Formula | None = None,
        diffusion: Any = None,
        noise: Formula | Sequence[Formula] | None = None,
        dimension: int | None = None,
        variables: Mapping[str, int | Sequence[int]] | None = None,
        data: Any = None,
        parameters: Mapping[str, Any] | None = None,
        define: Mapping[str, Formula] | None = None,
        **keys: Any,
    ) -> None:
        if isinstance(variables, Mapping):
            variables = {
                name: [shape] if isinstance(shape, int | np.integer) else shape for name, shape in variables.items()
            }
        formulas = (potential, drift, loss, log_density, log_prior, log_likelihood, diffusion, noise)
        given = dict(dimension=dimension, **dict(zip(FORMULAS, formulas, strict=True)), **keys)
        given |= dict(variables=variables, define=define, parameters=parameters)
        self._keys = {key: plain(value) for key, value in given.items() if value is not None}
        # The table, if it is in memory.
        self.data = None if data is None or is_path(data) else table_of(data, "data")
        if is_path(data):
            self._keys["data"] = os.path.abspath(data)
        if self.data is not None and loss is None and log_likelihood is None:
            raise ValueError("`data` is for a model with a `loss` or a `log_likelihood`")
        self._is_traced = any(_functions_in(self._keys))
        # By the table's columns, on which a traced formula depends.
        self._sources: dict[tuple[str, ...] | None, tuple[str, Scope]] = {}
        self._columns = self._columns_in(self._keys.get("data", self.data), {})
        if self._columns is not None or not self._is_traced or (loss is None and log_likelihood is None):
            self._text_for(self._columns)

    @property
    def source(self) -> str:
        """The text of a model file that describes this model."""
        return self._text_for(self._columns)[0]

    def __repr__(self) -> str:
        if not self._sources:
            return "<langevin.Model, which is traced once it is given `data`>"
        text = next(iter(self._sources.values()))[0]
        return "<langevin.Model>\n" + "\n".join(
            line if len(line) <= 200 else f"{line[:200]}…" for line in text.splitlines()
        )

    def __getstate__(self) -> dict[str, Any]:
        """A lambda cannot be pickled, and its text can."""
        if not self._is_traced or not self._sources:
            return self.__dict__
        return self.__dict__ | {"_keys": {key: self._keys[key] for key in ("table",) if key in self._keys}}

    def _for_run(self, data: Any, dialect: Mapping[str, Any]) -> tuple[str, Scope]:
        """The text for a run that may have a table of its own, or its own way to read one."""
        if not self._is_traced or (data is None and not dialect):
            return self._text_for(self._columns)
        data = self._keys.get("data", self.data) if data is None else data if is_path(data) else table_of(data, "data")
        return self._text_for(self._columns_in(data, dialect))

    def _columns_in(self, data: Any, dialect: Mapping[str, Any]) -> tuple[str, ...] | None:
        """Only a function needs to know those of a file."""
        if is_path(data):
            return (
                tuple(engine.table_header(data, {**self._keys.get("table", {}), **dialect}))
                if self._is_traced
                else None
            )
        return None if data is None else tuple(columns_of(data))

    def _text_for(self, columns: tuple[str, ...] | None) -> tuple[str, Scope]:
        if columns not in self._sources:
            if self._sources and not any(key in self._keys for key in FORMULAS):
                raise ValueError("a model that was pickled has lost its functions, so it cannot take other columns")
            outline = {key: self._keys[key] for key in ("dimension", "variables", "parameters") if key in self._keys}
            scope = scope_of(source=engine.to_toml(outline | {"drift": 0, "diffusion": 0}))
            scope.columns = columns
            source = engine.to_toml(_traced(self._keys, scope))
            # A name in text may match a column in another case, which only a run finds out.
            engine.check_model(source, list(columns) if columns is not None and self._is_all_functions() else None)
            self._sources[columns] = source, scope
        return self._sources[columns]

    def _is_all_functions(self) -> bool:
        row_formulas = [
            self._keys.get("loss"),
            self._keys.get("log_likelihood"),
            *self._keys.get("define", {}).values(),
        ]
        return not any(isinstance(formula, str) for formula in row_formulas)


def scope_of(source: str | None = None, name: str | None = None) -> Scope:
    """The names of a model with this text, or else of this name or path."""
    dimension, variables, parameters = engine.model_shapes(source, name)
    return Scope(
        dimension, {name: tuple(shape) for name, shape in variables}, {name: tuple(shape) for name, shape in parameters}
    )


def _functions_in(value: Any) -> Iterator[bool]:
    if isinstance(value, dict | list):
        for key, one in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "parameters":
                yield from _functions_in(one)
    else:
        yield callable(value)


def _traced(keys: dict[str, Any], scope: Scope) -> dict[str, Any]:
    """The keys with text for each function, and with the definitions and parameters that this text needs."""
    if not isinstance(defined := keys.get("define", {}), dict):
        raise ValueError("`define` must be a dict of formulas")
    roots: list[Node] = []

    def traced(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [traced(key, one) for one in value]
        if callable(value):
            roots.append(value := scope.trace(key, value))
        return value

    def written(value: Any) -> Any:
        if isinstance(value, list):
            return [written(one) for one in value]
        return script.formula(value) if isinstance(value, Node) else value

    scope.named |= dict.fromkeys(defined)
    parts = {}
    for name, value in defined.items():
        parts[name] = part = traced(f"define.{name}", value)
        scope.named[name] = part.shape if isinstance(part, Node) else () if isinstance(part, int | float) else None
    formulas = {key: traced(key, keys[key]) for key in FORMULAS if key in keys}

    script = Script(roots, [*scope.variables, *scope.named, *(scope.columns or ())])
    for name, part in parts.items():
        script.definitions[name] = written(part)
    keys = keys | {key: written(formula) for key, formula in formulas.items()}
    tables = {"define": script.definitions, "parameters": keys.get("parameters", {}) | script.parameters}
    return keys | {key: table for key, table in tables.items() if table}
