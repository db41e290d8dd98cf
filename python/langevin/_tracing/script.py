"""Graphs as the text of a model file."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .node import Level, Node, TraceError

# A formula that is used twice gets a name unless it is shorter than this. The engine computes it once either way.
SHORTEST_SHARED = 16
# Well within the language's limits on one formula.
LONGEST, DEEPEST = 20_000, 40


@dataclass(frozen=True)
class Piece:
    text: str
    level: Level = Level.ATOM
    depth: int = 0


class Script:
    """Writes formulas that share their definitions and parameters, which get names that are not `taken`."""

    def __init__(self, roots: Iterable[Node], taken: Iterable[str], is_whole_model: bool = True) -> None:
        self.definitions: dict[str, str] = {}
        self.parameters: dict[str, Any] = {}
        self._taken = {name.lower() for name in taken}
        self._is_whole_model = is_whole_model
        self._numbers: dict[Node, int] = {}
        self._uses: Counter[int] = Counter()
        self._pieces: dict[int, Piece] = {}
        self._counters = {letter: itertools.count(1) for letter in "uc"}
        equals: dict[tuple[Any, ...], int] = {}
        for root in roots:
            for node in _from_the_leaves(root, self._numbers):
                operands = tuple(self._numbers[operand] for operand in node.operands)
                key = (node.text, node.shape, operands, None if node.value is None else node.value.tobytes())
                if key not in equals:
                    equals[key] = len(equals)
                    self._uses.update(operands)
                self._numbers[node] = equals[key]
            self._uses[self._numbers[root]] += 1
        self._written: set[Node] = set()

    def formula(self, root: Node) -> str:
        """Adds the definitions that it needs."""
        for node in _from_the_leaves(root, self._written):
            self._written.add(node)
            if (number := self._numbers[node]) not in self._pieces:
                self._pieces[number] = self._piece(node, is_shared=self._uses[number] > 1)
        return self._pieces[self._numbers[root]].text

    def _piece(self, node: Node, is_shared: bool) -> Piece:
        if node.size == 0:
            raise TraceError("an array in a formula cannot be empty")
        if not node.operands:
            return Piece(node.text, node.level) if node.text else Piece(self._parameter(node))
        texts, depth = [], 0
        for operand, need in zip(node.operands, node.needs or itertools.repeat(Level.OR), strict=False):
            piece = self._pieces[self._numbers[operand]]
            texts.append(f"({piece.text})" if piece.level < need else piece.text)
            # A chain of one level is flat.
            is_flat = piece.level == node.level == need and node.level <= Level.PRODUCT
            depth = max(depth, piece.depth + (not is_flat))
        text = node.text.format(*texts)
        is_too_large = len(text) > LONGEST or depth > DEEPEST
        if not self._is_whole_model:
            if is_too_large:
                raise TraceError(
                    "this is too long for one formula; give it to the model in `define=`, and name it here"
                )
        elif is_too_large or (is_shared and len(text) >= SHORTEST_SHARED):
            name = self._new_name("u")
            self.definitions[name] = text
            return Piece(name)
        return Piece(text, node.level, depth)

    def _parameter(self, node: Node) -> str:
        if not self._is_whole_model or node.value is None:
            raise TraceError(
                "only a model can hold a constant array; give it in `parameters=`, and take it as an argument"
            )
        name = self._new_name("c")
        self.parameters[name] = node.value.tolist()
        return name

    def _new_name(self, letter: str) -> str:
        return next(name for number in self._counters[letter] if (name := f"{letter}{number}") not in self._taken)


def _from_the_leaves(root: Node, done: Any) -> Iterator[Node]:
    """Each node that is not `done`, after its operands. A loop in Python makes graphs too deep for recursion."""
    waiting = [root]
    while waiting:
        node = waiting[-1]
        if node in done:
            waiting.pop()
        elif missing := [operand for operand in node.operands if operand not in done]:
            waiting += reversed(missing)
        else:
            yield waiting.pop()
