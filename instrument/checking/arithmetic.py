"""The checks before one instruction: of integers, conversions, indices and the stack.

Clang's own checks of these are made by its front end, which Flang lacks and which would need the sources.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from scalejudge.instrument.checking.operands import Operands, value_of
from scalejudge.passes.layout import Layouts
from scalejudge.passes.text import NAME, debug_location, split_list, without_pointee_types

# As in values.c.
KINDS = ("add", "sub", "mul", "power", "shift", "shifted", "divide", "narrow", "convert", "rounded",
         "unrounded", "index", "widened")  # fmt: skip
_VALUE = rf"(%{NAME}|-?\d+)"
_BINARY = re.compile(rf"(\w+) ((?:n[su]w |exact |disjoint )*)i(8|16|32|64) {_VALUE}, {_VALUE}")
_CONVERSION = re.compile(rf"\w+ (?:n\w+ )*(i\d+|float|double) (%{NAME}) to (i\d+|float)\b")
_ELEMENT = re.compile(rf"getelementptr (?:\w+ )*\[(\d+) x .*, i64 0, i64 (%{NAME})(?:,|$)")
_FLAT_ELEMENT = re.compile(rf"getelementptr (?:\w+ )*(i\d+|float|double), ptr (.+), i64 (%{NAME})(?:,|$)")
_STACK_ARRAY = re.compile(rf"alloca (.+), i64 (%{NAME})(?:,|$)")
_POWER = re.compile(rf"@__mlir_math_ipowi_i32\(i32 {_VALUE}, i32 {_VALUE}\)")
_ROUNDS = re.compile(
    rf"@(?:llvm\.(?:l?l(?:round|rint)|fptosi\.sat)\.i\d+\.f32|l?l(?:round|rint)f)\(float [\w ]*(%{NAME})"
)
_PACKS_BITS = re.compile(r"(?:and|or|xor|lshr|ashr|ptrtoint|urem) ")
_SHIFTS_RIGHT = re.compile(r"\S+ = [la]shr ")
_WHOLE_IN_A_FLOAT = 2**24
_LARGEST_STEP = 2  # a counter would take too long to reach its end
DEFINITIONS = """
declare void @scalejudge_out_of_range(i32, double, double, double) nounwind cold nomerge
declare void @scalejudge_takes_stack(i64, i32) nounwind nomerge
declare double @scalejudge_power(i32, i32) nounwind
define internal void @sj.check.real(i32 %kind, double %value, double %low, double %high) alwaysinline {
  %is_low = fcmp olt double %value, %low
  %is_high = fcmp ogt double %value, %high
  %is_out = or i1 %is_low, %is_high
  br i1 %is_out, label %out, label %end
out:
  call void @scalejudge_out_of_range(i32 %kind, double %value, double %low, double %high) nomerge
  br label %end
end:
  ret void
}
define internal void @sj.check(i32 %kind, i64 %value, i64 %low, i64 %high) alwaysinline {
  %above = sub i64 %value, %low
  %width = sub i64 %high, %low
  %is_out = icmp ugt i64 %above, %width
  br i1 %is_out, label %out, label %end
out:
  %real = sitofp i64 %value to double
  %real.low = sitofp i64 %low to double
  %real.high = sitofp i64 %high to double
  call void @scalejudge_out_of_range(i32 %kind, double %real, double %real.low, double %real.high) nomerge
  br label %end
end:
  ret void
}
"""


def _range_of(bits: int, is_signed: bool) -> tuple[int, int]:
    """With no known sign, a value is lost only if it fits neither way."""
    return -(2 ** (bits - 1)), 2 ** (bits - is_signed) - 1


def _real(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


class ValueChecks:
    """For one function."""

    def __init__(self, operands: Operands, layouts: Layouts, is_fortran: bool) -> None:
        self._operands, self._layouts, self._is_fortran = operands, layouts, is_fortran
        self._temporaries = 0
        self._lines: list[str] = []
        self._location = ""
        self._by_opcode = {
            **dict.fromkeys(("add", "sub", "mul"), self._arithmetic),
            **dict.fromkeys(("shl", "lshr", "ashr"), self._shift),
            **dict.fromkeys(("sdiv", "udiv", "srem", "urem"), self._division),
            **dict.fromkeys(("sitofp", "uitofp"), self._to_float),
            **dict.fromkeys(("fptosi", "fptoui"), self._from_float),
            "and": self._bit_field,
            "trunc": self._narrowing,
            "getelementptr": self._index,
            "alloca": self._stack,
            "call": self._call,
        }

    def checked(self, instruction: str) -> Iterator[str]:
        """An instruction with no line is the compiler's own."""
        result, _, text = instruction.strip().partition(" = ")
        check = self._by_opcode.get(text.partition(" ")[0])
        if check and (location := debug_location(text)):
            self._lines, self._location = [], f", !dbg !{location}"
            check(result, text)
            yield from self._lines
            if self._lines and _BINARY.match(text):  # it wraps now, as it mostly does in the user's program
                instruction = instruction.replace(" nsw ", " ", 1)
        yield instruction

    def _new(self, text: str) -> str:
        self._temporaries += 1
        self._lines.append(f"  %sj.{self._temporaries} = {text}")
        return f"%sj.{self._temporaries}"

    def _wide(self, bits: int | str, value: str, is_signed: bool = True) -> str:
        return (
            value
            if int(bits) == 64
            else self._new(f"{'sext' if is_signed else 'zext'} i{bits} {value} to i64")
        )

    def _within(self, kind: str, value: str, low: int, high: int) -> None:
        arguments = f"i32 {KINDS.index(kind)}, i64 {value}, i64 {low}, i64 {high}"
        self._lines.append(f"  call void @sj.check({arguments}){self._location}")

    def _real_within(self, kind: str, value: str, low: float, high: float) -> None:
        arguments = f"i32 {KINDS.index(kind)}, double {value}, double {_real(low)}, double {_real(high)}"
        self._lines.append(f"  call void @sj.check.real({arguments}){self._location}")

    def _arithmetic(self, result: str, text: str) -> None:
        if not (found := _BINARY.match(text)):
            return
        opcode, flags, bits, *sides = found.groups()
        constants = [abs(int(side)) for side in sides if side[0] != "%"]
        if opcode != "mul" and constants and min(constants) <= _LARGEST_STEP:
            return
        if bits == "64":
            # In Fortran nearly all of these are addresses.
            if opcode == "mul" and "nsw" in flags and not constants and not self._is_fortran:
                left, right = (self._new(f"sitofp i64 {side} to double") for side in sides)
                self._real_within(opcode, self._new(f"fmul double {left}, {right}"), -(2.0**63), 2.0**63)
        elif "nsw" in flags or self._is_fortran:
            left, right = (self._wide(bits, side) for side in sides)
            self._within(opcode, self._new(f"{opcode} i64 {left}, {right}"), *_range_of(int(bits), True))
        elif opcode == "mul" and self._operands.user(result).startswith("zext "):
            # An unsigned product may wrap on purpose, but not if it is then made wider.
            left, right = (self._wide(bits, side, False) for side in sides)
            self._within("widened", self._new(f"mul i64 {left}, {right}"), 0, 2 ** int(bits) - 1)

    def _shift(self, result: str, text: str) -> None:
        if self._is_fortran or not (found := _BINARY.match(text)):  # Fortran defines every shift
            return
        opcode, _, bits, value, amount = found.groups()
        if amount[0] == "%":
            self._within("shift", self._wide(bits, amount), 0, int(bits) - 1)
        operands = self._operands
        mixes = operands.user(result).startswith(("xor ", "ashr ")) or _PACKS_BITS.match(
            operands.definition(value)
        )
        if opcode == "shl" and bits == "32" and value[0] == "%" and not mixes:
            by = self._new(f"and i64 {self._wide(bits, amount)}, 31")
            shifted = self._new(f"shl i64 {self._wide(bits, value)}, {by}")
            self._within("shifted", shifted, *_range_of(32, operands.is_signed(value)))

    def _division(self, result: str, text: str) -> None:
        if (found := _BINARY.match(text)) and found[5][0] == "%":
            self._within(
                "divide", self._wide(1, self._new(f"icmp eq i{found[3]} {found[5]}, 0"), False), 0, 0
            )

    def _is_cut_on_purpose(self, value: str) -> bool:
        """The function packs it, takes its other bits too, or tests whether it fits."""
        operands = self._operands
        if _PACKS_BITS.match(operands.definition(value)):
            return True
        for user in (user for copy in operands.copies(value) for user in operands.users(copy)):
            if _SHIFTS_RIGHT.match(user):
                return True
            if compared := re.match(rf"\S+ = icmp (?:eq|ne) i\d+ {_VALUE}, {_VALUE}", user):
                definitions = map(operands.definition, compared.groups())
                if any(each.startswith(("sext ", "zext ")) for each in definitions):
                    return True
        return False

    def _narrowing(self, result: str, text: str) -> None:
        found = _CONVERSION.match(text)
        if not found or found[1] not in ("i16", "i32", "i64") or found[3] not in ("i8", "i16", "i32"):
            return
        if not self._is_cut_on_purpose(found[2]):
            is_signed = self._is_fortran or self._operands.is_read_as_signed(result)
            self._within(
                "narrow", self._wide(found[1][1:], found[2]), *_range_of(int(found[3][1:]), is_signed)
            )

    def _bit_field(self, result: str, text: str) -> None:
        """Clang masks the value, clears the field, and joins the two, all at one place in the source."""
        found, user = _BINARY.match(text), self._operands.user(result)
        if (
            not found
            or not found[5].isdigit()
            or (mask := int(found[5])) & (mask + 1)
            or not 1 < mask < 2**31
        ):
            return
        is_joined = user.startswith(("or ", "shl ")) and debug_location(user) == debug_location(text)
        source = self._operands.definition(found[4])
        is_read = source.startswith(("load ", "lshr ")) and debug_location(source) == debug_location(text)
        if is_joined and not is_read:
            cut = _CONVERSION.match(source) if source.startswith("trunc ") else None
            bits, value = (cut[1][1:], cut[2]) if cut else found.group(3, 4)
            if int(bits) <= 64 and not self._is_cut_on_purpose(value):
                self._within("narrow", self._wide(bits, value), *_range_of(mask.bit_length(), False))

    def _to_float(self, result: str, text: str) -> None:
        found = _CONVERSION.match(text)
        is_kept = self._operands.user(result).startswith("store ")
        if found and found[1] in ("i32", "i64") and found[3] == "float" and is_kept:
            value = self._wide(found[1][1:], found[2], text.startswith("s"))
            self._within("rounded", value, -_WHOLE_IN_A_FLOAT, _WHOLE_IN_A_FLOAT)

    def _from_float(self, result: str, text: str) -> None:
        if not (found := _CONVERSION.match(text)):
            return
        value = found[2] if found[1] == "double" else self._new(f"fpext float {found[2]} to double")
        if found[1] == "float":
            self._real_within("unrounded", value, -_WHOLE_IN_A_FLOAT, _WHOLE_IN_A_FLOAT)
        if found[3] in ("i16", "i32"):
            low, high = _range_of(int(found[3][1:]), text.startswith("fptosi"))
            self._real_within("convert", value, low - 0.5, high + 0.5)

    def _index(self, result: str, text: str) -> None:
        is_used = self._operands.user(result).startswith(("load ", "store "))
        # A record's last array may be declared with one element, and allocated with more.
        if (found := _ELEMENT.match(text)) and int(found[1]) > 1:
            self._within("index", found[2], 0, int(found[1]) - is_used)
        elif self._is_fortran and is_used and (found := _FLAT_ELEMENT.match(text)):
            length = self._operands.array_at(value_of(found[2])) // self._layouts[found[1]].size
            if length > 1:
                self._within("index", self._new(f"add i64 {found[3]}, 1"), 1, length)

    def _stack(self, result: str, text: str) -> None:
        found = _STACK_ARRAY.match(text)
        if found and (not self._is_fortran or self._operands.is_variable(result)):
            kind = split_list(without_pointee_types(found[1]))[0][0]
            size = self._new(f"mul i64 {found[2]}, {self._layouts[kind].size}")
            arguments = f"i64 {size}, i32 {self._is_fortran:d}"
            self._lines.append(f"  call void @scalejudge_takes_stack({arguments}){self._location}")

    def _call(self, result: str, text: str) -> None:
        if found := _POWER.search(text):
            power = self._new(f"call double @scalejudge_power(i32 {found[1]}, i32 {found[2]})")
            self._real_within("power", power, *_range_of(32, True))
        elif found := _ROUNDS.search(text):
            value = self._new(f"fpext float {found[1]} to double")
            self._real_within("unrounded", value, -_WHOLE_IN_A_FLOAT, _WHOLE_IN_A_FLOAT)
