"""Stand-ins for numbers and vectors of numbers. Their methods are named as torch's are."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from llvmlite import ir

BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")


class Kind(NamedTuple):
    """A type of element. Integers are unsigned below 32 bits, and signed from there."""

    is_float: bool
    bits: int

    @property
    def size(self) -> int:
        return self.bits // 8

    def type(self, lanes: int = 0) -> ir.Type:
        floats = {32: ir.FloatType, 64: ir.DoubleType}
        element = floats[self.bits]() if self.is_float else ir.IntType(self.bits)
        return ir.VectorType(element, lanes) if lanes else element

    def suffix(self, lanes: int) -> str:
        return f"{f'v{lanes}' if lanes else ''}{'f' if self.is_float else 'i'}{self.bits}"

    def __repr__(self) -> str:
        return self.suffix(0)


BOOL, U8, U16, I32, I64 = (Kind(False, bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = Kind(True, 32), Kind(True, 64)


def external(name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a C library function."""
    builder = BUILDER.get()
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, args)


def constant(number: float, kind: Kind, lanes: int = 0) -> "Value":
    number = float(number) if kind.is_float else int(number)
    return Value(ir.Constant(kind.type(lanes), [number] * lanes if lanes else number), kind, lanes)


def iota(lanes: int, kind: Kind = I32) -> "Value":
    """0, 1, 2 and so on."""
    return Value(ir.Constant(I32.type(lanes), list(range(lanes))), I32, lanes).to(kind)


def _alike(*items: Any) -> list["Value"]:
    """Promote: a float beats an integer, then a vector beats a scalar, then the wider wins."""
    values = [item for item in items if isinstance(item, Value)]
    kind = max(values, key=lambda v: (v.kind.is_float, v.lanes > 0, v.kind.bits)).kind
    if not kind.is_float and any(isinstance(item, float) for item in items):
        kind = F64
    lanes = max(value.lanes for value in values)
    return [
        item.to(kind).spread(lanes) if isinstance(item, Value) else constant(item, kind, lanes)
        for item in items
    ]


