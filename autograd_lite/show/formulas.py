"""Formulas for whole arrays, written as the NumPy that computes them: `x @ W1`, `g * a2`."""

from collections.abc import Callable, Container

import numpy as np

from ..core.complexes import conj, is_complex
from ..core.graph import Array, Node
from ..core.standin import as_written
from ..source import source_line
from .naming import ONE_HOT, op_of
from .notation import coefficient, digits, printable
from .reading import Reading
from .rules import TracedRule

LONGEST_OPERAND = 22  # characters; an unnamed operand with a longer formula goes by its name, v₁
LONGEST_RULE = 64
MAX_OPERANDS = 6
SUM, PRODUCT, SIGN, POWER, ATOM = range(5)
Written = tuple[str, int]  # the text, and how tightly it binds

_BINDING = {"+": SUM, "−": SUM, "*": PRODUCT, "/": PRODUCT, "@": PRODUCT}


class _TooLong(Exception):
    pass


def _within(operand: Written, binding: int) -> str:
    return operand[0] if operand[1] >= binding else f"({operand[0]})"


def _written(node: Node, operand: Callable[[int], Written]) -> Written:
    """`node`'s operation applied to `operand(0)`, `operand(1)` and so on."""
    op, (name, settings) = op_of(node), as_written(node)
    parts = [operand(position) for position in range(min(len(node.inputs), MAX_OPERANDS))]
    if op.rearranges and name == "copy" and name not in source_line(node):  # as vmap's own
        return parts[0]
    if op.symbol == "−" and len(parts) == 1:
        return "−" + _within(parts[0], SIGN + 1), SIGN
    if (binding := _BINDING.get(op.symbol)) is not None:
        return f"{_within(parts[0], binding)} {op.symbol} {_within(parts[1], binding + 1)}", binding
    if op.symbol in ("**", "**2"):
        return f"{_within(parts[0], ATOM)}**{_within(parts[1], ATOM) if parts[1:] else 2}", POWER
    if op.symbol == "@+":
        x, weight = _within(parts[0], PRODUCT), _within(parts[1], ATOM)
        return f"{x} @ {weight} + {_within(parts[2], PRODUCT)}", SUM
    if op.symbol == "[]":
        return _within(parts[0], ATOM) + index_text(node), ATOM
    if op.symbol == ".T" and settings["axes"] == tuple(range(node.out.ndim))[::-1]:
        return _within(parts[0], ATOM) + ".T", ATOM
    if op.name == "setitem":  # in Python's order: the array, the place, the value
        return f"setitem({parts[1][0]}, {index_text(node)}, {parts[0][0]})", ATOM
    arguments = [text for text, _ in parts]
    if len(node.inputs) > MAX_OPERANDS:
        arguments[2:] = ["…", operand(len(node.inputs) - 1)[0]]
    if op.rearranges and "condition" in settings:
        return f"{op.name}(mask, {', '.join(arguments)})", ATOM
    is_flat = np.ndim(node.out) < 2 and all(np.ndim(x) < 2 for x in node.inputs[:1])
    for key, value in settings.items():
        is_idle = is_flat and key in ("axis", "keepdims")
        if value is not None and value is not False and not is_idle:
            arguments.append(f"{key}={index_text(node) if key == 'index' else _setting(value)}")
    return printable(f"{name}({', '.join(arguments)})"), ATOM


def _setting(value: object) -> str:
    if isinstance(value, np.ndarray) and value.size > 4:
        return {"b": "mask", "i": "indices", "u": "indices"}.get(value.dtype.kind, "…")
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    text = str(value) if isinstance(value, np.dtype) else repr(value)
    return text if len(text) <= 24 else "…"


def index_text(node: Node) -> str:
    def part(x: object) -> str:
        if isinstance(x, slice):
            start, stop, step = ("" if n is None else str(n) for n in (x.start, x.stop, x.step))
            return f"{start}:{stop}" + f":{step}" * bool(step)
        return "..." if x is ... else _setting(x)

    index = node.settings["index"]
    return f"[{', '.join(map(part, index)) if isinstance(index, tuple) else part(index)}]"


def _number(x: Array) -> Written:
    if is_complex(x):
        return digits(x).removeprefix("0+"), SUM
    text = coefficient(float(x))
    return text, PRODUCT if "/" in text else SIGN if x < 0 else ATOM


