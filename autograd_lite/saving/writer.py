"""`save`: objects as JSON and named arrays."""

import dataclasses
import math
from typing import Any

import numpy as np

from ..core.complexes import side_by_side
from ..core.graph import Array
from ..core.tensor import Tensor, is_frozen, values_of
from ..nn import Module
from ..nn.module import NEEDS_DICT, has_state_outside_dict, is_own_tensor, joined, members
from ..nn.state import Generator, generator_state, is_weight
from ..optim import Optimizer
from .classes import FUNCTIONS, Savable, attributes_of, is_record, name_of
from .container import Arrays, Description, FilePath, LoadError, write_file
from .members import SCALARS, by_path, is_code, optimizer_settings, outline
from .reader import Reader

_NUMPY_NUMBERS = (np.floating, np.integer, np.bool_)
Shared = Savable | Module | Optimizer | Tensor | Generator


def save(obj: object, path: FilePath) -> None:
    """Write a model, a module's weights, an optimizer's state, or a dict or list of such.

    Tensors, arrays, numbers and strings may stand beside them. The file is safetensors. If saving
    fails, a file that was at `path` stays as it was.

        ag.save(model, "model.safetensors")
        ag.save({"net": net, "optimizer": optimizer, "epoch": 7}, "run.safetensors")
    """
    if isinstance(obj, str) or hasattr(obj, "__fspath__"):
        raise TypeError("The object comes first, and then the path: ag.save(model, path).")
    writer = Writer()
    contents = writer.write(obj, "")
    write_file(path, contents, writer.arrays)


