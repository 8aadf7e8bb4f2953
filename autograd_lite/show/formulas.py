"""Formulas for whole arrays, written as the NumPy that computes them: `x @ W1`, `g * a2`."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ..core.graph import Node
from ..core.table import built_in_name
from .notation import coefficient, printable
from .reading import Reading
from .rules import TracedRule

LONGEST_OPERAND = 22  # characters; an unnamed operand with a longer formula goes by its operation
LONGEST_RULE = 64
MAX_OPERANDS = 6
SUM, PRODUCT, SIGN, POWER, ATOM = range(5)
Written = tuple[str, int]  # the text, and how tightly it binds

_OPERATORS = {
    "add": (" + ", SUM),
    "subtract": (" − ", SUM),
    "multiply": (" * ", PRODUCT),
    "divide": (" / ", PRODUCT),
    "matmul": (" @ ", PRODUCT),
    "power": ("**", POWER),
}


class _TooLong(Exception):
    pass


def _within(operand: Written, binding: int) -> str:
    return operand[0] if operand[1] >= binding else f"({operand[0]})"


def _written(node: Node, operand: Callable[[int], Written]) -> Written:
    """`node`'s operation applied to `operand(0)`, `operand(1)` and so on."""
    name, settings = built_in_name(node.op), node.settings
    parts = [operand(position) for position in range(min(len(node.inputs), MAX_OPERANDS))]
    if name in _OPERATORS:
        sign, binding = _OPERATORS[name]
        left = _within(parts[0], binding + (name == "power"))
        return left + sign + _within(parts[1], binding + 1), binding
    if name == "negative":
        return "−" + _within(parts[0], SIGN + 1), SIGN
    if name == "square":
        return _within(parts[0], ATOM) + "**2", POWER
    if name == "linear":
        x, weight = _within(parts[0], PRODUCT), _within(parts[1], ATOM)
        return f"{x} @ {weight} + {_within(parts[2], PRODUCT)}", SUM
    if name == "getitem":
        return f"{_within(parts[0], ATOM)}[{_index(settings['index'])}]", ATOM
    if name == "transpose" and settings["axes"] == tuple(range(node.out.ndim))[::-1]:
        return _within(parts[0], ATOM) + ".T", ATOM
    arguments = [text for text, _ in parts]
    if len(node.inputs) > MAX_OPERANDS:
        arguments[2:] = ["…", operand(len(node.inputs) - 1)[0]]
    if name == "where" and "condition" in settings:
        return f"where(mask, {', '.join(arguments)})", ATOM
    for key, value in settings.items():
        is_idle = (
            value is None or value is False or (key in ("axis", "keepdims") and _is_flat(node))
        )
        if not is_idle:
            arguments.append(f"{key}={f'[{_index(value)}]' if key == 'index' else _setting(value)}")
    return printable(f"{node.op and node.op.name}({', '.join(arguments)})"), ATOM


def _is_flat(node: Node) -> bool:
    return max(np.ndim(node.out), np.ndim(node.inputs[0])) < 2


