"""A compiled function answers as the plain one does, whatever Python asks of its objects.

Each expression is put to each kind of object, and each program to a series of changes.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import math
import numbers  # noqa: F401  (the expressions use it)
import operator
import sys
import types
import typing
import warnings
from unittest import mock

import numpy as np
import pytest
from scenarios import Scenarios, parameter

import autograd_lite as ag
from autograd_lite.compiler.capture import known
from autograd_lite.compiler.capture.bytecode import uses_is

X = np.array([1.0, 2.0, 3.0])


@dataclasses.dataclass
class Point:
    x: float
    y: float = 0.0


class Space(types.SimpleNamespace):
    pass


class Colour(enum.Enum):
    RED, BLUE = 1, 2


def plain_function(x):
    return x


def described(x):
    """Enough of `x` to tell any two results apart, short of rounding."""
    if isinstance(x, ag.Tensor):
        return "tensor", described(x.data)
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fiubc":
        values = np.round(x, 9) if x.dtype == np.float64 else x
        return isinstance(x, np.ndarray), x.dtype, x.shape, repr(values.tolist())
    if isinstance(x, list | tuple):
        return type(x), [described(part) for part in x]
    if type(x) is dict:
        return [(described(key), described(part)) for key, part in x.items()]
    if type(x) is float:
        return repr(round(x, 9))
    return repr(x) if isinstance(x, int | str | type | None) else type(x)


def outcome(f, *args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return described(f(*args))
    except Exception as error:
        return type(error)


def disagreements(expressions, kinds, native=False):
    """Each kind makes the kth of a series of objects, so numbers become inputs on the way."""
    found = []
    for expression in expressions:
        f = eval(f"lambda a: {expression}")
        for name, make in kinds.items():
            compiled = ag.compile(f, native=native)
            for k in (1, 2, 3, 3):
                got, expected = outcome(compiled, make(k)), outcome(f, make(k))
                if got != expected:
                    found.append((expression, name, k, got, expected))
                    break
    return found


VALUES = {
    "float": lambda k: k - 1.5,
    "int": lambda k: k - 2,
    "huge int": lambda k: 2**62 + k,
    "float32": lambda k: np.float32(k),
    "uint8": lambda k: np.uint8(80 * k),
    "0-d": lambda k: np.array(k - 1.5),
    "vector": lambda k: X - k,
    "bytes": lambda k: np.array([200, 100, k], np.uint8),
    "transposed": lambda k: (np.arange(6.0).reshape(2, 3) * k).T,
    "mapped": lambda k: (X * k).view(np.memmap),
    "tensor": lambda k: ag.Tensor(X * k),
}
OBJECTS = {
    "float": VALUES["float"],
    "int": VALUES["int"],
    "vector": VALUES["vector"],
    "mapped": VALUES["mapped"],
    "tensor": VALUES["tensor"],
    "data": lambda k: ag.Tensor(X, requires_grad=True).data,
    "dataclass": lambda k: Point(k),
    "class": lambda k: Point,
    "namespace": lambda k: Space(x=k),
    "enum": lambda k: Colour(1 + k % 2),
    "set": lambda k: {32, 8, 0, 16, 64, 40, k},
    "keys": lambda k: {(1, 1.0, True)[k - 1]: 0},
    "long list": lambda k: [k] * 3000,
    "counter": lambda k: collections.Counter(x=k),
    "function": lambda k: plain_function,
    "compiled": lambda k, f=ag.compile(plain_function): f,  # noqa: B008
    "partial": lambda k: functools.partial(plain_function, k),
    "np.sum": lambda k: np.sum,
    "math.exp": lambda k: math.exp,
    "builtin type": lambda k: float,
    "module": lambda k: np,
    "generator": lambda k: np.random.RandomState(k),
    "layer": lambda k: ag.nn.Linear(1, 1, rng=0),
}
QUESTIONS = """callable(a); type(a).__name__; type(a) is float
    type(a) is np.ndarray; type(a) is ag.Tensor; type(a) is type; type(a) is set
    a.__class__ is float; a.__class__ is Point; type(a) is type(np.sum); type(a) in (int, Point)
    isinstance(a, numbers.Real); isinstance(a, int | float); isinstance(a, np.memmap)
    isinstance(a, types.SimpleNamespace); isinstance(a, functools.partial); isinstance(a, type)
    isinstance(a, collections.abc.Sized); isinstance(a, types.FunctionType); isinstance(a, dict)
    issubclass(type(a), numbers.Number); issubclass(a, numbers.Number); np.isscalar(a)
    np.iterable(a); hasattr(a, "__len__"); hasattr(a, "item"); hasattr(a, "filename")
    hasattr(a, "tier"); hasattr(a, "func"); hasattr(a, "integers"); hasattr(a, "commit")
    hasattr(a, "real"); hasattr(a, "fromhex"); hasattr(a, "__wrapped__"); hasattr(a, "__dict__")
    getattr(a, "__name__", "none"); getattr(a, "__qualname__", ""); getattr(a, "__doc__", "")
    getattr(a, "shape", "none"); getattr(a, "copy", None) is None; getattr(a, "y", -1)
    sorted(vars(a)); "y" in vars(a); a == Space(x=2); a == Point(2); a == None; a != "auto"
    a == (1, 2); bool(a); len(a); list(a)[:9]; str(a).partition(" at ")[0][:30]; a is Colour.RED
    id(a) == id(a); id(a) in {id(Point), id(np), id(np.sum), id(float), id(plain_function)}"""
ARITHMETIC = """[0] * a; a * (1,); a * "x"; a + [1, 2, 3]; a * 4; a * a; -a; a // 2; a % 2; 1 / a
    a ** -1; a ** 0.5; 2 ** (a % 70); a << 1; divmod(7, a); round(a); int(a); float(a); abs(a)
    math.sqrt(a); math.floor(a); max(a, 0); a is np.nan; (np.sum(a) > 0) is np.True_
    np.full(3, np.max(a)) + a; np.append(np.max(a), np.min(a)); np.full(2, a)
    np.sum(a)[np.sum(a) > 0]; np.sum(a)[True]; np.sum(a)[...]; np.sum(a)[None]
    (a * 1)[np.sum(a) > 0]; np.arange(np.max(a) % 5)
    np.reshape(a * 2, -1, order="A") * 1; np.ravel(a * 2, "k") * 1; (a * 2).flatten("a")
    np.ravel(a.astype(float, order="C"), "K") * 1; (a * 2).flags.c_contiguous; (a * 2).strides
    a.flags.writeable; (a * 2).flags.owndata; np.size(np.ones((2, 3)), int(np.sum(a)) % 2)
    np.asarray(a) is a; np.ascontiguousarray(a) is a; np.atleast_1d(a) is a; np.squeeze(a) is a
    np.asarray(a, order="C") is a; np.array(a) is a; np.shares_memory(a, a.copy())
    np.may_share_memory(a * 1, a * 1); np.result_type(a, np.float32).name; {a: 1}[a]; f"{a}"[:3]"""


def split(table):
    return [x.strip() for line in table.splitlines() for x in line.split(";")]


@pytest.mark.parametrize("expression", split(QUESTIONS))
def test_questions_about_any_object(expression):
    assert disagreements([expression], OBJECTS) == []


@pytest.mark.parametrize("expression", split(ARITHMETIC))
def test_arithmetic_and_layout(expression):
    assert disagreements([expression], VALUES) == []


@pytest.mark.parametrize("expression", split(ARITHMETIC))
def test_arithmetic_and_layout_in_native_code(expression):
    kinds = {name: VALUES[name] for name in ("int", "huge int", "vector", "bytes")}
    assert disagreements([expression], kinds, native=True) == []


def test_every_attribute_of_an_array_or_a_number():
    names = {name for x in (X, 1, 1.0) for name in dir(x) if name[0] != "_"} - {"dump", "tofile"}
    uses = [f"(a * 1).{name}{call}" for name in sorted(names) for call in ("", "()", "(0)")]
    kinds = {name: VALUES[name] for name in ("float", "int", "uint8", "transposed")}
    assert disagreements(uses, kinds) == []


@pytest.mark.parametrize("arguments", ["a", "a, a", "a, 1", "a, np.max(a)", "2, a", "a, a, a"])
def test_every_known_function(arguments):
    modules = {"np": np, "np.linalg": np.linalg, "math": math}
    functions = known._NUMPY | known.LAYOUT_QUERIES | known.NUMBER_FUNCTIONS
    calls = [
        f"{title}.{name}({arguments})"
        for title, module in modules.items()
        for name, f in vars(module).items()
        if callable(f) and f in functions and not name.startswith("empty")
    ]
    kinds = {
        "int": VALUES["int"],
        "small": lambda k: np.uint8([k, 0, 1]),
        "vector": VALUES["vector"],
    }
    assert len(calls) > 200
    assert disagreements(calls, kinds) == []


PROGRAMS = Scenarios()
program = PROGRAMS.add


def module_of(source):
    module = types.ModuleType("users_module")
    exec(source, vars(module))
    return module


@program(True)
def parameters_picked_out_by_id(wrap):
    net = ag.nn.Linear(2, 2, rng=0)
    net.bias.data += 1
    rates = {id(net.weight): 0.1, id(net.bias): 0.5}
    f = wrap(lambda: sum(rates.get(id(p), 0) * np.sum(p.data**2) for p in net.parameters()))
    yield f(), f()
    net.bias = parameter(np.ones(2))
    yield f(), f()


@program(True)
def arguments_that_become_one(wrap):
    kept, default = [1.0], 0.5
    f = wrap(lambda a, b: (a is b, a is X, a is kept, a is default, a is np.nan))
    for make in (X.copy, lambda: [1.0], lambda: ag.Tensor(X), lambda: Point(1), np.random.rand):
        g = wrap(f)
        for _ in range(3):
            yield g(make(), make())
        one = make()
        yield g(one, one), g(X, make()), g(kept, make()), g(default, make()), g(np.nan, make())
    yield f(float("nan"), 0), f(np.nan, 0)


@program(True)
def closures_that_come_to_share_a_variable(wrap):
    def counter():
        n = 0

        def tick():
            nonlocal n
            n += 1

        return tick, lambda: n

    f = wrap(lambda tick, read: (tick(), read())[1])
    for _ in range(3):
        yield f(counter()[0], counter()[1])
    yield f(*counter())


@program(True)
def one_global_by_two_routes(wrap):
    clock = module_of("now = 0\ndef tick():\n global now\n now += 1\ndef read(): return now")

    @wrap
    def f(x):
        clock.tick()
        first = clock.now
        clock.now *= 2
        return x * first + clock.read()

    yield [f(X) for _ in range(5)], clock.now


@program(False)
def attributes_that_are_also_a_dict(wrap):
    point = Point(1.0)
    entries = vars(point)

    @wrap
    def f():
        point.x += 1
        return entries["x"]

    yield f(), f(), f()


@program(True)
def names_that_were_absent(wrap):
    class Base:
        pass

    class Settings(Base):
        pass

    def helper():
        pass

    settings = Settings()
    holders = (Settings, settings, helper, ag.nn.Linear)
    f = wrap(lambda: ([getattr(x, "scale", 1) for x in holders], bool(settings)))
    for holder, name, value in [
        (Base, "scale", 2),
        (helper, "scale", 3),
        (ag.nn.Module, "scale", 4),
        (Base, "__len__", lambda self: 0),
    ]:
        yield f(), f()
        with mock.patch.object(holder, name, value, create=True):
            yield f()
    settings.__class__ = type("Other", (), {"scale": 5})
    yield f()


@program(True)
def names_that_are_patched(wrap):
    settings = module_of("scale = 2")

    @wrap
    def f(x):
        from users_settings import scale

        return np.tanh(x) * math.pi + round(scale) + ag.nn.relu(x) + np.linalg.norm(x)

    with mock.patch.dict(sys.modules, users_settings=settings):
        for patch in [
            mock.patch("numpy.tanh", np.sin),
            mock.patch("math.pi", 3.0),
            mock.patch("builtins.round", lambda x, digits=0, round=round: round(x, digits) + 0.0),
            mock.patch("autograd_lite.nn.relu", np.exp),
            mock.patch("numpy.linalg.norm", lambda x: 0),
            mock.patch.dict(sys.modules, users_settings=module_of("scale = 7")),
        ]:
            yield f(X), f(X)
            with patch:
                result = f(X)
            yield result


@program(False)
def a_method_of_tensor_that_is_patched(wrap):
    f, calls = wrap(lambda x: ag.Tensor(x).detach().data), []
    yield f(X), f(X)
    with mock.patch.object(ag.Tensor, "detach", lambda t: calls.append(1) or t * len(calls)):
        yield f(X), f(X)


@program(False)
def an_argument_that_is_a_gradient(wrap):
    w = parameter(X)

    @wrap
    def f(g):
        w.grad *= 2
        return g.sum(), g is w.grad

    for make in (X.copy, X.copy, lambda: w.grad, lambda: w.grad[:], lambda: w.grad):
        w.grad = X
        yield f(make()), w.grad


@program(None)
def data_known_by_identity(wrap):
    w = parameter(X)
    held = w.data
    known = {id(held)}
    for f in (
        lambda: w.data is held,
        lambda: id(w.data) in known,
        lambda: type(w.data) is np.ndarray,
    ):
        f = wrap(f)
        yield f(), f()


@program(False)
def results_that_share_memory(wrap):
    for parts in (lambda y: (y, y[1:]), lambda y: (y[:2], y[1:]), lambda y: (y.ravel(), y)):
        for kind in (np.array, ag.Tensor):
            f = wrap(lambda x, parts=parts, kind=kind: parts(kind(x)))
            for _ in range(2):
                first, second = f(X)
                first[...] = 0
                yield second


@program(True)
def results_that_lie_side_by_side(wrap):
    f = wrap(lambda x: np.split(x * 2, 3))
    yield f(X), f(X + 1)


@program(False)
def errors_that_only_a_stand_in_gives(wrap):
    def typed(x):
        try:
            return len(repr(np.ndarray.copy(x)))
        except TypeError:
            return -1

    def bare(x):
        try:
            return len(repr(np.ndarray.copy(x)))
        except:  # noqa: E722
            return -1

    for f in map(wrap, (typed, bare)):
        yield f(X), f(-X)


@program(True)
def errors_that_the_real_objects_give_too(wrap):
    options = {}

    @wrap
    def f(x):
        try:
            return x * options["scale"]
        except KeyError:
            return x

    yield f(X), f(X)
    options["scale"] = 2
    try:
        raise TypeError
    except TypeError:
        yield f(X)


@program(False)
def objects_with_a_life_of_their_own(wrap):
    ended = []

    class Timer:
        def __del__(self):
            ended.append(1)

    class Table(enum.Enum):
        ROW = [1.0]  # noqa: RUF012

    bits = np.random.PCG64(0)
    one, other = np.random.Generator(bits), np.random.Generator(bits)
    for f in (
        lambda: Timer() and 1,
        lambda: Table.ROW.value[0],
        lambda: one.random() - other.random(),
    ):
        f = wrap(f)
        for _ in range(3):
            yield f(), len(ended)
            Table.ROW.value[0] += 1


@program(True)
def dataclasses_context_managers_and_enums(wrap):
    class Mode(enum.Enum):
        FAST = 1

        def __str__(self):
            return "fast"

    @contextlib.contextmanager
    def scaled(point):
        yield dataclasses.replace(point, y=2.0)

    @wrap
    def f(x, point):
        if point is None or np.__version__ < "2":
            raise ValueError(x.__class__.__name__)
        with scaled(point) as other:
            return x * other.y, other == point, isinstance(x.shape, typing.Sequence), str(Mode.FAST)

    for y in (1.0, 2.0, 2.0):
        yield f(X, Point(1.0, y))


@program(None)
def patterns(wrap):
    def classify(thing):
        match thing:
            case Point(x=x):
                return x
            case float():
                return "float"
            case types.SimpleNamespace():
                return "namespace"
            case [first, *_]:
                return first
            case {"x": x}:
                return x

    for make in OBJECTS.values():
        f = wrap(classify)
        yield [f(make(k)) for k in (1, 2, 3)]


@program(None)
def a_pattern_that_takes_any_sequence(wrap):
    def is_several(thing):
        match thing:
            case [*_]:
                return True
        return False

    f = wrap(is_several)
    yield [f(x) for x in (1.0, 2.0, 3.0, X, [1])]


@program(True)
def idioms_that_newer_pythons_compile_another_way(wrap):
    @dataclasses.dataclass
    class Money:
        amount: float
        kind: type = float

        def plus(self, other):
            is_like = isinstance(other, self.__class__)
            return Money(self.amount + other.amount if is_like else other)

    class Pair(typing.NamedTuple):
        first: np.ndarray
        second: float = 1.0

        def total(self):
            return self.first + self.second

    def step(x, rate):
        def twice(y: np.ndarray) -> np.ndarray:
            return 2 * y

        parts = tuple(twice(x)[k:2] for k in range(2))
        with contextlib.nullcontext(rate) as scale:
            sizes = [len(part) for part in parts]
        assert all(size > 0 for size in sizes) and not any(size > 2 for size in sizes)
        return Money(rate).plus(Money(1.0)).amount, Pair(parts[0], scale).total()

    f = wrap(step)
    yield [f(X * k, k / 2) for k in range(4)]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="new syntax")
def test_a_lazy_import_compiles_at_the_first_call():
    f = ag.compile(module_of("lazy import numpy as np\nf = lambda x: np.sum(x)").f)
    assert (f(X), f(2 * X), f.fallback) == (6, 12, None)


def test_only_the_users_own_is_counts():
    assert not uses_is((lambda xs: all(x for x in xs) or tuple(x for x in xs)).__code__)
    assert uses_is((lambda x: x is True).__code__) and uses_is((lambda x: x is all).__code__)


def test_tensors_and_stand_ins_match_the_patterns_that_arrays_do():
    def f(x):
        match x:
            case [first, _, last]:
                return first * last
        return np.sum(x)

    assert ag.value_and_grad(f)(X)[0] == ag.compile(f)(X) == ag.vmap(f)(np.stack([X, X]))[1] == f(X)
    assert not isinstance(ag.Tensor(X), collections.abc.Sequence)


@program(True)
def a_compiled_method_inside_a_compiled_function(wrap):
    class Model:
        scale = 2

        @ag.compile
        def forward(self, x):
            return self.scale * x

    model = Model()
    f = wrap(lambda x: operator.add(model.forward(x), 1))
    yield f(X), f(X)
    model.scale = 3
    yield f(X)


@pytest.mark.parametrize(("run", "stays_compiled"), PROGRAMS)
def test_compiled_equals_plain(run, stays_compiled):
    made = []

    def compiled(f):
        made.append(ag.compile(f))
        return made[-1]

    assert list(map(described, run(compiled))) == list(map(described, run(lambda f: f)))
    if stays_compiled is not None:
        assert [f.fallback for f in made if (f.fallback is None) != stays_compiled] == []
