"""The graph that tracing builds. Each node is one operation of the model language, on whole arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Shape = tuple[int, ...]


class TraceError(ValueError, TypeError):
    """A function does something that cannot become a formula. The message says what to write instead."""

    __module__ = "langevin"


class Level(IntEnum):
    """How tightly a piece of a formula binds."""

    OR = 0
    AND = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    SIGN = 5
    POWER = 6
    ATOM = 7


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    # With a `{}` for each operand.
    text: str
    shape: Shape
    operands: tuple[Node, ...] = ()
    level: Level = Level.ATOM
    # The level below which each operand needs brackets; none does if this is empty.
    needs: tuple[Level, ...] = ()
    is_bool: bool = False
    # Of a constant. An array becomes a parameter.
    value: NDArray[np.float64] | None = None
    # A smaller array that broadcasts to this one.
    narrow: Node | None = None
    # The array of which this is one element, and its place there.
    origin: tuple[Node, int] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def constant(given: ArrayLike) -> Node:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TraceError(f"a formula has only real numbers, and this has the type {array.dtype}")
    value, is_bool = array.astype(float), array.dtype.kind == "b"
    if value.ndim == 0:
        number = float(value)
        level = Level.SIGN if number < 0 else Level.ATOM
        return Node(_literal(number), (), level=level, is_bool=is_bool, value=value)
    smaller = squashed(array)
    smaller = smaller.reshape(()) if smaller.size == 1 else smaller
    narrow = constant(smaller) if smaller.shape != array.shape else None
    if value.size > 0 and (value.ndim > 2 or not np.isfinite(value).all()):
        return replace(_beyond_parameters(value), is_bool=is_bool, value=value, narrow=narrow)
    return Node("", value.shape, is_bool=is_bool, value=value, narrow=narrow)


def _literal(number: float) -> str:
    if math.isfinite(number):
        return repr(number + 0.0).removesuffix(".0")
    return "log(-1)" if math.isnan(number) else "log(0)" if number < 0 else "(-log(0))"


def _beyond_parameters(value: NDArray[np.float64]) -> Node:
    """A parameter is finite and has at most two axes."""
    if value.ndim > 2:
        return reshaped(constant(value.ravel()), value.shape)
    node = constant(np.where(np.isfinite(value), value, 0))
    for special, is_there in ((np.nan, np.isnan(value)), (np.inf, value == np.inf), (-np.inf, value == -np.inf)):
        node = where(constant(is_there), constant(special), node) if is_there.any() else node
    return node


def squashed(array: NDArray[Any]) -> NDArray[Any]:
    """With length 1 along each axis on which it does not vary."""
    for axis, length in enumerate(array.shape):
        if length > 1 and (array == (first := array.take([0], axis))).all():
            array = first
    return array


def elementwise(
    text: str, *operands: Node, level: Level = Level.ATOM, needs: tuple[Level, ...] = (), is_bool: bool = False
) -> Node:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    chosen = list(operands)
    for place, operand in enumerate(operands):
        if operand.narrow:
            trial = [*chosen[:place], operand.narrow, *chosen[place + 1 :]]
            if np.broadcast_shapes(*(one.shape for one in trial)) == shape:
                chosen = trial
    return Node(text, shape, tuple(chosen), level, needs, is_bool)


def infix(symbol: str, level: Level, left: Node, right: Node) -> Node:
    # Comparisons would chain, and the others group from the left.
    above = Level(level + 1)
    needs = (above if level == Level.COMPARISON else level, above)
    return elementwise(f"{{}} {symbol} {{}}", left, right, level=level, needs=needs, is_bool=level <= Level.COMPARISON)


def where(condition: Node, then: Node, otherwise: Node) -> Node:
    return elementwise("if({}, {}, {})", condition, then, otherwise, is_bool=then.is_bool and otherwise.is_bool)


def subscript(array: Node, entries: list[str], shape: Shape, *indices: Node) -> Node:
    """An entry is `{}` for each of the `indices`."""
    while entries and entries[-1] == ":":
        entries = entries[:-1]
    if not entries:
        return array
    needs = (Level.ATOM,) + (Level.OR,) * len(indices)
    return Node(f"{{}}[{', '.join(entries)}]", shape, (array, *indices), needs=needs, is_bool=array.is_bool)


def reshaped(array: Node, shape: Shape) -> Node:
    if shape == array.shape:
        return array
    return Node(f"reshape({{}}, {', '.join(map(str, shape))})", shape, (array,), is_bool=array.is_bool)


def transposed(array: Node) -> Node:
    return Node("{}.T", array.shape[::-1], (array,), needs=(Level.ATOM,), is_bool=array.is_bool)


def reduced(name: str, array: Node, axis: int | None) -> Node:
    if axis is None or len(array.shape) == 1:
        return Node(f"{name}({{}})", (), (array,)) if array.shape else array
    return Node(f"{name}({{}}, axis={axis})", array.shape[:axis] + array.shape[axis + 1 :], (array,))


def broadcast(array: Node, shape: Shape) -> Node:
    """The language broadcasts only the operands of an operation, so this adds zeros."""
    wide = array
    for back, length in enumerate(reversed(shape)):
        if back >= len(wide.shape) or wide.shape[-1 - back] != length:
            zeros = Node("", (length,), value=np.zeros(length))
            wide = infix("+", Level.SUM, wide, subscript(zeros, [":"] + ["None"] * back, (length,) + (1,) * back))
    return array if wide is array else replace(wide, is_bool=array.is_bool, narrow=array)
