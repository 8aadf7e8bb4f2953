"""When `autograd_lite.numpy.zeros` and its kin give a tensor, which can take tracked values."""

from .graph import Array, Function, mode

buffers_wanted = mode("buffers", False)


def call_with_buffers(wanted: bool, f: Function, /, *args: object, **settings: object) -> Array:
    """`f(*args, **settings)`. Unlike `with setting(...)`, compiled code can reach this."""
    token = buffers_wanted.set(wanted)
    try:
        return f(*args, **settings)
    finally:
        buffers_wanted.reset(token)
