"""Operations that only move elements about.

NumPy does the operation on the elements' places, so each of its functions means here just what it means there. What is
left is to find a formula that fetches those places.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .node import Node, broadcast, constant, reshaped, squashed, subscript, transposed

Places = NDArray[np.intp]

# Up to so many slices are joined, which needs no list of indices.
MOST_SLICES = 4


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
    return broadcast(_sliced(array, fewer) or _from_flat(array, fewer), places.shape)


def assemble(arrays: list[Node], places: Places) -> Node:
    """`take` from arrays that are flattened and laid end to end."""
    if places.size == 0:
        return constant(np.zeros(places.shape))
    starts = np.cumsum([0, *(array.size for array in arrays)])
    flat = places.ravel()
    owners = np.searchsorted(starts, flat, side="right") - 1
    cuts = np.flatnonzero(np.diff(owners)) + 1
    if len(cuts) == 0:
        return take(arrays[owners[0]], places - starts[owners[0]])
    if len(cuts) < len(arrays) + MOST_SLICES:
        runs = zip(owners[[0, *cuts]], np.split(flat, cuts), strict=True)
        return reshaped(_concatenated([take(arrays[owner], run - starts[owner]) for owner, run in runs]), places.shape)
    wanted, order = np.unique(flat, return_inverse=True)
    return take(assemble(arrays, wanted), order.reshape(places.shape))


def _concatenated(vectors: list[Node]) -> Node:
    def written(vector: Node) -> Node:
        """One number needs no parameter."""
        is_literal = vector.value is not None and vector.size == 1
        return subscript(take(vector, np.asarray(0)), ["None"], (1,)) if is_literal else vector

    if len(vectors) == 1:
        return vectors[0]
    text, length = f"concatenate({', '.join(['{}'] * len(vectors))})", sum(vector.size for vector in vectors)
    return Node(text, (length,), tuple(map(written, vectors)), is_bool=all(vector.is_bool for vector in vectors))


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


def _from_flat(array: Node, places: Places) -> Node:
    flat = places.ravel()
    for whole, order in ((array, places_in(array)), (transposed(array), places_in(array).T)):
        if np.array_equal(order.ravel(), flat):
            return reshaped(whole, places.shape)
    vector = reshaped(array, (array.size,))
    if direct := _subscripted(vector, flat):
        return reshaped(direct, places.shape)
    if backwards := _subscripted(vector, places.T.ravel()):
        return transposed(reshaped(backwards, places.shape[::-1]))
    cuts = np.flatnonzero(np.diff(flat) != 1) + 1
    # A row is read only where it is wanted, since its other columns may hold text.
    if len(cuts) < MOST_SLICES or array.text == "row":
        return reshaped(_concatenated([take(vector, run) for run in np.split(flat, cuts)]), places.shape)
    # The language would read `A[0][list]` as `A[0, list]`.
    listed = Node(
        "reshape({}, -1)[{}]" if array.operands or vector is not array else "{}[{}]",
        flat.shape,
        (array, constant(flat)),
        is_bool=array.is_bool,
    )
    return reshaped(listed, places.shape)
