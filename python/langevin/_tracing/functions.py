"""NumPy's functions of whole arrays. Their arguments have NumPy's names, since a caller may use those."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .array import FUNCTIONS, REDUCTIONS, Traced, joined, lift, moved, node_of, unsupported
from .node import Node, TraceError, constant, reduced, where

Axes = int | tuple[int, ...] | None
Function = Callable[..., Any]

# Those that only move the elements of one array, of one array into several, and of several into one.
MOVES = "reshape ravel transpose swapaxes moveaxis squeeze expand_dims flip fliplr flipud rot90 take tile repeat"
MOVES += " broadcast_to diagonal delete atleast_1d atleast_2d copy"
SPLITS = "split array_split hsplit vsplit"
JOINS = "concatenate stack hstack vstack column_stack"


def implements(*functions: Function) -> Callable[[Function], Function]:
    def register(ours: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def _moving(function: Function) -> Function:
    def move(a: Any, *arguments: Any, **options: Any) -> Traced:
        return moved(a if isinstance(a, Traced) else lift(a), lambda places: function(places, *arguments, **options))

    return move


def _splitting(function: Function) -> Function:
    def split(ary: Traced, *arguments: Any, **options: Any) -> list[Traced]:
        def piece(number: int) -> Traced:
            return moved(ary, lambda places: function(places, *arguments, **options)[number])

        return [piece(number) for number in range(len(function(np.empty(np.shape(ary)), *arguments, **options)))]

    return split


def _joining(function: Function) -> Function:
    def join(arrays: Any, *arguments: Any, **options: Any) -> Traced:
        return Traced(joined([node_of(one) for one in arrays], lambda places: function(places, *arguments, **options)))

    return join


def _filling_with_zeros(function: Function) -> Function:
    """For a function that puts zeros among an array's elements. It is given their places from 1 on."""

    def fill(m: Any, *arguments: Any, **options: Any) -> Traced:
        return Traced(joined([constant(0), node_of(m)], lambda places: function(places[1], *arguments, **options)))

    return fill


FUNCTIONS.update({getattr(np, name): _moving(getattr(np, name)) for name in MOVES.split()})
FUNCTIONS.update({getattr(np, name): _splitting(getattr(np, name)) for name in SPLITS.split()})
FUNCTIONS.update({getattr(np, name): _joining(getattr(np, name)) for name in JOINS.split()})
FUNCTIONS.update({function: _filling_with_zeros(function) for function in (np.diag, np.tril, np.triu)})
FUNCTIONS[np.append] = lambda arr, values, axis=None: _joining(lambda both: np.append(both[0], both[1], axis))(
    [arr, values]
)
FUNCTIONS[np.shape] = lambda a: lift(a).shape
FUNCTIONS[np.ndim] = lambda a: lift(a).ndim
FUNCTIONS[np.size] = lambda a, axis=None: lift(a).size if axis is None else lift(a).shape[axis]


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return _moving(np.pad)(array, pad_width, mode)
    if mode != "constant" or np.ndim(constant_values) > 0:
        raise TraceError("`np.pad` can be traced with one constant, or as edge, wrap, reflect or symmetric")
    return Traced(
        joined(
            [node_of(constant_values), node_of(array)],
            lambda places: np.pad(places[1], pad_width, constant_values=places[0]),
        )
    )


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Axes = None) -> Traced:
    node = node_of(a)
    for count, along in np.broadcast(shift, np.asarray(axis)):
        argument = "" if along is None or len(node.shape) == 1 else f", axis={range(len(node.shape))[along]}"
        node = Node(f"roll({{}}, {int(count)}{argument})", node.shape, (node,), is_bool=node.is_bool)
    return Traced(node)


def _axes(a: Traced, axis: Axes) -> list[int]:
    return sorted(range(a.ndim)[one] for one in (range(a.ndim) if axis is None else np.atleast_1d(axis)))


