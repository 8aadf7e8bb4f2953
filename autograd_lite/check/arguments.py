"""From gradcheck's arguments to the subject: which values vary, and what they are called."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.graph import Function
from ..core.tensor import Tensor
from ..core.trees import leaves, rebuild
from ..nn import Module
from ..nn.state import Snapshot, modules_used_by
from ..source import branches, paths, variable_names
from .subject import Subject, Variable, variable_for


def subject_of(f: Function, args: Sequence[Any], wrt: Any) -> tuple[Subject, list[Any]]:
    """The subject, and its variables in the structure that the caller gave them."""
    if not callable(f):
        raise TypeError(
            f"gradcheck needs a function that it can call again, but got a {type(f).__name__}.\n"
            "Write, for example: ag.gradcheck(lambda: loss(net(X), y), wrt=net)"
        )
    known, variables = variable_names(), dict[Tensor, Variable]()

    def vary(leaf: Any, name: str) -> Any:
        if isinstance(leaf, Module):
            inside = paths([(known.get(id(leaf), name), leaf)])
            return {
                key: vary(p, inside.get(id(p), key) if wrt is None else _name(p, inside, key))
                for key, p in leaf.named_parameters().items()
            }
        if not isinstance(leaf, Tensor | np.ndarray | np.floating | float):
            return None
        if np.iscomplexobj(leaf if not isinstance(leaf, Tensor) else 0):
            raise TypeError(f"{name} is complex. Pass its real and imaginary parts separately.")
        if np.result_type(getattr(leaf, "dtype", float)).kind != "f":
            return None
        if not isinstance(leaf, Tensor):
            variable = variable_for(leaf, name)
        else:
            variable = variables.get(leaf) or Variable(leaf, leaf.name or name)
        return variables.setdefault(variable.tensor, variable)

    def _name(tensor: Tensor, inside: dict[int, str], key: str) -> str:
        return known.get(id(tensor)) or inside.get(id(tensor), key).removeprefix("wrt.")

    given = leaves(args)
    if wrt is None:
        named = zip(_argument_names(f, args, known), args, strict=True)
        made = [vary(leaf, path) for name, arg in named for path, leaf in _named_leaves(name, arg)]
        layout = [part for part in rebuild(list(args), iter(made)) if any(leaves(part))]
        pairs = zip(made, given, strict=True)
        given = [v.tensor if isinstance(v, Variable) else leaf for v, leaf in pairs]
    else:
        wrt = list(wrt) if isinstance(wrt, Iterator | type({}.values())) else wrt
        made = [
            vary(_tracked(leaf, known.get(id(leaf), path)), known.get(id(leaf), path))
            for path, leaf in _named_leaves("wrt", wrt)
        ]
        layout = [rebuild(wrt, iter(made))]

    def call() -> Any:
        fresh = (x.copy() if isinstance(x, np.ndarray) else x for x in given)  # f may write to them
        return f(*rebuild(args, fresh))

    around = leaves([f, args, wrt])
    start = Snapshot(*modules_used_by(*around), *(x for x in around if isinstance(x, Tensor)))
    return Subject(call, list(variables.values()), start), layout


def _tracked(leaf: Any, name: str) -> Any:
    if isinstance(leaf, Module) or (isinstance(leaf, Tensor) and leaf.requires_grad):
        return leaf
    what = (
        "a tensor that is not tracked" if isinstance(leaf, Tensor) else f"a {type(leaf).__name__}"
    )
    raise TypeError(
        f"wrt takes tracked tensors and Modules, but {name} is {what}.\nMake it with "
        "ag.Tensor(data, requires_grad=True), or pass it as an argument: ag.gradcheck(f, data)"
    )


def _named_leaves(name: str, tree: Any) -> list[tuple[str, Any]]:
    if not isinstance(tree, list | tuple | dict):
        return [(name, tree)]
    return [pair for step, branch in branches(tree) for pair in _named_leaves(name + step, branch)]


def _argument_names(f: Function, args: Sequence[Any], known: dict[int, str]) -> list[str]:
    """By the function's signature, else by the caller's variable, else by position."""
    try:
        parameters = inspect.signature(f.forward if isinstance(f, Module) else f).parameters
    except (TypeError, ValueError):
        parameters = inspect.Signature().parameters
    names = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [
        names[k] if k < len(names) else known.get(id(arg), f"args[{k}]")
        for k, arg in enumerate(args)
    ]