class Writer:
    """Describes objects in JSON, and gathers their arrays. `path` says where a value is."""

    def __init__(self, checks: bool = True) -> None:
        self.arrays: Arrays = {}
        self.classes: dict[str, type] = {}
        self._checks = checks
        self._numbers: dict[int, int] = {}  # of objects that may be met again, by id
        self._parts: dict[int, tuple[int, str]] = {}  # by id: a module's number, and a path in it
        self._alive: list[object] = []  # ids stay unique only while their objects live
        self._in_model = self._has_met_part = False

    def write(self, value: Any, path: str) -> object:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
        if kind is complex:
            return {"type": "complex number", "items": self.write([value.real, value.imag], path)}
        if kind is list:
            return [self.write(item, joined(path, at)) for at, item in enumerate(value)]
        if kind in (tuple, set, frozenset):
            return {"type": kind.__name__, "items": self.write(list(value), path)}
        if kind is dict:
            items = [
                [self.write(k, path), self.write(x, joined(path, k))] for k, x in value.items()
            ]
            return {"type": "dict", "items": items}
        if kind is range:
            return {"type": "range", "items": [value.start, value.stop, value.step]}
        if kind is bytes:
            return {"type": "bytes", "value": value.hex()}
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self._array(np.asarray(value), path)}
        if kind in (np.ndarray, np.memmap):
            return self._array(value, path)
        if isinstance(value, np.dtype) or (kind is type and issubclass(value, np.number)):
            dtype = self._dtype(np.dtype(value), path)
            return {"type": "dtype", "value": dtype, "class": kind is type}
        if is_record(kind):
            names = getattr(kind, "_fields", None) or [
                f.name for f in dataclasses.fields(value) if f.init
            ]
            fields = self._each({name: getattr(value, name) for name in names}, path)
            return {"type": "record", "class": name_of(kind), "fields": fields}
        if isinstance(value, Shared):
            return self._shared(value, path)
        for name, function in FUNCTIONS.items():
            if value is function:
                return {"type": "function", "name": name}
        raise _unsavable(value, path)

    def _each(self, values: dict[str, object], path: str) -> dict[str, object]:
        return {name: self.write(value, joined(path, name)) for name, value in values.items()}

    def _dtype(self, dtype: Any, path: str) -> object:
        """Its name, or for a StringDType the settings that make it."""
        settings = {k: getattr(dtype, k) for k in ("na_object", "coerce") if hasattr(dtype, k)}
        return self._each(settings, path) if dtype.kind == "T" else dtype.str

    def _array(self, array: Array, path: str) -> Description:
        # The layout decides the order of a product's sums, and so its last digit.
        kind, order = array.dtype.kind, {"order": "F"} if array.flags.fnc else {}
        if kind in "OUST":  # safetensors holds only numbers
            items, dtype = self.write(array.ravel().tolist(), path), self._dtype(array.dtype, path)
            return {"type": "items", "dtype": dtype, "shape": array.shape, "items": items}
        if kind in "Mm":
            counts = self._array(array.astype(np.int64), path)
            return {"type": "times", "dtype": array.dtype.str, "array": counts}
        if kind == "c" and array.itemsize <= 16:  # safetensors has no complex128
            return {"type": "complex", "array": self._array(side_by_side(array), path)} | order
        if kind not in "fiub" or array.itemsize > 8:
            raise TypeError(
                f"Cannot save {path or 'this'}, an array of {array.dtype}. Convert it to float64."
            )
        name = path.encode(errors="replace").decode() or "array"
        if name in self.arrays or name == "__metadata__":
            name = f"{name}#{len(self.arrays)}"
        self.arrays[name] = array
        return {"type": "array", "name": name} | order

    def _shared(self, value: Shared, path: str) -> Description:
        """An object that is one object again after loading, however often it is met."""
        if id(value) in self._numbers:
            return {"type": "same", "id": self._numbers[id(value)]}
        if id(value) in self._parts and self._in_model:
            number, inner = self._parts[id(value)]
            self._has_met_part = True
            return {"type": "part", "id": number, "path": inner}
        saved: Description = {"id": len(self._numbers)}
        self._numbers[id(value)] = saved["id"]
        self._alive.append(value)
        if isinstance(value, Tensor):
            return saved | self._tensor(value, path)
        if isinstance(value, Generator):
            return saved | self._generator(value, path)
        if has_state_outside_dict(type(value)):
            raise TypeError(f"Cannot save {path or 'this'}, a {type(value).__name__}: {NEEDS_DICT}")
        saved["class"] = name_of(type(value))
        self.classes[saved["class"]] = type(value)
        if isinstance(value, Savable):
            return saved | self._model(value, path)
        if isinstance(value, Optimizer):
            return saved | self._optimizer(value, path)
        if self._in_model:
            return saved | {"type": "module", "attributes": self._each(attributes_of(value), path)}
        return saved | self._weights(value, saved["id"], path)

    def _tensor(self, tensor: Tensor, path: str) -> Description:
        array = self._array(np.asarray(values_of(tensor)), path)
        name = self.write(tensor.name, path)
        saved = {"type": "tensor", "array": array, "tracked": tensor.requires_grad, "name": name}
        return saved | ({"frozen": True} if is_frozen(tensor) else {})

    def _generator(self, generator: Generator, path: str) -> Description:
        state = self.write(generator_state(generator), path)
        legacy = isinstance(generator, np.random.RandomState)
        return {"type": "generator", "legacy": legacy, "state": state}

    def _weights(self, module: Module, number: int, path: str) -> Description:
        """The values in a module, to be loaded into one that the program has made."""
        weights, generators, values = {}, {}, {}
        # A lone module's Python numbers and strings are settings, which the program gives again.
        scalars = SCALARS if self._in_model else _NUMPY_NUMBERS
        for inner, (owner, _, value) in by_path(module).items():
            where = joined(path, inner)
            if isinstance(value, Module) or is_own_tensor(value):
                self._parts[id(value)] = number, inner
            if is_weight(value):
                describe = self._tensor if isinstance(value, Tensor) else self._array
                weights[inner] = describe(value, where)
            elif isinstance(value, Generator):
                generators[inner] = self._generator(value, where)
            elif isinstance(value, _NUMPY_NUMBERS if isinstance(owner, tuple) else scalars):
                values[inner] = self.write(value, where)
        return {"type": "weights", "weights": weights, "generators": generators, "values": values}

    def _optimizer(self, optimizer: Optimizer, path: str) -> Description:
        rate = optimizer.lr
        own_rate = is_code(rate)
        state = [[np.asarray(values_of(part)) for part in parts] for parts in optimizer.state]
        saved = {
            "type": "optimizer",
            "steps": int(optimizer.steps),
            "lr": self.write(optimizer.rate() if own_rate else rate, joined(path, "lr")),
            "own_lr": own_rate,
            "settings": self._each(optimizer_settings(optimizer), path),
            "shapes": [p.shape for p in optimizer.params],
            "paths": [self._parts.get(id(p), (None, None))[1] for p in optimizer.params],
            "state": self.write(state, joined(path, "state")),
        }
        if self._in_model:
            saved["params"] = self.write(list(optimizer.params), joined(path, "params"))
        return saved

    def _model(self, model: Savable, path: str) -> Description:
        outer, self._in_model = self._in_model, True
        settings = model.get_params(deep=False) if hasattr(model, "get_params") else None
        fitted = {k: x for k, x in attributes_of(model).items() if k not in (settings or ())}
        saved = {"type": "model", "settings": settings and self._each(settings, path)}
        network = fitted.get("network_")
        if isinstance(network, Module) and type(model).rebuild is not Savable.rebuild:
            del fitted["network_"]
            parts = {id(x) for *_, x in members(network) if isinstance(x, Module | Tensor)}
            attached = {k: x for k, x in fitted.items() if self._mentions(x, parts, model)}
            saved["fitted"] = self._each({k: fitted[k] for k in fitted if k not in attached}, path)
            number = self._numbers[id(model)]
            saved["network"] = self._weights(network, number, joined(path, "network_"))
            saved["attached"] = self._each(attached, path)
            if self._checks:
                _require_rebuilt(model)
        else:
            saved["fitted"] = self._each(fitted, path)
        self._in_model = outer
        return saved

    def _mentions(self, value: object, parts: set[int], model: Savable) -> bool:
        """Whether writing `value` would meet one of `parts`."""
        scout = Writer(checks=False)
        scout._in_model, scout._numbers = True, {id(model): 0}
        scout._parts = dict.fromkeys(parts, (0, ""))
        try:
            scout.write(value, "")
        except TypeError:  # raised again, with its path, when the value is written
            return False
        return scout._has_met_part


