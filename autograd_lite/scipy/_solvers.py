"""Running one of SciPy's solvers on values, and tying its solution to the tensors in the problem.

The tensors may be anywhere: in `args`, in a closure, in a Module. So a problem is taken apart into
its arrays and a recipe, which puts it together again around other arrays.
"""

import dis
import functools
import inspect
from collections.abc import Sequence
from types import CellType, FunctionType, MethodType

import numpy as np

from ..core.arrays import NUMBERS
from ..core.complexes import is_complex, side_by_side
from ..core.graph import Array, Function, Operation, Settings, observer, recording, setting
from ..core.record import recorded
from ..core.tensor import Tensor, is_tracked, values_of, wrap
from ..core.trees import Tree, leaves
from ..transforms.effects import dry_run_under_way
from ..transforms.primitives import primitive
from ._dropin import has_ours, is_ours

_SOLVERS: dict[str, tuple[Function, Function]] = {}


def _function(bare: FunctionType, cells: Tree, defaults: Tree, named: Tree) -> FunctionType:
    function = FunctionType(bare.__code__, bare.__globals__, None, defaults, cells)
    function.__kwdefaults__ = named
    return function


_MAKERS: dict[str, Function] = {
    "list": lambda *parts: list(parts),
    "tuple": lambda *parts: parts,
    "named tuple": lambda kind, *parts: kind(*parts),
    "dict": lambda *pairs: dict(pairs),
    "cell": CellType,
    "function": _function,
    "method": MethodType,
    "partial": lambda function, args, named: functools.partial(function, *args, **named),
    "module": lambda module, parameters: module.with_parameters(parameters),
}


def _parts(x: Tree) -> tuple[str, Sequence[Tree], Sequence[Tree]]:
    """The maker of `x`, and its arguments: those to pass as they are, and those to look into."""
    if isinstance(x, list | tuple):
        maker = "list" if isinstance(x, list) else "tuple"
        return ("named tuple", [type(x)], x) if hasattr(x, "_make") else (maker, [], x)
    if isinstance(x, dict):
        return "dict", [], list(x.items())
    if type(x) is CellType and x != CellType():  # which is an empty one
        return "cell", [], [x.cell_contents]
    if type(x) is FunctionType and not hasattr(x, "operation"):
        cells = tuple(CellType() for _ in x.__closure__ or ())
        bare = FunctionType(x.__code__, x.__globals__, closure=cells)
        return "function", [bare], [x.__closure__, x.__defaults__, x.__kwdefaults__]
    if type(x) is MethodType:
        return "method", [], [x.__func__, x.__self__]
    if type(x) is functools.partial:
        return "partial", [], [x.func, x.args, x.keywords]
    is_module = hasattr(type(x), "with_parameters")
    return ("module", [x], [x.named_parameters(frozen=False)]) if is_module else ("", [], [])


def _may_change(x: Tree) -> bool:
    """Whether it is a function that may keep a count or a log in the variables around it."""
    if type(x) is CellType:
        return isinstance(x.cell_contents, list | dict) and not has_ours(x.cell_contents)
    steps = dis.get_instructions(x) if type(x) is FunctionType else ()
    return any(s.opname == "STORE_DEREF" and s.argval in x.__code__.co_freevars for s in steps)


def _recipe(x: Tree, arrays: list[Array], within: tuple[int, ...] = ()) -> Tree:
    """How to make `x` from the `arrays`, which this adds to."""
    if is_ours(x) and isinstance(x, (Tensor, np.ndarray, *NUMBERS)):
        arrays.append(x)
        return "array", len(arrays) - 1
    maker, fixed, parts = ("", [], []) if id(x) in within else _parts(x)
    count, recipes = len(arrays), [_recipe(part, arrays, (*within, id(x))) for part in parts]
    # What a compiled function makes does not outlast its dry run, so each run makes it anew.
    if len(arrays) > count or (maker and dry_run_under_way.get() and not _may_change(x)):
        return maker, *[("as it is", part) for part in fixed], *recipes
    return "as it is", x


