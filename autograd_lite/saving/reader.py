"""`load`: objects from JSON and named arrays. It makes only what classes.py can find."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np

from ..core.complexes import from_sides
from ..core.graph import Array, T
from ..core.tensor import Tensor
from ..nn import Module
from ..nn.state import Generator, set_generator_state
from ..optim import Optimizer
from .classes import FUNCTIONS, Savable, find_class, find_record
from .container import Arrays, Description, FilePath, LoadError, read_file
from .filling import Change, fill_module, fill_optimizer, fill_tensor
from .members import Member, by_path

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}
# NumPy's own, by name: another package may have a subclass that is called PCG64 too.
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
_TARGETS = {"model": Savable, "weights": Module, "optimizer": Optimizer, "tensor": Tensor}


def load(path: FilePath, into: object = None) -> Any:
    """Read what `save` wrote. No code in the file is run, and nothing that it names is imported.

    A model comes back whole; the class of one of your own must be defined first. Weights and an
    optimizer's state go `into` objects that you have made. For a dict or list, `into` has the
    same keys, and may leave some out. A file that is damaged or does not fit raises `LoadError`,
    a ValueError, and changes nothing.

        model = ag.load("model.safetensors")
        epoch = ag.load("run.safetensors", into={"net": net, "optimizer": optimizer})["epoch"]
    """
    contents, arrays = read_file(path)
    reader = Reader(arrays)
    try:
        with reader.undo:
            result = reader.read(contents) if into is None else reader.read_into(contents, into)
            reader.undo.pop_all()
    except LoadError as error:
        raise LoadError(f"Cannot load {path}. {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise LoadError(
            f"Cannot load {path}: what it holds does not fit the classes as they are now "
            f"({type(error).__name__}: {error})."
        ) from error
    for change in reader.changes:
        change()
    return result


class Reader:
    """Makes objects from their descriptions. The caller's own objects wait for `changes`."""

    def __init__(self, arrays: Arrays, classes: dict[str, type] | None = None) -> None:
        self.arrays, self.classes = arrays, classes or {}
        self.changes: list[Change] = []
        self.undo = ExitStack()
        self._objects: dict[int, object] = {}
        self._parts: dict[int, dict[str, Member]] = {}  # by a module's number, its members
        self._skips = False  # pass over the weights and optimizers that `into` leaves out

    def read(self, saved: object) -> Any:
        if isinstance(saved, list):
            return [self.read(item) for item in saved]
        if not isinstance(saved, dict):
            return saved
        if saved["type"] in _COLLECTIONS:
            return _COLLECTIONS[saved["type"]](self.read(saved["items"]))
        return self._READERS[saved["type"]](self, saved)

    def read_into(self, saved: Any, target: Any) -> object:
        kind = saved["type"] if isinstance(saved, dict) else type(saved).__name__
        if target is None:
            self._skips = True
            return self.read(saved)
        if kind == "same" and self._objects.get(saved["id"]) is target:
            return target
        if kind == "dict" and isinstance(target, dict):
            items = {self.read(key): item for key, item in saved["items"]}
            if missing := [key for key in target if key not in items]:
                raise LoadError(f"It has the keys {list(items)}, and not {missing}.")
            return {key: self.read_into(item, target.get(key)) for key, item in items.items()}
        if kind in ("list", "tuple") and isinstance(target, list | tuple):
            parts = saved if kind == "list" else saved["items"]
            if len(parts) != len(target):
                raise LoadError(f"It holds {len(parts)} items, but `into` has {len(target)}.")
            return (list if kind == "list" else tuple)(map(self.read_into, parts, target))
        if kind not in _TARGETS or not issubclass(type(target), _TARGETS[kind]):
            raise _wrong_target(saved, kind, target)
        if kind in ("model", "optimizer") and _bare(saved["class"]) != type(target).__name__:
            raise _wrong_target(saved, kind, target)
        self._objects[saved["id"]] = target
        if kind == "model":
            self.undo.callback(object.__setattr__, target, "__dict__", dict(vars(target)))
            return self._fill_model(target, saved)
        if kind == "weights":
            self._parts[saved["id"]] = by_path(target)
            self.changes += self._fill_module(target, saved)
        elif kind == "optimizer":
            paths = {id(m.value): at for own in self._parts.values() for at, m in own.items()}
            self.changes.append(fill_optimizer(target, self._optimizer_fields(saved), paths))
        else:
            self.changes.append(fill_tensor(target, self.read(saved["array"]), "the tensor"))
        return target

    def _each(self, fields: Description) -> Description:
        return {name: self.read(field) for name, field in fields.items()}

    def _keep(self, saved: Description, value: T) -> T:
        if "id" in saved:
            self._objects[saved["id"]] = value
        return value

    def _new(self, saved: Description, base: type[T]) -> T:
        """An empty object of the saved class. Its `__init__` is not run."""
        name = saved["class"]
        kind = self.classes[name] = self.classes.get(name) or find_class(name, base)
        if not issubclass(kind, base):
            raise LoadError(f"{name} is no {base.__name__}.")
        return self._keep(saved, object.__new__(kind))

    def _array(self, saved: Description) -> Array:
        return np.array(self.arrays[saved["name"]], order=saved.get("order", "C"))

    def _complex(self, saved: Description) -> Array:
        return np.array(from_sides(self.read(saved["array"])), order=saved.get("order", "C"))

    def _items(self, saved: Description) -> Array:
        items, dtype = self.read(saved["items"]), self._dtype(saved["dtype"])
        return np.fromiter(items, object, len(items)).astype(dtype).reshape(saved["shape"])

    def _tensor(self, saved: Description) -> Tensor:
        array, name = self.read(saved["array"]), self.read(saved["name"])
        tensor = Tensor(array, saved.get("frozen", False), name)
        tensor.requires_grad = saved["tracked"]  # a frozen one has to have been a parameter
        return self._keep(saved, tensor)

    def _generator(self, saved: Description) -> Generator:
        state = self.read(saved["state"])
        kind: Any = np.random.RandomState if saved["legacy"] else np.random.Generator
        generator = kind(_BIT_GENERATORS[state["bit_generator"]]())
        set_generator_state(generator, state)
        return self._keep(saved, generator)

    def _module(self, saved: Description) -> Module:
        module = self._new(saved, Module)
        vars(module).update(self._each(saved["attributes"]))
        return module

    def _needs_target(self, saved: Description) -> None:
        if not self._skips:
            what, name = ("weights", "module") if "weights" in saved else ("state", "optimizer")
            raise LoadError(
                f"It holds the {what} of a {_bare(saved['class'])}, and none of its code. Make the "
                f"{name} first, and write:\n    ag.load(path, into={name})\n"
                f"or, for a dict, into={{key: {name}}}."
            )
        self._keep(saved, None)

    def _fill_module(self, module: Module, saved: Description, exact: bool = False) -> list[Change]:
        weights, generators = self._each(saved["weights"]), self._each(saved["generators"])
        return fill_module(module, weights, generators, self._each(saved["values"]), exact)

    def _optimizer_fields(self, saved: Description) -> Description:
        read = {"lr": self.read(saved["lr"]), "state": self.read(saved["state"])}
        return saved | read | {"settings": self._each(saved["settings"])}

    def _optimizer(self, saved: Description) -> Optimizer | None:
        if "params" not in saved:
            self._needs_target(saved)
            return None
        optimizer = self._new(saved, Optimizer)
        Optimizer.__init__(optimizer, self.read(saved["params"]), 0.0)
        fill_optimizer(optimizer, self._optimizer_fields(saved) | {"own_lr": 0}, {})()
        return optimizer

    def _fill_model(self, model: Any, saved: Description) -> Savable:
        vars(model).clear()
        if saved["settings"] is not None:  # a setting that is newer than the file gets its default
            model.__init__(**self._each(saved["settings"]))
        vars(model).update(self._each(saved["fitted"]))
        if "network" in saved:
            network = model.network_ = model.rebuild()
            for change in self._fill_module(network, saved["network"], exact=True):
                change()
            parts = self._parts[saved["id"]] = by_path(network)
            for path, weight in saved["network"]["weights"].items():
                if weight["type"] == "tensor":
                    parts[path].value.requires_grad = weight["tracked"]
            vars(model).update(self._each(saved["attached"]))
        return model

    def _dtype(self, saved: Description | str, as_class: bool = False) -> Any:
        if isinstance(saved, dict):
            return np.dtypes.StringDType(**self._each(saved))
        return np.dtype(saved).type if as_class else np.dtype(saved)

    _READERS: ClassVar[dict[str, Callable[["Reader", Description], object]]] = {
        "float": lambda self, saved: float(saved["value"]),
        "bytes": lambda self, saved: bytes.fromhex(saved["value"]),
        "range": lambda self, saved: range(*saved["items"]),
        "dtype": lambda self, saved: self._dtype(saved["value"], saved["class"]),
        "function": lambda self, saved: FUNCTIONS[saved["name"]],
        "array": _array,
        "complex": _complex,
        "complex number": lambda self, saved: complex(*self.read(saved["items"])),
        "items": _items,
        "times": lambda self, saved: self.read(saved["array"]).astype(saved["dtype"]),
        "scalar": lambda self, saved: self.read(saved["array"])[()],
        "record": lambda self, saved: find_record(saved["class"])(**self._each(saved["fields"])),
        "same": lambda self, saved: self._objects[saved["id"]],
        "part": lambda self, saved: self._parts[saved["id"]][saved["path"]].value,
        "tensor": _tensor,
        "generator": _generator,
        "module": _module,
        "weights": _needs_target,
        "optimizer": _optimizer,
        "model": lambda self, saved: self._fill_model(self._new(saved, Savable), saved),
    }


def _bare(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]


def _wrong_target(saved: Description, kind: str, target: object) -> LoadError:
    held = _bare(saved["class"]) if kind in ("model", "weights", "optimizer") else kind
    fix = "Load it without `into`." if kind == "model" else f"Pass a {held} as `into`."
    return LoadError(
        f"It holds {'the weights of ' * (kind == 'weights')}a {held}, which cannot go into a "
        f"{type(target).__name__}. {fix}"
    )
