"""The array that a model's function is called with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .moves import Places, assemble, entry, places_in, take
from .node import Node, Shape, TraceError, constant, subscript, where

# What each of NumPy's and SciPy's ufuncs becomes, by its name; and each of NumPy's other functions.
UFUNCS: dict[str, Callable[..., Traced]] = {}
REDUCTIONS: dict[str, Callable[..., Traced]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

# The methods that do what NumPy's function of the same name does.
METHODS = (
    "all any clip copy cumsum diagonal dot max mean min prod ravel repeat round squeeze std sum swapaxes take trace var"
).split()
NO_BRANCH = (
    "the function is traced once, so a value that depends on the position cannot decide an `if`, a `while`, `and`, "
    "`or`, `min` or `max`; write `np.where(x > 0, a, b)`, `(a > 0) & (b > 0)` or `np.maximum(a, b)`"
)
NO_NUMBER = (
    "a value that depends on the position is no Python number, and does not fit into an ordinary array; write `np.exp` "
    "for `math.exp`, leave out `float(…)` and `dtype=float`, and build an array with `np.stack([a, b])`, or assign "
    "into `np.zeros_like(x)` in place of `np.zeros(n)`"
)
NO_INTEGER = (
    "a traced value is no Python integer; index with it as it is, as in `z[row[-1]]`, and to index a constant array, "
    "give that in `parameters=` and take it as an argument"
)


class Memory:
    """What an array shares with its views. An assignment puts another node in it."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._places: Places | None = None

    @property
    def places(self) -> Places:
        if self._places is None:
            self._places = places_in(self.node)
        return self._places


