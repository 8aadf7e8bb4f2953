"""Writing LLVM IR as text: typed vectors, memory and loops."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.careful.sums import DType
from .ir import BOOL, BYTE, INDEX
from .machine import machine

INT32 = np.dtype(np.int32)
Counter = int | str  # a number, or the name of one in the IR


class Term(NamedTuple):
    """A value in the IR: a vector of `lanes` elements, or a scalar if `lanes` is 0."""

    name: str
    dtype: DType
    lanes: int = 0

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as the names of intrinsics spell it."""
        return f"v{self.lanes}{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Terms = Sequence[Term]
Turn = Callable[[Counter, list[Term]], Terms]  # a loop's body: see Builder.loop


def type_of(dtype: DType, lanes: int = 0) -> str:
    if dtype.kind == "f":
        element = "float" if dtype.itemsize == 4 else "double"
    else:
        element = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return f"<{lanes} x {element}>" if lanes else element


def _number(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":
        return f"0x{struct.pack('>d', dtype.type(number)).hex()}"
    return str(bool(number)).lower() if dtype.kind == "b" else str(int(number))


def constant(numbers: Any, dtype: DType, lanes: int = 0) -> Term:
    """A scalar, one number in every lane, or a list of a number for each lane."""
    if not lanes:
        return Term(_number(numbers, dtype), dtype)
    numbers = numbers if isinstance(numbers, list) else [numbers] * lanes
    elements = ", ".join(f"{type_of(dtype)} {_number(n, dtype)}" for n in numbers)
    return Term(f"<{elements}>", dtype, lanes)


def first_lanes(count: int, lanes: int) -> Term | None:
    """The mask for a vector of which only `count` lanes exist; None if all do."""
    return constant([k < count for k in range(lanes)], BOOL, lanes) if count < lanes else None


class Builder:
    """The body of one function."""

    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.block = "entry"
        self.declarations: set[str] = set()
        self._count = 0

    def fresh(self, prefix: str = "%t") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def term(self, instruction: str, like: Term, dtype: DType | None = None) -> Term:
        return Term(self.emit(instruction), like.dtype if dtype is None else dtype, like.lanes)

    def call(self, result: str, function: str, *args: Term | str) -> str:
        types = ", ".join(x.type if isinstance(x, Term) else x.rsplit(" ", 1)[0] for x in args)
        self.declarations.add(f"declare {result} @{function}({types})")
        instruction = f"call {result} @{function}({', '.join(map(str, args))})"
        if result == "void":
            self.lines.append(instruction)
            return ""
        return self.emit(instruction)

    def index(self, op: str, a: Counter, b: Counter) -> str:
        """Arithmetic on loop counters."""
        return self.emit(f"{op} i64 {a}, {b}")

    def smaller(self, a: Counter, b: Counter) -> str:
        return self.call("i64", "llvm.smin.i64", f"i64 {a}", f"i64 {b}")

    def position(self, counters: Sequence[Counter], strides: Sequence[Counter]) -> Counter:
        total: Counter = 0
        for counter, stride in zip(counters, strides, strict=True):
            if stride and counter != 0:
                part = counter if stride == 1 else self.index("mul nsw", counter, stride)
                total = part if total == 0 else self.index("add nsw", total, part)
        return total

    def moved(self, pointer: str, dtype: DType, elements: Counter) -> str:
        if elements == 0:
            return pointer
        return self.emit(f"getelementptr i{8 * dtype.itemsize}, ptr {pointer}, i64 {elements}")

    def shuffle(self, x: Term, lanes: list[int]) -> Term:
        picks = constant(lanes, INT32, len(lanes))
        return Term(self.emit(f"shufflevector {x}, {x.type} poison, {picks}"), x.dtype, len(lanes))

    def reversed(self, x: Term) -> Term:
        return self.shuffle(x, [*range(x.lanes)][::-1])

    def splat(self, x: Term, lanes: int) -> Term:
        one = self.emit(f"insertelement {type_of(x.dtype, 1)} poison, {x}, i32 0")
        return self.shuffle(Term(one, x.dtype, 1), [0] * lanes)

    def lane(self, x: Term, lane: int) -> Term:
        return Term(self.emit(f"extractelement {x}, i32 {lane}"), x.dtype)

    def multiples(self, stride: Counter, lanes: int, dtype: DType = INDEX) -> Term:
        """0, `stride`, twice that, and so on."""
        if isinstance(stride, int):
            return constant([k * stride for k in range(lanes)], dtype, lanes)
        steps = self.splat(Term(stride, INDEX), lanes)
        return self.term(f"mul {steps}, {self.multiples(1, lanes).name}", steps)

    def _pointers(self, pointer: str, like: Term, stride: Counter, offsets: Term | None) -> str:
        # Narrower indices make one gather, not two.
        is_near = offsets is None and isinstance(stride, int) and abs(stride) * like.lanes < 2**28
        places = self.multiples(stride, like.lanes, INT32 if is_near else INDEX)
        if offsets is not None:
            places = self.term(f"add {places}, {offsets.name}", places)
        pointers = self.emit(f"getelementptr {type_of(like.dtype)}, ptr {pointer}, {places}")
        return f"<{like.lanes} x ptr> {pointers}"

    def load(
        self,
        pointer: str,
        dtype: DType,
        lanes: int,
        stride: Counter = 1,
        mask: Term | None = None,
        offsets: Term | None = None,
    ) -> Term:
        """`lanes` elements, `stride` apart and each moved on by `offsets`. Masked lanes are 0."""
        if dtype == BOOL:
            raw = self.load(pointer, BYTE, lanes, stride, mask, offsets)
            return self.term(f"icmp ne {raw}, zeroinitializer", raw, BOOL)
        zero = Term("zeroinitializer", dtype, lanes)
        if offsets is None and mask is None and stride == 0:
            one = self.emit(f"load {type_of(dtype)}, ptr {pointer}, align 1")
            return self.splat(Term(one, dtype), lanes)
        if offsets is None and mask is None and stride == -1:
            return self.reversed(self.load(self.moved(pointer, dtype, 1 - lanes), dtype, lanes))
        if offsets is None and stride == 1:
            if mask is None:
                return self.term(f"load {zero.type}, ptr {pointer}, align 1", zero)
            function, where = f"llvm.masked.load.{zero.suffix}.p0", f"ptr {pointer}"
        else:
            function = f"llvm.masked.gather.{zero.suffix}.v{lanes}p0"
            where = self._pointers(pointer, zero, stride, offsets)
        mask = mask or constant(True, BOOL, lanes)
        return zero._replace(name=self.call(zero.type, function, where, "i32 1", mask, zero))

    def store(self, x: Term, pointer: str, stride: Counter = 1, mask: Term | None = None) -> None:
        if x.dtype == BOOL:
            x = self.term(f"zext {x} to {type_of(BYTE, x.lanes)}", x, BYTE)
        if stride == -1 and mask is None:
            x, pointer, stride = self.reversed(x), self.moved(pointer, x.dtype, 1 - x.lanes), 1
        if stride == 1 and mask and mask.name[0] == "<" and machine().vector_bytes < 64:
            # These are the `first_lanes`. Before AVX-512, a store with a mask can take 20 cycles.
            x, mask = self.shuffle(x, [*range(mask.name.count("true"))]), None
        if x.lanes <= 1 or (stride == 1 and mask is None):
            self.lines.append(f"store {x}, ptr {pointer}, align 1")
            return
        if stride == 1:
            function, where = f"llvm.masked.store.{x.suffix}.p0", f"ptr {pointer}"
        else:
            function = f"llvm.masked.scatter.{x.suffix}.v{x.lanes}p0"
            where = self._pointers(pointer, x, stride, None)
        self.call("void", function, x, where, "i32 1", mask or constant(True, BOOL, x.lanes))

    def prefetch(self, pointer: str, to_write: bool = False) -> None:
        hints = f"i32 {to_write:d}", "i32 2", "i32 1"
        self.call("void", "llvm.prefetch.p0", f"ptr {pointer}", *hints)

    def branch(self, condition: str, arm: Callable[[bool], Terms]) -> list[Term]:
        """What `arm(True)` gives where the condition holds, and else what `arm(False)` does."""
        yes, no, after = map(self.fresh, ("yes", "no", "done"))
        self.lines.append(f"br i1 {condition}, label %{yes}, label %{no}")
        ends = []
        for label in (yes, no):
            self.block = label
            self.lines.append(f"{label}:")
            ends.append([(x, self.block) for x in arm(label == yes)])
            self.lines.append(f"br label %{after}")
        self.block = after
        self.lines.append(f"{after}:")
        return [
            self.term(f"phi {x.type} [{x.name}, %{here}], [{y.name}, %{there}]", x)
            for (x, here), (y, there) in zip(*ends, strict=True)
        ]

    def loop(self, start: Counter, stop: Counter, carried: Terms, body: Turn) -> list[Term]:
        """Run `carried = body(counter, carried)` for each counter in `range(start, stop)`."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= 1:
            return list(body(start, list(carried)) if stop > start else carried)
        before, top, after = self.block, self.fresh("loop"), self.fresh("done")
        runs = "true" if type(start) is type(stop) is int else self.index("icmp slt", start, stop)
        self.lines += [f"br i1 {runs}, label %{top}, label %{after}", f"{top}:"]
        self.block, phis = top, len(self.lines)
        self.lines.append("")  # filled in once the body's results have names
        counter, inside = self.fresh(), [x._replace(name=self.fresh()) for x in carried]
        results = body(counter, inside)
        following = self.index("add nsw", counter, 1)
        again = self.index("icmp slt", following, stop)
        self.lines += [f"br i1 {again}, label %{top}, label %{after}", f"{after}:"]
        merges = [
            f"phi {x.type} [{x.name}, %{before}], [{y.name}, %{self.block}]"
            for x, y in zip(carried, results, strict=True)
        ]
        self.lines[phis] = "\n".join(
            [f"{counter} = phi i64 [{start}, %{before}], [{following}, %{self.block}]"]
            + [f"{x.name} = {merge}" for x, merge in zip(inside, merges, strict=True)]
        )
        self.block = after
        return [self.term(merge, x) for x, merge in zip(carried, merges, strict=True)]
