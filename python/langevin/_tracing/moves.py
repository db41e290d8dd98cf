"""Operations that only move elements about.

NumPy does the operation on the elements' places, so each of its functions means here just what it means there. What is
left is to find a formula that fetches those places.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .node import (
    Level,
    Node,
    TraceError,
    broadcast,
    choose,
    constant,
    infix,
    reduced,
    squashed,
    subscript,
    transposed,
    where,
)

Places = NDArray[np.intp]

# The most comparisons in a move that slices cannot express.
MOST_COMPARISONS = 1 << 16


def places_in(array: Node, first: int = 0) -> Places:
    return np.arange(first, first + array.size).reshape(array.shape)


def take(array: Node, places: Places) -> Node:
    """The elements at these places of the flattened array."""
    if array.value is not None:
        return constant(array.value.ravel()[places].astype(bool if array.is_bool else float))
    if places.size == 0:
        return constant(np.zeros(places.shape))
    if places.ndim == 0:
        if not array.shape:
            return array
        entries = [str(index) for index in np.unravel_index(int(places), array.shape)]
        return replace(subscript(array, entries, ()), origin=(array, int(places)))
    fewer = squashed(places)
    return broadcast(_sliced(array, fewer) or _gathered(array, fewer), places.shape)


def assemble(arrays: list[Node], places: Places) -> Node:
    """`take` from arrays that are flattened and laid end to end."""
    ends = np.cumsum([array.size for array in arrays])
    used, owners = np.unique(np.searchsorted(ends, places, side="right"), return_inverse=True)
    owners = owners.reshape(places.shape)
    if len(used) <= 1:
        owner = used[0] if len(used) else 0
        return take(arrays[owner], places - (ends[owner] - arrays[owner].size))
    _check_cost(len(used) * places.size)
    pieces = [
        _piece(arrays[owner], places - (ends[owner] - arrays[owner].size), owners == number)
        for number, owner in enumerate(used)
    ]
    return broadcast(choose(constant(squashed(owners)), pieces), places.shape)


def _piece(array: Node, places: Places, matters: NDArray[np.bool_]) -> Node:
    """Broadcasts to `take(array, places)` where that matters."""
    # Whatever is fetched elsewhere, it is cheapest to leave the elements where they are.
    if array.shape == places.shape and (places == places_in(array))[matters].all() and matters.sum() > 1:
        return array
    for axis in range(places.ndim):
        common = places.max(axis, where=matters, initial=0, keepdims=True)
        if (places == common)[matters].all():
            places, matters = common, np.asarray(matters.any(axis, keepdims=True))
    return take(array, np.where(matters, places, places[matters][0]))


def _sliced(array: Node, places: Places) -> Node | None:
    """As subscripts, perhaps transposed, if it is no more than that."""
    if direct := _subscripted(array, places):
        return direct
    backwards = _subscripted(array, places.T)
    return backwards and transposed(backwards)


def _subscripted(array: Node, places: Places) -> Node | None:
    """Guesses the subscripts from the first step along each axis, and checks them."""
    corner = np.array(np.unravel_index(places.flat[0], array.shape), dtype=int)
    key: list[int | slice | None] = []
    done = 0
    for axis, length in enumerate(places.shape):
        if length == 1:
            key.append(None)
            continue
        steps = np.unravel_index(places.flat[math.prod(places.shape[axis + 1 :])], array.shape) - corner
        (moving,) = np.nonzero(steps)
        if len(moving) != 1 or moving[0] < done:
            return None
        start, step = int(corner[moving[0]]), int(steps[moving[0]])
        stop = start + (length - 1) * step + (1 if step > 0 else -1)
        key += [*map(int, corner[done : moving[0]]), slice(start, stop if stop >= 0 else None, step)]
        done = moving[0] + 1
    key += map(int, corner[done:])
    if not np.array_equal(places_in(array)[tuple(key)], places):
        return None
    if places.shape == array.shape and np.array_equal(places, places_in(array)):
        return array
    lengths = iter(array.shape)
    return subscript(array, ["None" if one is None else entry(one, next(lengths)) for one in key], places.shape)


def entry(index: int | slice, length: int) -> str:
    """A subscript of an axis of this length."""
    if not isinstance(index, slice):
        return str(range(length)[index])
    start, stop, step = index.indices(length)
    if (start, stop, step) == (0, length, 1):
        return ":"
    return f"{start}:{stop if stop >= 0 else ''}" + (f":{step}" if step != 1 else "")


def _gathered(array: Node, places: Places) -> Node:
    # Single elements are also all that may be read of a row, whose other columns can hold text.
    wanted, numbers = np.unique(places, return_inverse=True)
    if len(wanted) < array.size:
        _check_cost(len(wanted) * places.size)
        return choose(constant(numbers.reshape(places.shape)), [take(array, place) for place in wanted])
    _check_cost(array.size * places.size)
    new_axes = len(array.shape)
    entries = [":"] * places.ndim + ["None"] * new_axes
    asked = subscript(constant(places), entries, places.shape + (1,) * new_axes)
    found = where(infix("==", Level.COMPARISON, asked, constant(places_in(array))), array, constant(0))
    for _ in range(new_axes):
        found = reduced("sum", found, len(found.shape) - 1)
    return replace(found, is_bool=array.is_bool)


def _check_cost(comparisons: int) -> None:
    if comparisons > MOST_COMPARISONS:
        raise TraceError(
            "arrays of this size cannot be reshaped, joined or indexed by an array; give the position's parts their "
            "shapes with `variables=`, use slices and `np.roll`, or put the data in a table and index by `row`"
        )
