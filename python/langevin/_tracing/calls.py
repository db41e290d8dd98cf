"""Calling a model's function: what its arguments are, and what its failures mean."""

import contextlib
import inspect
import math
import pickle
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .array import Record, Traced, node_of
from .node import Node, Shape, TraceError

# The arguments of each kind of function, in their order. Any other key has only the position.
ROLES = {
    "loss": ("x", "row"),
    "log_likelihood": ("x", "row"),
    "define": ("x", "row"),
    "noise": ("x", "theta"),
    "schedule": ("step", "steps"),
}
OBSERVABLES = ("average", "escape")
ONE_NUMBER = ("potential", "log_density", "log_prior", "loss", "log_likelihood", "schedule", *OBSERVABLES)
# A column of one of these names is written by its place.
RESERVED = {"x", "t", "i", "pi", "theta", "row", "dimension", "step_size", "and", "or", "not", "none", "axis"}
ADVICE = (
    "Use NumPy's functions, `scipy.special`'s ufuncs and `langevin.logsumexp`, and not those of JAX, PyTorch or "
    "`scipy.stats`; give them `np.stack([a, b])` in place of a list or `np.array([a, b])`."
)


@dataclass
class Scope:
    """The names that a model's functions can take as arguments."""

    dimension: int
    variables: Mapping[str, Shape]
    # Parameters and definitions. The shape of a definition that is text is not known.
    named: dict[str, Shape | None] = field(default_factory=dict)
    columns: Sequence[str] | None = None

    def trace(self, key: str, function: Callable[..., Any]) -> Node:
        """The formula of a function that is given under this key, such as `drift` or `define.z`."""
        kind = key.partition(".")[0]
        try:
            by_place, by_name = self._arguments(kind, function)
            generators = _generators_in_reach(function)
            states = _states(generators)
            node = node_of(function(*by_place, **by_name))
            if _states(generators) != states:
                raise TraceError("it draws random numbers, which would be drawn only once; use `diffusion` or `noise`")
            if kind in ONE_NUMBER and node.size != 1:
                raise TraceError(f"it must give one number, and gives the shape {node.shape}; take its `np.sum`")
        except Exception as error:
            raise TraceError(f"`{key}` cannot be traced: {_reason(error)}") from error
        return node

    def _arguments(self, kind: str, function: Callable[..., Any]) -> tuple[list[Traced], dict[str, Traced]]:
        """An argument gets what its name means to the model. The others get the roles, by name if they can."""
        roles = ROLES.get(kind, ("x",))
        declared = _declared(function, roles if kind != "define" else roles[:1])
        own = {*self.variables, *self.named}
        built_in = {"t", "step_size", *(("loss", "test_loss", "gradient", "velocity") if kind in OBSERVABLES else ())}
        wanted = [one for one in declared if one.default is one.empty or one.name in own] or declared[:1]
        free = [one.name for one in wanted if one.name not in own | built_in]
        if set(free) <= set(roles):
            meanings = {name: name for name in free}
        elif len(free) <= len(roles) and not (self.variables and free[0] != "x" and own & {one.name for one in wanted}):
            meanings = dict(zip(free, roles, strict=False))
        else:
            known = ", ".join([*roles, *sorted(own)])
            raise TraceError(
                f"it takes `{next(name for name in free if name not in roles)}`, which is none of: {known}"
            )
        names = [meanings.get(one.name, one.name) for one in wanted]
        if names == ["t"] and "t" not in own and kind in ("potential", "log_density", "log_prior", "loss"):
            raise TraceError("an argument called `t` is the time; call the position `x`")
        values = {one: self._value(name) for one, name in zip(wanted, names, strict=True)}
        by_place = [value for one, value in values.items() if one.kind == one.POSITIONAL_ONLY]
        return by_place, {one.name: value for one, value in values.items() if one.kind != one.POSITIONAL_ONLY}

    def _value(self, name: str) -> Traced:
        if name in self.variables or name in self.named:
            if (shape := self.variables.get(name, self.named.get(name))) is None:
                raise TraceError(f"it takes `{name}`, which must be a function as well, and defined before it")
            return Traced(Node(name, shape))
        if name == "x":
            return self._position()
        if name == "row":
            return self._row()
        return Traced(Node(name, (self.dimension,) if name in ("theta", "gradient", "velocity") else ()))

    def _position(self) -> Record:
        places, end = {}, 0
        for name, shape in self.variables.items():
            start, end = end, end + math.prod(shape)
            places[name] = np.arange(start, end).reshape(shape)
        # Beside a column of that name, the position needs a subscript.
        text = "x[:]" if "x" in (self.columns or ()) else "x"
        return Record(
            Node(text, (self.dimension,)), places, {name: Node(name, shape) for name, shape in self.variables.items()}
        )

    def _row(self) -> Record:
        if self.columns is None:
            raise TraceError("it takes a row, and the model has no `data`")
        counts = Counter(self.columns)
        places = {name: np.asarray(place) for place, name in enumerate(self.columns) if name and counts[name] == 1}
        taken = {*self.variables, *self.named}
        plain = (name for name in places if name.isidentifier() and name.isascii() and name.lower() not in RESERVED)
        return Record(
            Node("row", (len(self.columns),)), places, {name: Node(name, ()) for name in plain if name not in taken}
        )


def _declared(function: Callable[..., Any], roles: Sequence[str]) -> list[inspect.Parameter]:
    """One that does not name its arguments gets the roles."""
    with contextlib.suppress(ValueError):
        declared = [one for one in inspect.signature(function).parameters.values() if one.kind != one.VAR_KEYWORD]
        if not declared or declared[0].kind != declared[0].VAR_POSITIONAL:
            return [one for one in declared if one.kind != one.VAR_POSITIONAL]
    return [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in roles]


def _reason(error: BaseException) -> str:
    """NumPy wraps some of our refusals in errors of its own."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (library := frame.f_globals.get("__name__", "").partition(".")[0]) in ("scipy", "jax", "torch"):
            return f"it calls `{frame.f_code.co_name}` of {library}. {ADVICE}"
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, TraceError):
        cause = cause.__cause__ or cause.__context__
    if cause is not None:
        return str(cause)
    advice = f". {ADVICE}" if isinstance(error, TypeError | AttributeError) else ""
    if isinstance(error, IndexError) and "valid indices" in str(error) or "arrays used as indices" in str(error):
        advice = ". To index a constant array by a traced value, give it in `parameters=` and take it as an argument."
    return f"{type(error).__name__}: {str(error).rstrip('.')}{advice}"


def _generators_in_reach(function: Callable[..., Any]) -> list[Any]:
    try:
        found = inspect.getclosurevars(function)
    except (TypeError, ValueError):
        return []
    values = [*found.nonlocals.values(), *found.globals.values()]
    return [value for value in values if isinstance(value, np.random.Generator | np.random.RandomState)]


def _states(generators: list[Any]) -> list[bytes]:
    states = [
        one.bit_generator.state if isinstance(one, np.random.Generator) else one.get_state() for one in generators
    ]
    return [pickle.dumps(state) for state in [np.random.get_state(), *states]]