def _made(recipe: Tree, arrays: Sequence[Array]) -> Tree:
    if recipe[0] not in _MAKERS:
        return arrays[recipe[1]] if recipe[0] == "array" else recipe[1]
    return _MAKERS[recipe[0]](*(_made(part, arrays) for part in recipe[1:]))


def _on_values(func: Function, /, *args: Array) -> Array:
    if any(map(is_tracked, leaves(result := func(*args)))):
        raise TypeError("The solver's function reaches a tracked tensor. Pass that in args=.")
    return result


def _run(theirs: Function, problem: Settings) -> Array:
    return theirs(**problem | {"func": functools.partial(_on_values, problem["func"])})


def _solve(*given: Array, name: str, recipe: Tree, tracked: Sequence[int]) -> tuple[Array, Array]:
    """The solution, and its Jacobian by the `tracked` arrays, end to end."""
    (theirs, jacobian_of), arrays = _SOLVERS[name], [np.array(x)[()] for x in given]
    problem = {key: x for key, x in _made(recipe, arrays).items() if key != "full_output"}
    solution = np.asarray(_run(theirs, problem))
    if not tracked:
        return solution, np.zeros(0)

    def problem_at(point: Array) -> Settings:
        moved, start = list(arrays), 0
        for k, like in zip(tracked, sides, strict=True):
            x = point[start : (start := start + like.size)].reshape(like.shape)
            moved[k] = x[..., 0] + 1j * x[..., 1] if is_complex(arrays[k]) else x
        return _made(recipe, moved)

    sides = [side_by_side(arrays[k]) for k in tracked]
    point = np.concatenate(sides, None, dtype=float)
    with setting(observer, None):  # a checker has no use for these graphs, and would slow them
        slopes = jacobian_of(problem_at, point, solution)
    return solution, slopes.reshape(solution.size, point.size)


def _refuse(*args: object) -> None:
    raise NotImplementedError("odeint, fsolve and fixed_point have first derivatives only.")


def _nearby(x: Array, point: Array, solution: Array, slopes: Array) -> Array:
    """The solution, which was found at `point`. Only gradcheck asks for it at another `x`."""
    return solution + (np.nan_to_num(slopes) @ np.nan_to_num(x - point)).reshape(solution.shape)


def _rule(g: Array, out: Array, x: Array, point: Array, solution: Array, slopes: Array) -> Array:
    return g.ravel() @ _slopes(x, slopes)


_slopes = recorded(Operation("solver's slopes", lambda x, slopes: slopes, [_refuse], built_in=True))
_tied = recorded(Operation("solution", _nearby, [_rule], built_in=True, approximate=True))


def solver(theirs: Function, jacobian_of: Function) -> Function:
    """`jacobian_of(problem_at, point, solution)` differentiates the solution by the vector `point`.

    `problem_at(point)` gives the solver's arguments by name, with parts of `point` as the tensors.
    """
    # Unlike the rest of this package, a primitive is called at each run of compiled code.
    name, solve = theirs.__name__, primitive(None, takes_complex=True)(_solve)
    _SOLVERS[name] = theirs, jacobian_of

    @functools.wraps(theirs, assigned=("__name__", "__doc__"))
    def call(*args: object, **settings: object) -> Array:
        theirs, arrays = _SOLVERS[name][0], list[Array]()
        problem = inspect.signature(theirs).bind(*args, **settings).arguments
        recipe = _recipe(problem, arrays)
        if recipe[0] == "as it is":
            return _run(theirs, problem)
        values = list(map(values_of, arrays))
        tracked = [k for k, x in enumerate(arrays) if is_tracked(x) and recording.get()]
        solution, slopes = solve(*values, name=name, recipe=recipe, tracked=tracked)
        if tracked:
            point = np.concatenate([side_by_side(arrays[k]).ravel() for k in tracked])
            solution = _tied(point, values_of(point), solution, slopes)
        elif any(isinstance(x, Tensor) for x in arrays):
            solution = wrap(solution)
        if problem.get("full_output"):
            return solution, *theirs(**_made(recipe, [np.array(x)[()] for x in values]))[1:]
        return solution

    return call
