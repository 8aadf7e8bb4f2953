"""`load`: objects from JSON and named arrays. It makes only what classes.py can find."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..nn import Module
from ..nn.state import set_generator_state
from ..optim import Optimizer
from .classes import FUNCTIONS, Savable, find_class, find_record, name_of
from .container import Arrays, LoadError, read_file
from .filling import Change, fill_module, fill_optimizer, fill_tensor
from .members import by_path

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}
_TARGETS: dict[str, Any] = {
    "model": Savable,
    "weights": Module,
    "optimizer": Optimizer,
    "tensor": Tensor,
}


def load(path: Any, into: Any = None) -> Any:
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
        self._objects: dict[int, Any] = {}
        self._parts: dict[int, Any] = {}  # by a module's number, its members
        self._skips = False

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        if node["type"] in _COLLECTIONS:
            return _COLLECTIONS[node["type"]](self.read(node["items"]))
        return _READERS[node["type"]](self, node)

    def read_into(self, node: Any, target: Any) -> Any:
        kind = node["type"] if isinstance(node, dict) else type(node).__name__
        if target is None:
            self._skips = True
            return self.read(node)
        if kind == "same" and self._objects.get(node["id"]) is target:
            return target
        if kind == "dict" and isinstance(target, dict):
            items = {self.read(key): item for key, item in node["items"]}
            if missing := [key for key in target if key not in items]:
                raise LoadError(f"It has the keys {list(items)}, and not {missing}.")
            return {key: self.read_into(item, target.get(key)) for key, item in items.items()}
        if kind in ("list", "tuple") and isinstance(target, list | tuple):
            parts = node if kind == "list" else node["items"]
            if len(parts) != len(target):
                raise LoadError(f"It holds {len(parts)} items, but `into` has {len(target)}.")
            return (list if kind == "list" else tuple)(map(self.read_into, parts, target))
        if kind not in _TARGETS or not isinstance(target, _TARGETS[kind]):
            raise _wrong_target(node, kind, target)
        if kind in ("model", "optimizer") and _bare(node["class"]) != type(target).__name__:
            raise _wrong_target(node, kind, target)
        self._objects[node["id"]] = target
        if kind == "model":
            self.undo.callback(_replace_attributes, target, dict(vars(target)))
            return self._fill_model(target, node)
        if kind == "weights":
            self._parts[node["id"]] = by_path(target)
            self.changes += self._fill_module(target, node)
        elif kind == "optimizer":
            paths = {id(m.value): at for own in self._parts.values() for at, m in own.items()}
            self.changes += fill_optimizer(target, self._optimizer_fields(node), paths)
        else:
            self.changes.append(fill_tensor(target, self.read(node["array"]), "the tensor"))
        return target

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.read(node) for name, node in nodes.items()}

    def _keep(self, node: Any, value: Any) -> Any:
        if "id" in node:
            self._objects[node["id"]] = value
        return value

    def _class(self, node: Any, base: Any) -> Any:
        if node["class"] not in self.classes:
            self.classes[node["class"]] = find_class(node["class"], base)
        if not issubclass(self.classes[node["class"]], base):
            raise LoadError(f"{node['class']} is no {base.__name__}.")
        return self.classes[node["class"]]

    def _array(self, node: Any) -> Any:
        return np.array(self.arrays[node["name"]], order=node.get("order", "C"))

    def _items(self, node: Any) -> Any:
        items, dtype = self.read(node["items"]), np.dtype(node["dtype"])
        return np.fromiter(items, object, len(items)).astype(dtype).reshape(node["shape"])

    def _tensor(self, node: Any) -> Any:
        tensor = Tensor(self.read(node["array"]), node["tracked"], self.read(node["name"]))
        return self._keep(node, tensor)

    def _generator(self, node: Any) -> Any:
        state = self.read(node["state"])
        kind: Any = np.random.RandomState if node["legacy"] else np.random.Generator
        generator = kind(_BIT_GENERATORS[state["bit_generator"]]())
        set_generator_state(generator, state)
        return self._keep(node, generator)

    def _module(self, node: Any) -> Any:
        module = self._keep(node, object.__new__(self._class(node, Module)))
        vars(module).update(self._each(node["attributes"]))
        return module

    def _needs_target(self, node: Any) -> None:
        if not self._skips:
            what, name = "weights", "module"
            if node["type"] == "optimizer":
                what, name = "state", "optimizer"
            raise LoadError(
                f"It holds the {what} of a {_bare(node['class'])}, and none of its code. Make the "
                f"{name} first, and write:\n    ag.load(path, into={name})\n"
                f"or, for a dict, into={{key: {name}}}."
            )
        self._keep(node, None)

    def _fill_module(self, module: Module, node: Any, exact: bool = False) -> list[Change]:
        weights, generators = self._each(node["weights"]), self._each(node["generators"])
        return fill_module(module, weights, generators, self._each(node["values"]), exact)

    def _optimizer_fields(self, node: Any) -> dict[str, Any]:
        read = {"lr": self.read(node["lr"]), "state": self.read(node["state"])}
        return node | read | {"settings": self._each(node["settings"])}

    def _optimizer(self, node: Any) -> Any:
        if "params" not in node:
            return self._needs_target(node)
        optimizer = self._keep(node, object.__new__(self._class(node, Optimizer)))
        Optimizer.__init__(optimizer, self.read(node["params"]), 0.0)
        for change in fill_optimizer(optimizer, self._optimizer_fields(node) | {"own_lr": 0}, {}):
            change()
        return optimizer

    def _model(self, node: Any) -> Any:
        return self._fill_model(self._keep(node, object.__new__(self._class(node, Savable))), node)

    def _fill_model(self, model: Any, node: Any) -> Any:
        vars(model).clear()
        if node["settings"] is not None:  # a setting that is newer than the file gets its default
            model.__init__(**self._each(node["settings"]))
        vars(model).update(self._each(node["fitted"]))
        if "network" in node:
            network = model.network_ = model.rebuild()
            for change in self._fill_module(network, node["network"], exact=True):
                change()
            parts = self._parts[node["id"]] = by_path(network)
            for path, weight in node["network"]["weights"].items():
                if weight["type"] == "tensor":
                    parts[path].value.requires_grad = weight["tracked"]
            vars(model).update(self._each(node["attached"]))
        return model


_READERS: dict[str, Callable[[Reader, Any], Any]] = {
    "float": lambda reader, node: float(node["value"]),
    "bytes": lambda reader, node: bytes.fromhex(node["value"]),
    "range": lambda reader, node: range(*node["items"]),
    "dtype": lambda _, node: (np.dtype(node["value"]), np.dtype(node["value"]).type)[node["class"]],
    "function": lambda reader, node: FUNCTIONS[node["name"]],
    "array": Reader._array,
    "items": Reader._items,
    "times": lambda reader, node: reader.read(node["array"]).astype(node["dtype"]),
    "scalar": lambda reader, node: reader.read(node["array"])[()],
    "record": lambda reader, node: find_record(node["class"])(**reader._each(node["fields"])),
    "same": lambda reader, node: reader._objects[node["id"]],
    "part": lambda reader, node: reader._parts[node["id"]][node["path"]].value,
    "tensor": Reader._tensor,
    "generator": Reader._generator,
    "module": Reader._module,
    "weights": Reader._needs_target,
    "optimizer": Reader._optimizer,
    "model": Reader._model,
}


def _bare(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]


def _replace_attributes(thing: Any, attributes: dict[str, Any]) -> None:
    vars(thing).clear()
    vars(thing).update(attributes)


def _wrong_target(node: Any, kind: str, target: Any) -> LoadError:
    held = _bare(node["class"]) if kind in ("model", "weights", "optimizer") else kind
    fix = "Load it without `into`." if kind == "model" else f"Pass a {held} as `into`."
    return LoadError(
        f"It holds {'the weights of ' * (kind == 'weights')}a {held}, which cannot go into a "
        f"{_bare(name_of(type(target)))}. {fix}"
    )
