"""From a NumPy function to the text of a formula.

The function is called once with `Traced` arrays. NumPy hands each operation on them to `ufuncs` or `functions`, which
build a graph of `Node`s, and `Script` writes that in the language of model files.
"""

from . import functions, ufuncs  # noqa: F401 (they fill the tables of `array`)
from .calls import Scope
from .functions import logsumexp
from .node import Node, TraceError
from .script import Script

__all__ = ["Node", "Scope", "Script", "TraceError", "logsumexp"]
