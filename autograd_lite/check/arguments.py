"""From gradcheck's arguments to the subject: which values vary, and what they are called."""

import inspect
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.graph import Function
from ..core.tensor import Tensor, is_tracked, values_of
from ..core.trees import Tree, branches, leaves, rebuild
from ..nn import Embedding, Module
from ..nn.module import fields_of
from ..nn.state import Snapshot, modules_used_by
from ..signatures import signature_of
from ..source import named_leaves, variable_names
from .subject import Subject, Variable, variable_for


def subject_of(f: Function, args: Tree, wrt: Tree, has_expected: bool) -> tuple[Subject, Tree]:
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
    around = leaves([f, args, wrt])
    if wrt is None:
        named, seen = list(zip(_argument_names(f, args, known), args, strict=True)), set()
        made = [vary(leaf, path) for name, arg in named for path, leaf in named_leaves(name, arg)]
        # A dataclass reaches `f` as it is, so only what can vary in place does, and `expected` has
        # no entry for that.
        for path, x in () if has_expected else named:
            if isinstance(x, Module) or is_tracked(x):
                vary(x, path)
                around.append(x)
            elif id(x) not in seen and isinstance(parts := fields_of(x), dict | list | tuple):
                seen.add(id(x))
                named += [(f"{path}.{key}", part) for key, part in branches(parts)]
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