def _short(reading: Reading, node: Node, depth: int = 0) -> Written:
    """`node` in terms of named tensors alone. Raises _TooLong."""
    if reading.is_filler(node):
        return _number(node.out.flat[0]) if node.out.size else ("[]", ATOM)
    if reading.names.is_named(node):
        return reading.names[node], ATOM
    if depth > 6 or len(node.inputs) > MAX_OPERANDS or op_of(node).unpacks:
        raise _TooLong
    written = _applied(reading, node, lambda x: _short(reading, x, depth + 1))
    if len(written[0]) > LONGEST_OPERAND:
        raise _TooLong
    return written


def _applied(reading: Reading, node: Node, write: Callable[[Node], Written]) -> Written:
    """A node of the user's graph, with what `write` gives for each operand that is no number."""

    def operand(position: int) -> Written:
        x = reading.operands[node][position]
        x = x.parents[0] if x and x.op is ONE_HOT else x  # the labels, which the user passed
        return write(x) if x else _number(node.inputs[position])

    return _written(node, operand)


def _mention(reading: Reading, node: Node) -> Written:
    try:
        return _short(reading, node)
    except _TooLong:
        return reading.names[node], ATOM


def mention(reading: Reading, node: Node) -> str:
    """How other formulas refer to `node`: by name, or by a short formula if it has no name."""
    return _mention(reading, node)[0]


def definition(reading: Reading, node: Node, through: Container[Node] = ()) -> str:
    """The right side of `node`'s equation, with the nodes in `through` spelled out."""

    def write(x: Node) -> Written:
        return _applied(reading, x, write) if x is node or x in through else _mention(reading, x)

    return write(node)[0]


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


def _outer_factors(node: Node) -> list[Node]:
    """`a` and `b`, if `node` is `a[:, None] * b[None, :]`."""
    sides = [x for x in node.parents if x and op_of(node).symbol == "*" and op_of(x).symbol == "[]"]
    whole = [x for x in sides if x.out.ndim == 2 and np.array_equal(x.inputs[0], x.out.ravel())]
    is_outer = whole[1:] and whole[0].out.shape[1] == 1 == whole[1].out.shape[0]
    return [vector for x in whole if is_outer and (vector := x.parents[0])]


def chain_rule(reading: Reading, of: Node, by: Node, g: str) -> str:
    return f"{g} · ∂{reading.names[of]}/∂{reading.names[by]}"


def rule_formula(rule: TracedRule, g: str = "g") -> str:
    """What a rule passes back, in terms of the gradient `g` that arrives."""
    node, source = rule.node, rule.source
    text = chain_rule(rule.reading, node, source, f"conj({g})" if is_complex(node.out) else g)
    outer = "conj" if is_complex(source.out) else "real" * is_complex(node.out)
    return as_swept(rule, g) or (f"{outer}({text})" if outer else text)


def as_swept(rule: TracedRule, g: str = "g") -> str | None:
    """The rule's own formula, if it has a short one.

    The sweep works on conjugates (see core/complexes.py). So the formula is that of the result's
    conjugate, with `conj` moved inwards until it cancels at `g`.
    """
    reading = rule.reading

    def write(part: Node, depth: int, flips: bool = False) -> Written:
        op, flips = op_of(part), flips and is_complex(part.out)
        if part is rule.g:
            return f"conj({g})" if is_complex(part.out) and not flips else g, ATOM
        if part in rule.after_g and op.name == "conjugate" and part.parents[0]:
            return write(part.parents[0], depth + 1, not flips)
        passes = op.symbol in _BINDING or op.product or op.selects or op.name == "astype"
        if flips and not (part in rule.after_g and passes):
            return f"conj({write(part, depth)[0]})", ATOM
        if part in rule.meaning:
            return _mention(reading, rule.meaning[part])
        if depth > 8 or not part.parents or part.serial < rule.g.serial:
            raise _TooLong

        def operand(position: int) -> Written:
            parent, x = part.parents[position], part.inputs[position]
            if parent is not None:
                return write(parent, depth + 1, flips or op.name == "real")
            if id(x) in rule.meaning:
                return _mention(reading, rule.meaning[id(x)])
            if np.asarray(x).dtype.kind == "b":
                return "mask", ATOM
            if np.ndim(x) and np.any(x):
                raise _TooLong
            return ("0", ATOM) if np.ndim(x) else _number(conj(x) if flips else x)

        if op.broadcasts:
            return operand(0)
        if vectors := _outer_factors(part):
            return f"outer({', '.join(write(x, depth + 1, flips)[0] for x in vectors)})", ATOM
        written = _written(part, operand)
        if len(written[0].replace(g, "g")) > LONGEST_RULE:
            raise _TooLong
        return written

    try:
        return write(rule.result, 0, True)[0] if rule.is_readable else None
    except _TooLong:
        return None