def _reduce(name: str, a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    array = lift(a)
    axes, node = _axes(array, axis), node_of(array)
    shape = [1 if place in axes else length for place, length in enumerate(array.shape)]
    if node.size == 0 and name in ("sum", "prod"):
        return lift(getattr(np, name)(np.zeros(node.shape), axis, keepdims=keepdims))
    for along in [None] if len(axes) == array.ndim else reversed(axes):
        node = reduced(name, node, along)
    result = Traced(replace(node, is_bool=array.dtype == bool and name in ("min", "max")))
    return result.reshape(shape) if keepdims else result


for _name, _ufunc in (("sum", "add"), ("prod", "multiply"), ("min", "minimum"), ("max", "maximum")):
    FUNCTIONS[getattr(np, _name)] = REDUCTIONS[_ufunc] = functools.partial(_reduce, _name)
FUNCTIONS[np.amin], FUNCTIONS[np.amax] = FUNCTIONS[np.min], FUNCTIONS[np.max]
FUNCTIONS[np.mean] = functools.partial(_reduce, "mean")
FUNCTIONS[np.any] = lambda a, *arguments, **options: _reduce("max", lift(a) != 0, *arguments, **options)
FUNCTIONS[np.all] = lambda a, *arguments, **options: _reduce("min", lift(a) != 0, *arguments, **options)
REDUCTIONS["logaddexp"] = functools.partial(_reduce, "logsumexp")


def logsumexp(a: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """log Σ exp(a) without overflow, as SciPy's, which cannot be traced. It takes ordinary arrays too."""
    if node_of(a).value is None:
        return _reduce("logsumexp", a, axis, keepdims=keepdims)
    return cast(Any, np.logaddexp).reduce(np.asarray(a, float), axis, keepdims=keepdims)


@implements(np.var)
def _var(a: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    array = lift(a)
    count = math.prod(array.shape[along] for along in _axes(array, axis))
    return ((array - array.mean(axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims) / (count - ddof)


FUNCTIONS[np.std] = lambda *arguments, **options: np.sqrt(_var(*arguments, **options))


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    array = lift(x).astype(float)
    is_vector = len(_axes(array, axis)) == 1
    if ord in (None, "fro") or (is_vector and ord == 2):
        return np.sqrt((array**2).sum(axis, keepdims=keepdims))
    if not is_vector or ord == 0:
        raise unsupported(f"np.linalg.norm(…, {ord!r})")
    if math.isinf(ord):
        return _reduce("max" if ord > 0 else "min", abs(array), axis, keepdims=keepdims)
    return (
        abs(array).sum(axis, keepdims=keepdims)
        if ord == 1
        else (abs(array) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)
    )


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    if (matrix := node_of(a).value) is None:
        raise TraceError("`np.linalg.solve` can be traced only with a constant matrix")
    return np.linalg.inv(matrix) @ lift(b)


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    left, right = lift(a), lift(b)
    if right.ndim > 2 and left.ndim > 1:
        raise TraceError("`np.dot` cannot be traced on arrays of so many axes; write `@` or `np.einsum`")
    return left @ right if left.ndim and right.ndim else left * right


FUNCTIONS[np.inner] = lambda a, b: _dot(a, np.swapaxes(lift(b), -1, -2) if lift(b).ndim > 1 and lift(a).ndim else b)
FUNCTIONS[np.vdot] = lambda a, b: lift(a).ravel() @ lift(b).ravel()
FUNCTIONS[np.outer] = lambda a, b: lift(a).ravel()[:, None] * lift(b).ravel()
FUNCTIONS[np.trace] = lambda a, *arguments, **options: lift(a).diagonal(*arguments, **options).sum(-1)


@implements(np.cross)
def _cross(a: Any, b: Any) -> Any:
    if lift(a).shape[-1:] != (3,) or lift(b).shape[-1:] != (3,):
        raise TraceError("`np.cross` can be traced on vectors of three elements")
    return np.roll(a, -1, -1) * np.roll(b, 1, -1) - np.roll(a, 1, -1) * np.roll(b, -1, -1)


@implements(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise TraceError("`np.einsum` can be traced if every axis has a letter")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    letters = sorted(set(inputs) - {","})
    output = output if arrow else "".join(letter for letter in letters if inputs.count(letter) == 1)
    order = [*output, *(letter for letter in letters if letter not in output)]

    def spread(own: str, operand: Any) -> Traced:
        key = tuple(slice(None) if letter in own else None for letter in order)
        return moved(
            lift(operand), lambda places: np.einsum(f"{own}->{''.join(filter(own.__contains__, order))}", places)[key]
        )

    factors = [spread(*both) for both in zip(inputs.split(","), operands, strict=True)]
    return _reduce("sum", functools.reduce(operator.mul, factors), tuple(range(len(output), len(order))))


@implements(np.cumsum)
def _cumsum(a: Any, axis: int | None = None) -> Any:
    array = np.moveaxis(a.ravel() if axis is None else a, axis or 0, -1)
    return np.moveaxis(array @ np.triu(np.ones((array.shape[-1],) * 2)), -1, axis or 0)


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    array = lift(a)
    before = (slice(None),) * range(array.ndim)[axis]
    for _ in range(n):
        array = array[(*before, slice(1, None))] - array[(*before, slice(-1))]
    return array


@implements(np.where)
def _where(condition: Any, *options: Any) -> Traced:
    if len(options) != 2:
        raise TraceError("`np.where` can be traced only as `np.where(condition, a, b)`")
    return Traced(where(node_of(condition), *map(node_of, options)))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    cases = reversed(list(zip(condlist, choicelist, strict=True)))
    return functools.reduce(lambda otherwise, case: _where(*case, otherwise), cases, default)


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = lift(a) if low is None else np.maximum(lift(a), low)
    return raised if high is None else np.minimum(raised, high)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    return np.rint(lift(a) * 10.0**decimals) / 10.0**decimals if decimals else np.rint(lift(a))


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda total, coefficient: total * lift(x) + coefficient, lift(p), np.zeros(np.shape(x)))


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    filled = np.broadcast_to(lift(fill_value), lift(a).shape if shape is None else shape)
    return filled.astype(dtype or lift(a).dtype)


for _function, _value in ((np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1)):
    FUNCTIONS[_function] = lambda a, *arguments, _fill=_value, **options: _full_like(a, _fill, *arguments, **options)