def _setting(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 4:
        return {"b": "mask", "i": "indices", "u": "indices"}.get(value.dtype.kind, "…")
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    text = str(value) if isinstance(value, np.dtype) else repr(value)
    return text if len(text) <= 24 else "…"


def _index(index: Any) -> str:
    def part(x: Any) -> str:
        if isinstance(x, slice):
            start, stop, step = ("" if n is None else str(n) for n in (x.start, x.stop, x.step))
            return f"{start}:{stop}" + f":{step}" * bool(step)
        return "..." if x is ... else _setting(x)

    return ", ".join(map(part, index)) if isinstance(index, tuple) else part(index)


def _number(x: Any) -> Written:
    text = coefficient(float(x))
    return text, PRODUCT if "/" in text else SIGN if x < 0 else ATOM


def _spelled_out(reading: Reading, node: Node, depth: int = 0) -> Written:
    """`node` in terms of named tensors alone. Raises _TooLong."""
    if reading.names.is_named(node):
        return reading.names[node], ATOM
    if depth > 6 or len(node.inputs) > MAX_OPERANDS or built_in_name(node.op) == "output":
        raise _TooLong

    def operand(position: int) -> Written:
        x = reading.operands[node][position]
        return _spelled_out(reading, x, depth + 1) if x else _number(node.inputs[position])

    written = _written(node, operand)
    if len(written[0]) > LONGEST_OPERAND:
        raise _TooLong
    return written


def _mention(reading: Reading, node: Node) -> Written:
    try:
        return _spelled_out(reading, node)
    except _TooLong:
        return reading.names[node], ATOM


def mention(reading: Reading, node: Node) -> str:
    """How other formulas refer to `node`: by name, or by a short formula if it has no name."""
    return _mention(reading, node)[0]


def _defined(reading: Reading, node: Node, through: Container[Node]) -> Written:
    def operand(position: int) -> Written:
        x = reading.operands[node][position]
        if x is None:
            return _number(node.inputs[position])
        return _defined(reading, x, through) if x in through else _mention(reading, x)

    return _written(node, operand)


def definition(reading: Reading, node: Node, through: Container[Node] = ()) -> str:
    """The right side of `node`'s equation, with the nodes in `through` spelled out."""
    return _defined(reading, node, through)[0]


def equation(reading: Reading, node: Node, through: Container[Node] = ()) -> str:
    """`a2 = sigmoid(z2)`; only the right side if that is how other formulas mention it."""
    if not node.parents:
        return reading.names[node]
    left, right = mention(reading, node), definition(reading, node, through)
    return right if left == right else f"{left} = {right}"


def gradient_name(reading: Reading, node: Node) -> str:
    """`∂C/∂a2`."""
    text = mention(reading, node)
    text = text if text == reading.names[node] else f"({text})"
    return f"∂{reading.names[reading.root]}/∂{text}"


def _outer_factors(step: Node) -> list[Any]:
    """`a` and `b`, if `step` is `a[:, None] * b[None, :]`."""
    sides: list[Any] = list(step.parents)
    if not (built_in_name(step.op) == "multiply" and all(sides) and step.out.ndim == 2):
        return []
    rows, columns = step.out.shape
    for side, shape in zip(sides, [(rows, 1), (1, columns)], strict=True):
        if built_in_name(side.op) != "getitem" or side.out.shape != shape:
            return []
        if not np.array_equal(side.inputs[0], side.out.ravel()):
            return []
    return [side.parents[0] for side in sides]


def rule_formula(reading: Reading, node: Node, position: int, g: str = "g") -> str:
    """What backward passes from `node` to one input, in terms of the gradient `g` that arrives."""
    rule = TracedRule(reading, node, position)

    def write(step: Node, depth: int) -> Written:
        if step is rule.g:
            return g, ATOM
        if step in rule.meaning:
            return _mention(reading, rule.meaning[step])
        if depth > 8 or not step.parents or step.serial < rule.g.serial:
            raise _TooLong

        def operand(position: int) -> Written:
            parent, x = step.parents[position], step.inputs[position]
            if parent is not None:
                return write(parent, depth + 1)
            if id(x) in rule.meaning:
                return _mention(reading, rule.meaning[id(x)])
            if np.asarray(x).dtype.kind == "b":
                return "mask", ATOM
            if np.ndim(x) and np.any(x):
                raise _TooLong
            return ("0", ATOM) if np.ndim(x) else _number(x)

        if built_in_name(step.op) == "broadcast_to":  # NumPy would do that unasked
            return operand(0)
        if vectors := _outer_factors(step):
            return f"outer({', '.join(write(x, depth + 1)[0] for x in vectors)})", ATOM
        written = _written(step, operand)
        if len(written[0].replace(g, "g")) > LONGEST_RULE:
            raise _TooLong
        return written

    try:
        if rule.is_readable:
            return write(rule.result, 0)[0]
    except _TooLong:
        pass
    source: Any = node.parents[position]
    return f"{g} · ∂{reading.names[node]}/∂{reading.names[source]}"
