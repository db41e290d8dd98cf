"""A result's attributes and arrays, as the engine hands them over, to and from a tree of xarray's."""

from collections import defaultdict
from typing import Any, TypeVar

import numpy as np
import xarray

Tree = TypeVar("Tree", bound=xarray.DataTree)
Axes = list[tuple[str, int]]
# The attributes, the axes without coordinates that lie in the file's root, and the arrays. Values are flat.
Parts = tuple[list[tuple[str, Any]], Axes, list[tuple[str, Axes, Any]]]


def tree_of(parts: Parts, kind: type[Tree]) -> Tree:
    attributes, root_axes, arrays = parts
    groups: dict[str, dict[str, xarray.Variable]] = defaultdict(dict, {"": {}})
    for path, axes, values in arrays:
        group, _, name = path.rpartition("/")
        shaped = np.asarray(values, str if isinstance(values, list) else None).reshape([length for _, length in axes])
        groups[group][name] = xarray.Variable([axis for axis, _ in axes], shaped)

    def grown(node: xarray.DataTree, prefix: str) -> xarray.DataTree:
        """The constructor would copy the children."""
        below = (path.removeprefix(prefix) for path in groups if path and path.startswith(prefix))
        if names := dict.fromkeys(path.partition("/")[0] for path in below):
            nodes = {name: xarray.DataTree(xarray.Dataset(groups.get(prefix + name))) for name in names}
            node.children = {name: grown(child, f"{prefix}{name}/") for name, child in nodes.items()}
        return node

    tree = kind(xarray.Dataset(groups[""], attrs={name: value[0] for name, value in attributes}))
    grown(tree, "")
    tree.encoding["root_axes"] = root_axes
    return tree


def parts_of(tree: xarray.DataTree, **attributes: Any) -> Parts:
    """With these attributes in place of its own."""
    arrays = []
    for node in tree.subtree:
        own = node.to_dataset(inherit=False)
        prefix = "" if node is tree else f"{node.relative_to(tree)}/"
        for name in [*own.coords, *own.data_vars]:
            variable = own.variables[name]
            axes = [(str(axis), length) for axis, length in zip(variable.dims, variable.shape, strict=True)]
            arrays.append((f"{prefix}{name}", axes, _flat(variable.values)))
    used = {axis for _, axes, _ in arrays for axis in axes}
    root_axes = [axis for axis in tree.encoding.get("root_axes", []) if axis in used and axis[0] not in tree.coords]
    values = {name: _flat(value) for name, value in (tree.attrs | attributes).items()}
    return [(str(name), value) for name, value in values.items() if len(value) == 1], root_axes, arrays


def _flat(values: Any) -> Any:
    if isinstance(values, str):
        return [values]
    array = np.ravel(values)
    return array.tolist() if array.dtype.kind in "UOT" else array.astype(np.uint8) if array.dtype == bool else array
