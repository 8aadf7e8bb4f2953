"""The table through which operators and `np.*` calls find their implementation. ops/ fills it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from .complexes import TAKES_COMPLEX, for_reals
from .graph import Function, Operation

F = TypeVar("F", bound=Function)

FUNCTIONS: dict[object, Function] = {}
OPERATIONS: dict[str, Operation] = {}
QUERIES: set[Function] = set()  # functions with no gradient, such as np.argmax
# What NumPy hands to no tensor, such as np.array, for autograd_lite.numpy and for `like=`.
CONSTRUCTORS: dict[Function, Function] = {}

# Sample calls, which the tests run. In `lambda f, r: f(r(3, 4), axis=0)`, `f` is the function
# and `r(*shape, low=0.2, high=0.8)` makes a random array to differentiate with respect to.
EXAMPLES: dict[object, Sequence[Function]] = {}


def _name_of(key: object) -> str:
    return (
        ".".join(map(_name_of, key)) if type(key) is tuple else getattr(key, "__name__", str(key))
    )


def implements(*functions: object, examples: Sequence[Function]) -> Callable[[F], F]:
    """Register what runs when one of NumPy's `functions` meets a tensor."""

    def register(implementation: F) -> F:
        for function in functions:
            # An operation looks at its inputs itself, which saves a call.
            is_safe = (name := _name_of(function)) in TAKES_COMPLEX or hasattr(
                implementation, "operation"
            )
            FUNCTIONS[function] = implementation if is_safe else for_reals(name, implementation)
            EXAMPLES[function] = examples
        return implementation

    return register


def with_examples(*examples: Function) -> Callable[[F], F]:
    """Register sample calls for a function of our own, which NumPy does not have."""

    def register(function: F) -> F:
        EXAMPLES[function] = examples
        return function

    return register