class Traced(NDArrayOperatorsMixin):
    """Stands for an array while a function is traced."""

    # So that `series * x` comes here.
    __pandas_priority__ = 5000

    def __init__(self, node: Node, view_of: tuple[Memory, Places] | None = None) -> None:
        self._places: Places | None
        self._memory, self._places = view_of or (Memory(node), None)
        # The node is right for as long as the memory holds what it did then.
        self._cached, self._seen = node, self._memory.node

    @property
    def _node(self) -> Node:
        if self._seen is not (now := self._memory.node):
            self._cached, self._seen = now if self._places is None else take(now, self._places), now
        return self._cached

    @property
    def shape(self) -> Shape:
        return self._cached.shape

    @property
    def ndim(self) -> int:
        return len(self._cached.shape)

    @property
    def size(self) -> int:
        return self._cached.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self._cached.is_bool else float)

    @property
    def T(self) -> Traced:
        return moved(self, np.transpose)

    def reshape(self, *shape: Any, **options: Any) -> Traced:
        return moved(self, lambda places: places.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Traced:
        return moved(self, lambda places: places.transpose(*axes))

    def flatten(self, order: Any = "C") -> Traced:
        return moved(self, lambda places: places.flatten(order))

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        kind, plain = np.dtype(dtype).kind, lift(self)
        if kind == "b":
            return UFUNCS["not_equal"](plain, 0)
        is_whole_already = kind == "f" or self._node.is_bool
        return Traced(replace(self._node, is_bool=False)) if is_whole_already else UFUNCS["trunc"](plain)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *arguments, **options: getattr(np, name)(self, *arguments, **options)
        # On an array of objects, `np.exp` calls each one's `exp`.
        if name in UFUNCS:
            return lambda *others: UFUNCS[name](self, *others)
        raise AttributeError(f"a traced array has no `{name}`")

    def __len__(self) -> int:
        if not self._cached.shape:
            raise TypeError("a number has no length")
        return self._cached.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, Traced) for part in parts):
            return Traced(_looked_up(self._node, parts))
        return moved(self, lambda places: places[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        new = node_of(value)
        if isinstance(key, Traced) and key._node.is_bool and key._node.shape == self._node.shape and new.size == 1:
            key, new = ..., where(key._node, new, self._node)
        elif any(isinstance(part, Traced) for part in (key if isinstance(key, tuple) else (key,))):
            raise TraceError("a traced value cannot say where to assign; write `out = np.where(condition, new, out)`")
        old = self._memory.node
        sources = places_in(old)
        targets = np.asarray(_places_of(self)[key])
        fitted = np.empty_like(targets)
        fitted[...] = places_in(new, old.size)
        sources.flat[targets.ravel()] = fitted.ravel()
        if old.is_bool and not new.is_bool:
            new = node_of(Traced(new).astype(bool))
        self._memory.node = replace(assemble([old, new], sources), is_bool=old.is_bool)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Traced:
        name = ufunc.__name__
        if method == "reduce" and name in REDUCTIONS:
            result = REDUCTIONS[name](*inputs, **{"axis": 0, **options})
        elif method == "outer" and name in UFUNCS and not options:
            left, right = map(lift, inputs)
            result = UFUNCS[name](left[(..., *[None] * right.ndim)], right)
        elif method != "__call__" or name not in UFUNCS:
            raise unsupported(name if method == "__call__" else f"{name}.{method}")
        elif set(options) - {"dtype"}:
            raise TraceError(f"`{name}` cannot be traced with `{min(options)}=`; to choose elements, use `np.where`")
        else:
            result = UFUNCS[name](*inputs)
        if out is None:
            return result
        if not isinstance(target := out[0], Traced):
            raise TraceError("an ordinary array cannot take traced values; write `out = out + …` for `out += …`")
        # NumPy's numbers do not change, so `+=` makes a new one.
        if not target._cached.shape:
            return result
        target[...] = result
        return target

    def __array_function__(self, function: Callable[..., Any], _types: Any, arguments: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            raise unsupported(f"{function.__module__}.{function.__name__}".replace("numpy.", "np."))
        return FUNCTIONS[function](*arguments, **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray[Any, Any]:
        """`np.array([a, b])` gives an array of objects, which `node_of` puts together again."""
        if dtype is not None and np.dtype(dtype) != object:
            raise TraceError(NO_NUMBER)
        node = self._node
        elements = np.empty(node.size, object)
        for place in range(node.size):
            elements[place] = Traced(take(node, np.asarray(place)))
        return elements.reshape(node.shape)

    def __bool__(self) -> NoReturn:
        raise TraceError(NO_BRANCH)

    def __float__(self) -> NoReturn:
        raise TraceError(NO_NUMBER)

    def __index__(self) -> NoReturn:
        raise TraceError(NO_INTEGER)

    def __round__(self, decimals: int = 0) -> Any:
        return FUNCTIONS[np.round](self, decimals)

    def __repr__(self) -> str:
        return f"<traced array of shape {self._cached.shape}>"


class Record(Traced):
    """The position or a row, whose parts have names: `row["dose"]` or `row.dose`."""

    def __init__(self, node: Node, places: Mapping[str, Places], parts: Mapping[str, Node]) -> None:
        """`parts` are the formulas of those that have one besides a subscript."""
        super().__init__(node)
        self._named, self._parts, self._original = places, parts, node

    def __getattribute__(self, name: str) -> Any:
        """A column called `size` or `mean` is that column."""
        if not name.startswith("_") and name in self._named:
            return self[name]
        return super().__getattribute__(name)

    def __getitem__(self, key: Any) -> Traced:
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return Traced(take(self._node, np.array([self._find(name) for name in key])))
        if not isinstance(key, str):
            return super().__getitem__(key)
        places = self._find(key)
        is_as_named = key in self._parts and self._node is self._original
        return Traced(self._parts[key] if is_as_named else take(self._node, places))

    def _find(self, name: str) -> Places:
        if name not in self._named:
            raise TraceError(f"there is no `{name}`; the names are: {', '.join(list(self._named)[:20]) or 'none'}")
        return self._named[name]


def unsupported(name: str) -> TraceError:
    return TraceError(
        f"`{name}` cannot be traced; write it with arithmetic, `@`, `np.where`, slices, sums and elementary functions"
    )


def node_of(value: Any) -> Node:
    """Of a traced array, a constant, or lists and arrays of objects that hold both."""
    if isinstance(value, Traced):
        return value._node
    if isinstance(value, list | tuple) and not all(isinstance(item, int | float) for item in value):
        items = [node_of(item) for item in value]
        if any(item.value is None for item in items):
            return joined(items, np.stack)
        return constant([np.asarray(item.value, bool if item.is_bool else float) for item in items])
    array = np.asarray(value)
    if array.dtype != object:
        return constant(array)
    if not all(isinstance(item, Traced | int | float | np.number | np.bool_) for item in array.flat):
        raise TraceError(f"{value!r} is not a number or an array")
    return joined([node_of(item) for item in array.flat], lambda places: np.reshape(places, array.shape))


def lift(value: Any) -> Traced:
    return value if type(value) is Traced else Traced(node_of(value))


def joined(nodes: list[Node], join: Callable[[list[Places]], Any]) -> Node:
    """What a function that only moves elements makes of several arrays. Elements of one array are fetched together."""
    firsts: dict[Node, int] = {}
    size, places = 0, []
    for node in nodes:
        source, place = node.origin or (node, None)
        if source not in firsts:
            firsts[source], size = size, size + source.size
        places.append(places_in(source, firsts[source]) if place is None else np.asarray(firsts[source] + place))
    return assemble(list(firsts), np.asarray(join(places)))


def moved(array: Traced, move: Callable[[Places], Any]) -> Traced:
    """What a function that only moves elements makes of an array. It is a view where NumPy's would be."""
    own = array._memory.places if array._places is None else places_in(array._node)
    node = take(array._node, np.asarray(move(own)))
    shared = move(_places_of(array))
    is_view = isinstance(shared, np.ndarray) and np.may_share_memory(shared, array._memory.places)
    return Traced(node, (array._memory, shared) if is_view else None)


def _places_of(array: Traced) -> Places:
    return array._memory.places if array._places is None else array._places


def _looked_up(array: Node, key: tuple[Any, ...]) -> Node:
    """With an index that a row gives."""
    indices = [part._node for part in key if isinstance(part, Traced)]
    if any(index.is_bool or index.shape for index in indices):
        raise TraceError("only one traced number can be an index; for `x[x > 0]` write `np.where(x > 0, x, 0)`")
    if not all(isinstance(part, Traced | int | np.integer | slice) or part is None or part is ... for part in key):
        raise TraceError("a traced index cannot stand beside an array of indices; apply them one after the other")
    shape = np.broadcast_to(0, array.shape)[tuple(0 if isinstance(part, Traced) else part for part in key)].shape
    skipped = len(array.shape) - sum(part is not None and part is not ... for part in key)
    parts = [one for part in key for one in ([slice(None)] * skipped if part is ... else [part])]
    lengths = iter(array.shape)

    def written(part: Any) -> str:
        if part is None:
            return "None"
        length = next(lengths)
        return "{}" if isinstance(part, Traced) else entry(part, length)

    return subscript(array, [written(part) for part in parts], shape, *indices)
