"""From gradcheck's arguments to the subject: which values vary, and what they are called."""

import inspect
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.graph import Function
from ..core.tensor import Tensor, values_of
from ..core.trees import Tree, leaves, rebuild
from ..nn import Embedding, Module
from ..nn.state import Snapshot, modules_used_by
from ..signatures import signature_of
from ..source import named_leaves, variable_names
from .subject import Subject, Variable, variable_for


def subject_of(f: Function, args: Sequence[object], wrt: Tree) -> tuple[Subject, Tree]:
    """The subject, and its variables in the structure that the caller gave them."""
    if not callable(f):
        raise TypeError(
            f"gradcheck needs a function that it can call again, but got a {type(f).__name__}.\n"
            "Write, for example: ag.gradcheck(lambda: loss(net(X), y), wrt=net)"
        )
    known, variables = variable_names(), dict[Tensor, Variable]()

    def vary(leaf: object, name: str) -> Tree:
        """A variable for an array of floats, a dict of them for a module, or else None."""
        if isinstance(leaf, Module):
            own = leaf.named_parameters(frozen=False).items()
            return {key: vary(p, f"{name}.{key}".removeprefix("wrt.")) for key, p in own}
        if not isinstance(leaf, Tensor | np.ndarray | np.inexact | float | complex):
            return None
        if np.result_type(getattr(leaf, "dtype", float)).kind not in "fc":
            return None
        if not isinstance(leaf, Tensor):
            variable = variable_for(leaf, name)
        else:
            variable = variables.get(leaf) or Variable(leaf, leaf.name or name)
        return variables.setdefault(variable.tensor, variable)

    given = tensors = leaves(args)
    if wrt is None:
        named = zip(_argument_names(f, args, known), args, strict=True)
        made = [vary(leaf, path) for name, arg in named for path, leaf in named_leaves(name, arg)]
        layout = [part for part in rebuild(list(args), iter(made)) if any(leaves(part))]
        pairs = zip(made, given, strict=True)
        tensors = [v.tensor if isinstance(v, Variable) else leaf for v, leaf in pairs]
    else:
        wrt = list(wrt) if isinstance(wrt, Iterator | type({}.values())) else wrt
        chosen = [(known.get(id(x), path), x) for path, x in named_leaves("wrt", wrt)]
        made = [vary(_tracked(leaf, name), name) for name, leaf in chosen]
        layout = [rebuild(wrt, iter(made))]

    def call(kind: type) -> Tree:
        now: Iterator[object] = (
            x if x is own or kind is Tensor else np.asarray(values_of(x))[()]
            for x, own in zip(tensors, given, strict=True)
        )
        fresh = (x.copy() if isinstance(x, np.ndarray) else x for x in now)  # f may write to them
        return f(*rebuild(args, fresh))

    around = leaves([f, args, wrt])
    modules = modules_used_by(*around)
    for layer in (x for module in modules for x in module.modules() if isinstance(x, Embedding)):
        if layer.padding_idx is not None and (table := variables.get(layer.weight)):
            table.held.reshape(table.shape)[layer.padding_idx] = True  # it gets no gradient
    start = Snapshot(*modules, *(x for x in around if isinstance(x, Tensor)))
    return Subject(call, list(variables.values()), start), layout


def _tracked(leaf: object, name: str) -> Module | Tensor:
    if isinstance(leaf, Module) or (isinstance(leaf, Tensor) and leaf.requires_grad):
        return leaf
    what = "tensor that is not tracked" if isinstance(leaf, Tensor) else type(leaf).__name__
    raise TypeError(
        f"wrt takes tracked tensors and Modules, but {name} is a {what}.\nMake it with "
        "ag.Tensor(data, requires_grad=True), or pass it as an argument: ag.gradcheck(f, data)"
    )


def _argument_names(f: Function, args: Sequence[object], known: dict[int, str]) -> list[str]:
    """By the function's signature, else by the caller's variable, else by position."""
    try:
        parameters = signature_of(f.forward if isinstance(f, Module) else f).parameters
    except (TypeError, ValueError):
        parameters = inspect.Signature().parameters
    names = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [
        names[k] if k < len(names) else known.get(id(arg), f"args[{k}]")
        for k, arg in enumerate(args)
    ]
