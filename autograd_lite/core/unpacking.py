"""What a picture needs to read the names in `mu, log_var = net(x)`.

It is part of the engine because compiled code may not look at frames itself.
"""

import sys
from types import CodeType

from .tensor import node_of


def taker_of(result: object) -> tuple[CodeType, int, object]:
    """The instruction that called our caller, and the serials of `result`, nested as it is."""
    frame = sys._getframe(2)
    return frame.f_code, frame.f_lasti, _serials(result)


def _serials(result: object) -> object:
    if isinstance(result, tuple | list):
        return [_serials(x) for x in result]
    return (node := node_of(result)) and node.serial
