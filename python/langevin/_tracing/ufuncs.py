"""NumPy's and SciPy's functions of each element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import UFUNCS, Traced, lift, node_of
from .node import Level, Node, TraceError, elementwise, infix

# Those that the language has, under its own names.
NAMES = {
    **{name: name for name in "sign floor ceil sqrt hypot exp expm1 log log1p log2 log10 erf erfc".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh".split()},
    **{f"arc{name}": f"a{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{"absolute": "abs", "fabs": "abs", "rint": "round", "remainder": "mod", "minimum": "min", "maximum": "max"},
    **{"expit": "sigmoid", "gammaln": "lgamma"},
}
COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}


def call(name: str, *arguments: Any) -> Traced:
    nodes = [node_of(argument) for argument in arguments]
    is_bool = name in ("min", "max") and all(node.is_bool for node in nodes)
    return Traced(elementwise(f"{name}({', '.join(['{}'] * len(nodes))})", *nodes, is_bool=is_bool))


def _calling(name: str) -> Callable[..., Traced]:
    return lambda *arguments: call(name, *arguments)


def _operator(symbol: str, level: Level, of_bools: tuple[str, Level] | None = None) -> Callable[..., Traced]:
    def apply(left: Any, right: Any) -> Traced:
        first, second = node_of(left), node_of(right)
        return Traced(
            infix(*of_bools if of_bools and first.is_bool and second.is_bool else (symbol, level), first, second)
        )

    return apply


def _comparison(symbol: str) -> Callable[..., Traced]:
    def operand(value: Any) -> Node:
        if not isinstance(value, str):
            return node_of(value)
        quote = '"' if "'" in value else "'"
        if quote in value:
            raise TraceError(f"a label cannot hold both kinds of quote, as {value!r} does")
        return Node(quote + value + quote, ())

    return lambda left, right: Traced(infix(symbol, Level.COMPARISON, operand(left), operand(right)))


def _bitwise(logical: str) -> Callable[..., Traced]:
    def apply(*arguments: Any) -> Traced:
        if not all(node_of(argument).is_bool for argument in arguments):
            raise TraceError("`&`, `|`, `^` and `~` join comparisons, as in `(x > 0) & (x < 1)`; a power is `x**2`")
        return UFUNCS[logical](*arguments)

    return apply


def _power(base: Any, exponent: Any) -> Traced:
    needs = (Level.ATOM, Level.SIGN)
    return Traced(elementwise("{}^{}", node_of(base), node_of(exponent), level=Level.POWER, needs=needs))


def _matmul(left: Any, right: Any) -> Traced:
    first, second = node_of(left), node_of(right)
    if not first.shape or not second.shape or first.shape[-1] != second.shape[-2:][0]:
        raise TraceError(f"`@` cannot multiply the shapes {first.shape} and {second.shape}")
    columns = second.shape[-1:] if len(second.shape) > 1 else ()
    shape = np.broadcast_shapes(first.shape[:-2], second.shape[:-2]) + first.shape[-2:-1] + columns
    product = Traced(Node("{} @ {}", shape, (first, second), Level.PRODUCT, (Level.PRODUCT, Level.SIGN)))
    return product.astype(bool) if first.is_bool and second.is_bool else product


def _logaddexp(left: Any, right: Any) -> Traced:
    for zero, other in ((left, right), (right, left)):
        if isinstance(zero, int | float) and zero == 0:
            return call("softplus", other)
    return call("logaddexp", left, right)


def _lifted(function: Callable[..., Any]) -> Callable[..., Traced]:
    return lambda *arguments: lift(function(*(lift(argument).astype(float) for argument in arguments)))


# Those that are written in terms of others.
COMPOSED: dict[str, Callable[..., Any]] = {
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "square": lambda a: a**2,
    "reciprocal": lambda a: 1 / a,
    "cbrt": lambda a: np.sign(a) * abs(a) ** (1 / 3),
    "exp2": lambda a: np.exp(a * math.log(2)),
    "trunc": lambda a: call("if", a < 0, np.ceil(a), np.floor(a)),
    "floor_divide": lambda a, b: np.rint((a - a % b) / b),
    "fmod": lambda a, b: np.sign(a) * (abs(a) % abs(b)),
    "copysign": lambda a, b: call("if", b < 0, -abs(a), abs(a)),
    "heaviside": lambda a, at_zero: call("if", a == 0, at_zero, a > 0),
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "degrees": lambda a: a * (180 / math.pi),
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "logical_not": lambda a: a == 0,
    "vecdot": lambda a, b: np.sum(a * b, axis=-1),
    "logit": lambda a: np.log(a) - np.log1p(-a),
    "log_expit": lambda a: -call("softplus", -a),
    "ndtr": lambda a: call("erfc", a * -math.sqrt(0.5)) / 2,
    "betaln": lambda a, b: call("lgamma", a) + call("lgamma", b) - call("lgamma", a + b),
    "xlogy": lambda a, b: call("if", a == 0, 0, a * np.log(b)),
    "xlog1py": lambda a, b: call("if", a == 0, 0, a * np.log1p(b)),
}

UFUNCS.update({name: _calling(ours) for name, ours in NAMES.items()})
UFUNCS.update({name: _comparison(symbol) for name, symbol in COMPARISONS.items()})
UFUNCS.update({name: _lifted(function) for name, function in COMPOSED.items()})
UFUNCS.update(
    # In NumPy the sum of two truth values is their `or`.
    add=_operator("+", Level.SUM, of_bools=("or", Level.OR)),
    subtract=_operator("-", Level.SUM),
    multiply=_operator("*", Level.PRODUCT, of_bools=("and", Level.AND)),
    divide=_operator("/", Level.PRODUCT),
    negative=lambda a: Traced(elementwise("-{}", node_of(a), level=Level.SIGN, needs=(Level.POWER,))),
    power=_power,
    float_power=_power,
    matmul=_matmul,
    logaddexp=_logaddexp,
    logical_and=_operator("and", Level.AND),
    logical_or=_operator("or", Level.OR),
    bitwise_and=_bitwise("logical_and"),
    bitwise_or=_bitwise("logical_or"),
    bitwise_xor=_bitwise("logical_xor"),
    invert=_bitwise("logical_not"),
)