def _require_rebuilt(model: Any) -> None:
    """Load the model on trial, since the file relies on `build` to give the same network again."""
    writer = Writer(checks=False)
    contents = writer.write(model, "")
    try:
        twin = Reader(writer.arrays, writer.classes).read(contents)
        ours, theirs = outline(model.network_), outline(twin.network_)
        faults = [f"network_.{path} differs" for path in ours if ours[path] != theirs.get(path)]
    except LoadError as error:
        faults = [str(error)]
    if faults:
        raise ValueError(
            f"This {type(model).__name__} would not load as it is: its build method gives another "
            f"network ({faults[0]}).\nMake the whole network in build, and draw random numbers "
            "there from its rng. To keep the weights alone, write ag.save(model.network_, path)."
        )


def _unsavable(value: object, path: str) -> TypeError:
    if callable(value):
        return TypeError(
            f"Cannot save {path or 'this'}, which is {value!r}: a file holds no code.\n"
            "For a setting, use a name such as 'relu', a NumPy ufunc, a function of ag.nn or a "
            "decay of ag.optim. Other functions belong in the build method of a subclass."
        )
    can_derive = type(value).__new__ is object.__new__ and not has_state_outside_dict(type(value))
    derive = ", or if you wrote its class, derive that from autograd_lite.saving.Savable"
    return TypeError(
        f"Cannot save {path or 'this'}, a {type(value).__name__}. A file holds models, modules, "
        "optimizers, tensors, arrays, numbers, strings, and lists and dicts of them.\n"
        f"Convert it{derive if can_derive else ''}."
    )