def _arithmetic(on_floats: str, on_ints: str, swap: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        a, b = _alike(other, self) if swap else _alike(self, other)
        if a.kind.is_float:
            return a.like(getattr(BUILDER.get(), on_floats)(a.ir, b.ir, flags=["contract"]))
        return a.like(getattr(BUILDER.get(), on_ints)(a.ir, b.ir))

    return method


def _comparison(symbol: str) -> Callable[..., Any]:
    def method(self: "Value", other: Any) -> "Value":
        a, b = _alike(self, other)
        builder = BUILDER.get()
        on_ints = builder.icmp_signed if a.kind.bits >= 32 else builder.icmp_unsigned
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return Value((on_floats if a.kind.is_float else on_ints)(symbol, a.ir, b.ir), BOOL, a.lanes)

    return method


class Value:
    """A scalar, if ``lanes`` is 0, or a vector. Addresses are 64-bit integers."""

    def __init__(self, value: ir.Value, kind: Kind, lanes: int = 0) -> None:
        self.ir, self.kind, self.lanes = value, kind, lanes

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", True)
    __floordiv__ = _arithmetic("", "sdiv")  # rounds towards zero
    __and__, __or__ = _arithmetic("", "and_"), _arithmetic("", "or_")
    __xor__ = _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("A colour formula cannot branch on a pixel. Use a.where(condition, b).")

    def __neg__(self) -> "Value":
        return self * -1

    def __invert__(self) -> "Value":
        return self.like(BUILDER.get().not_(self.ir))

    def __abs__(self) -> "Value":
        return self._intrinsic("fabs") if self.kind.is_float else self.maximum(-self)

    abs = __abs__

    def like(self, value: ir.Value) -> "Value":
        return Value(value, self.kind, self.lanes)

    def _intrinsic(self, name: str) -> "Value":
        return self.like(
            external(f"llvm.{name}.{self.kind.suffix(self.lanes)}", self.ir.type, self.ir)
        )

    def floor(self) -> "Value":
        return self._intrinsic("floor")

    def sqrt(self) -> "Value":
        return self._intrinsic("sqrt")

    def sin(self) -> "Value":
        return self._intrinsic("sin")

    def pow(self, exponent: Any) -> "Value":
        """For float32 bases from zero up, to about 1e-6. LLVM's own would work lane by lane."""
        if isinstance(exponent, int | float) and exponent % 1 == 0 and abs(exponent) <= 64:
            product = math.prod([self] * int(abs(exponent)), start=constant(1, F32, self.lanes))
            return product if exponent >= 0 else 1 / product  # right for negative bases too
        bits = self.maximum(1e-30).view(I32)
        power = (bits - 0x3F3504F3 + (127 << 23) >> 23) - 127  # leaves a mantissa near one
        mantissa = (bits - (power << 23)).view(F32)
        t = (mantissa - 1) / (mantissa + 1)
        log = _series(t * t, [2 / math.log(2) / n for n in (1, 3, 5, 7)]) * t + power.to(F32)
        y = (log * exponent).clamp(-100, 100)
        whole = (y + 0.5).floor()
        fraction = _series(y - whole, [math.log(2) ** n / math.factorial(n) for n in range(7)])
        result = fraction * (whole.to(I32) + 127 << 23).view(F32)
        return result.where((self > 0) | (log * exponent >= 0), 0)

    __pow__ = pow

    def where(self, condition: "Value", other: Any) -> "Value":
        """``self`` where the condition holds, and ``other`` elsewhere."""
        a, b = (value.spread(condition.lanes) for value in _alike(self, other))
        return a.like(BUILDER.get().select(condition.ir, a.ir, b.ir))

    def minimum(self, other: Any) -> "Value":
        return self.where(self < other, other)

    def maximum(self, other: Any) -> "Value":
        """NaN gives ``other``, so a clamped position is always a safe index."""
        return self.where(self > other, other)

    def clamp(self, min: Any = None, max: Any = None) -> "Value":
        raised = self if min is None else self.maximum(min)
        return raised if max is None else raised.minimum(max)

    def to(self, kind: Kind) -> "Value":
        """Convert. Floats are truncated, and must fit."""
        old, builder = self.kind, BUILDER.get()
        if kind == old:
            return self
        if old.is_float != kind.is_float and min(old.bits, kind.bits) < 32:
            return self.to(I32).to(kind)
        if old.is_float and kind.is_float:
            convert = builder.fpext if kind.bits > old.bits else builder.fptrunc
        elif old.is_float or kind.is_float:
            convert = builder.fptosi if old.is_float else builder.sitofp
        elif kind.bits < old.bits:
            convert = builder.trunc
        else:
            convert = builder.sext if old.bits >= 32 else builder.zext
        return Value(convert(self.ir, kind.type(self.lanes)), kind, self.lanes)

    def view(self, kind: Kind) -> "Value":
        """The same bits as elements of another kind."""
        lanes = self.lanes * self.kind.bits // kind.bits
        return Value(BUILDER.get().bitcast(self.ir, kind.type(lanes)), kind, lanes)

    def spread(self, lanes: int) -> "Value":
        """A scalar in every lane."""
        if self.lanes or not lanes:
            return self
        one = BUILDER.get().insert_element(self.kind.type(1)(None), self.ir, I32.type()(0))
        return Value(one, self.kind, 1).pick([0] * lanes)

    def pick(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """The given lanes of ``self`` followed by ``other``."""
        order = ir.Constant(I32.type(len(lanes)), list(lanes))
        second = self if other is None else other
        return Value(BUILDER.get().shuffle_vector(self.ir, second.ir, order), self.kind, len(lanes))

    def lane(self, index: int) -> "Value":
        return Value(BUILDER.get().extract_element(self.ir, I32.type()(index)), self.kind)

    def take(self, lanes: "Value") -> "Value":
        """The lanes that another vector names. LLVM makes this one permutation where it can."""
        builder, out = BUILDER.get(), self.ir
        for i in range(self.lanes):
            element = builder.extract_element(self.ir, lanes.lane(i).ir)
            out = builder.insert_element(out, element, I32.type()(i))
        return self.like(out)

    def reduce(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combine the lanes into a scalar."""
        value = self
        while half := value.lanes // 2:
            value = combine(value.pick(range(half)), value.pick(range(half, 2 * half)))
        return value.lane(0)

    def any(self) -> "Value":
        name = f"llvm.vector.reduce.or.{BOOL.suffix(self.lanes)}"
        return Value(external(name, BOOL.type(), self.ir), BOOL)

    def count(self) -> "Value":
        """How many lanes are true."""
        kind = Kind(False, self.lanes)
        return Value(BUILDER.get().bitcast(self.ir, kind.type()), kind)._intrinsic("ctpop").to(I64)


def _series(x: Value, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total
