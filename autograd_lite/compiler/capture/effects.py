"""What a dry run returned and stored, as code that does the same with the program's outputs."""

from types import MemberDescriptorType, SimpleNamespace
from typing import NoReturn

import numpy as np

from ...core.graph import Array
from ...core.standin import is_concrete, is_plain
from ...core.tensor import Tensor
from ..program import CONSTANT, Value
from . import writes
from .containers import is_plain_tuple
from .guards import title_of
from .mirror import Mirror, Store
from .traced import Traced

_LITERALS = (int, float, complex, str, bytes, type(None), type(...), range, np.generic, np.dtype)


class Effects:
    """`lines` commit the changes and return the result. In them, `_out0`, `_out1`, ... are the
    program's outputs; `examples` are the dry run's own values for those."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror, self.guards, self.trace = mirror, mirror.guards, mirror.trace
        self.examples: list[Array] = []
        self.lines: list[str] = []
        self.handed_out: list[Traced | Tensor] = []  # the new arrays that the user gets to hold
        self._built: dict[int, str] = {}
        self._lent: dict[int, str] = {}  # the arrays that `.data` and `.grad` have handed out
        self._alive: list[object] = []

    def finish(self, stores: list[Store], result: object) -> None:
        ending, returned = list(map(self._statement, stores)), self._build(result, "result")
        ending += map(self._statement, writes.commits(self.mirror))
        self.lines += [*ending, f"return {returned}"]

    def _statement(self, store: Store) -> str:
        target, value, path = store
        if isinstance(target, str):
            return f"{target} = {self._build(value, path)}"
        return f"{self.guards.name(target)}({', '.join(self._build(x, path) for x in value)})"

    def _refuse(self, what: str, label: str, fix: str) -> NoReturn:
        if (path := label.partition(" ")[0]) == "result":
            self.trace.refuse(f"it returns {what}", fix)
        self.trace.refuse(f"it stores {what} in {title_of(path)}", fix, path)

    def _output(self, array: Array, label: str) -> str:
        value: Value = self.trace.operand(array)
        if value.function == CONSTANT and value.kind is not np.ndarray:
            return self.guards.name(value.data)
        self.trace.program.outputs.append(value)
        self.trace.program.output_labels.append(label)
        self.examples.append(array._example if type(array) is Traced else value.data)
        return f"_out{len(self.examples) - 1}"

    def _build(self, thing: object, label: str) -> str:
        """Code for the real counterpart of something that the dry run holds."""
        if code := self.mirror.originals.get(id(thing)) or self._lent.get(id(thing)):
            return code
        if type(thing) is not Traced and isinstance(thing, _LITERALS):
            return self.guards.name(thing)
        if id(thing) not in self._built:
            self._alive.append(thing)
            code = self._construct(thing, label)
            self._built[id(thing)] = code if code.isidentifier() else self._variable(code)
        return self._built[id(thing)]

    def _variable(self, code: str) -> str:
        variable = f"_b{len(self.lines)}"
        self.lines.append(f"{variable} = {code}")
        return variable

    def _construct(self, thing: object, label: str) -> str:
        kind, name, build = type(thing), self.guards.name, self._build
        if type(thing) is Traced:
            root = thing._bases()[-1]
            if root is not thing and (root._given or id(root) in self._lent):
                base, _, route = thing._source or (root, None, None)
                if type(route) is tuple:
                    return f"{build(base, label)}[{build(route, label)}]"
                self._refuse("a view of an array that it was given", label, "Add .copy() to it.")
            self.handed_out += [thing] * is_plain(thing)
        if kind is Traced or is_concrete(thing):
            self.trace.program.in_users_hands.add(len(self.examples))
            return self._output(thing, label)
        if type(thing) is Tensor:
            self.handed_out.append(thing)
            return self._tensor(thing, label)
        if type(thing) is set:
            parts = ", ".join(build(x, label) for x in thing)
            return f"{{{parts}}}" if thing else f"{name(set)}()"
        if type(thing) is dict:
            pairs = (f"{build(k, label)}: {build(x, f'{label} {k}')}" for k, x in thing.items())
            return f"{{{', '.join(pairs)}}}"
        real = self.mirror.real_of.get(id(kind), kind)  # another, for a class of the user's
        if isinstance(thing, list | tuple) and (
            kind is list or is_plain_tuple(kind) or real is not kind
        ):
            parts = "".join(f"{build(x, f'{label} {k}')}, " for k, x in enumerate(thing))
            if kind not in (list, tuple):
                return f"{name(tuple.__new__)}({name(real)}, ({parts}))"
            return f"[{parts}]" if kind is list else f"({parts})"
        if type(thing) is slice:
            return f"slice(*{build((thing.start, thing.stop, thing.step), label)})"
        if real is not kind:
            return f"{name(_instance)}({name(real)}, {build(vars(thing), label)})"
        fix = "Hand on only numbers, arrays and tensors, in lists, tuples, dicts or dataclasses."
        self._refuse(f"a {thing.__class__.__name__}", label, fix)

    def _tensor(self, tensor: Tensor, label: str) -> str:
        """Code for a tensor that the dry run has made. shadow_effects.py writes it."""
        raise NotImplementedError


def _instance(kind: type, attributes: dict[str, object]) -> object:
    """An instance that has these attributes. The dry run has already been through `__init__`."""
    thing: object = (SimpleNamespace if issubclass(kind, SimpleNamespace) else object).__new__(kind)
    for name, value in attributes.items():
        if isinstance(getattr(kind, name, None), MemberDescriptorType):  # a slot
            object.__setattr__(thing, name, value)
        else:
            vars(thing)[name] = value
    return thing
