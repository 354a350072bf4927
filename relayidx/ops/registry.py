"""The record of an operator with its facts, the table of all records, and running one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Flag, auto
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from relayidx.ir.attributes import Attributes, Era
from relayidx.ir.types import Dim, TensorType, TupleType, Type
from relayidx.ops.arrays import Value, mapped, require_moderate, type_of, widened
from relayidx.ops.calls import Function, OpCall, Rule, Tensor
from relayidx.ops.domains import Domain
from relayidx.ops.schema import AttributeKind, kind_of
from relayidx.tensors import numpy_dtype
from relayidx.words import comma_list

F = TypeVar("F", bound=Function)

# What a built-in rule or function raises for attributes or values that make no sense.
MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, StopIteration)

# Rounding twice, as TensorFlow Lite does, adds up to a quarter of a step to the usual half.
ONE_ROUNDING = 0.75


class Fact(Flag):
    """Something that is true of every call of an operator.

    Without any, an operator is exact on integers and rounds a float result once.
    """

    NONE = 0

    # How far a correct device may be from the reference.
    EXACT = auto()  # Not even a float is rounded.
    APPROXIMATES = auto()  # A formula of several steps, which each library arranges its own way.
    NEAR_ONE = auto()  # The formula has terms near 1, whose error stays when the result is small.
    ROUNDS = auto()  # An integer result is a real number that was rounded.
    SUMS = auto()  # Each element adds up many terms; the record's `addends` counts them.
    LINEAR = auto()  # Each of those terms is a product of one element of every operand.
    MULTIPLIES = auto()  # Those terms are its multiply-accumulates.
    MEAN = auto()  # It divides its sum by the count.
    STANDARDISES = auto()  # It sums the squares of its centred operand.
    PICKS = auto()  # It chooses by comparing, so a near tie can change the result completely.
    ORDERS = auto()  # It gives the places of sorted values, and equal ones may come in any order.
    LEAVES_GARBAGE = auto()  # TVM does not write the unused end of its result.

    # How its result relates to its first operand.
    KEEPS_SCALE = auto()  # A quantized result is in the same units.
    COPIES = auto()  # Each element comes from some place in an operand.
    CHANGES_AXES = auto()  # An axis of the result need not be the same axis of the operand.
    RESHAPES = auto()  # Its elements stay in their order.
    CARRIES = auto()  # It is the same value, at most in another layout or precision.
    VALUE_FIRST = auto()  # Only the first field of its result matters in inference.
    CASTS = auto()  # It is the same value in another data type.
    KEEPS_ORDER = auto()  # The largest element of a row stays the largest.

    # What else it does with its operands.
    ARITHMETIC = auto()  # It takes integers for numbers, and not for indices or flags.
    COMPARES = auto()  # It tells which of two elements is the greater.
    RANKS = auto()  # It gives the places of the largest or the smallest elements.
    SELECTS = auto()  # Its first operand chooses among the elements of the others.
    READS_SHAPE = auto()  # Only its operand's shape matters.
    FILLS = auto()  # It spreads a value over a shape that it is told.
    DYNAMIC = auto()  # Some of its operands are attributes of its family.

    # How TVM prints and reads it.
    HOLDS_OPERANDS = auto()  # Its attributes have copies of its operands.
    NEEDS_METADATA = auto()  # TVM's parser can read its attributes only from the metadata.
    READ_AS_FAMILY = auto()  # That parser takes its attributes for those of its family.

    # What passes may do to it.
    AFFINE = auto()  # If its other operands are constant, it only scales, offsets and rounds.
    CLIPS = auto()  # It confines its operand to a range, as a quantization does.
    PREPACKED = auto()  # Its weight no longer has the layout that its attributes state.
    COMMUTES = auto()
    SCALES = auto()  # It multiplies by a factor that can be folded into weights.
    PASSES_A_FACTOR = auto()  # Such a factor can be moved across it.

    MOVES = EXACT | KEEPS_SCALE | COPIES
    REARRANGES = MOVES | CHANGES_AXES
    TOTAL = SUMS | LINEAR
    PRODUCT = TOTAL | MULTIPLIES
    AVERAGES = SUMS | LINEAR | MEAN | ROUNDS | KEEPS_SCALE
    NORMALISES = SUMS | APPROXIMATES


@dataclass(eq=False)
class Operator:
    """All that is known of one operator.

    Attributes:
        arguments: The names of its operands, as TVM registers them; ``a|b`` has two names.
        attributes: Its schema, which is the kind and the default of each attribute.
        type_rule: Gives the type of a call.
        function: Gives the value of a call, with NumPy.
        facts: What is true of every call.
        family: The plain operator of which it is a packed, quantized or dynamic form.
        addends: If it sums, counts the terms of one element.
        terms: Gives the sizes of those terms, if its operands and its result do not show them.
        macs: Counts its multiply-accumulates, if they are not those terms.
        slack: If it rounds, how many steps its integers may be from the real result.
        domains: Gives the range that made-up values must keep to, by the operand's position.
        takes_mask: Tells whether a call shows its integer operands to be 0 or 1.
        hazard: Given a call and its value, gives the ``Hazard`` that its operands run into.
        implied: Given a call's attributes, operand types, written type and era, gives the
            attributes as a recent TVM would print them with the metadata.
        attrs_class: The class of its attributes, if the text must name that for TVM's parser.
        onnx: Its converter, which ``converts`` sets.
    """

    arguments: tuple[str, ...] = ()
    attributes: Mapping[str, AttributeKind] = field(default_factory=dict)
    type_rule: Rule | None = None
    function: Function | None = None
    facts: Fact = Fact.NONE
    family: str = ""
    addends: Callable[[OpCall], Dim] | None = None
    terms: Callable[[OpCall], Any] | None = None
    macs: Callable[[OpCall], Dim] | None = None
    slack: float = ONE_ROUNDING
    domains: Callable[[OpCall], Mapping[int, Domain]] | None = None
    takes_mask: Callable[[OpCall], bool] | None = None
    hazard: Function | None = None
    implied: Callable[[Attributes, list[Type | None], Type | None, Era], Attributes] | None = None
    attrs_class: str = ""
    onnx: Function | None = None

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The value of each attribute that has one where a call does not give it."""
        kinds = self.attributes.items()
        return {key: e.default for key, e in kinds if not (e.is_required or e.is_unset)}

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: at for at, names in enumerate(self.arguments) for name in names.split("|")}

    @cached_property
    def first_scale(self) -> int | None:
        """The position at which its scales and zero points start, if it is quantized."""
        ends = ("scale", "scales", "zero_point")
        return min((at for name, at in self.positions.items() if name.endswith(ends)), default=None)

    def is_default(self, key: str, value: Any) -> bool:
        """Whether a call means the same without this attribute. Nothing is known of a vendor's."""
        return key in self.defaults and bool(value == self.defaults[key])


OPERATORS: dict[str, Operator] = {}
_UNKNOWN = Operator()
_FIELDS = {each.name for each in fields(Operator)}


def record_of(op: str | None) -> Operator:
    """The record of an operator; an empty one for any other name."""
    return OPERATORS.get(op or "", _UNKNOWN)


def facts_of(op: str | None) -> Fact:
    return record_of(op).facts


def family_of(op: str) -> str:
    """One name for an operator and for the forms that passes put in its place."""
    return record_of(op).family or op


def operator(
    names: str, arguments: str, rule: Rule | None, /, facts: Fact = Fact.NONE, **more: Any
) -> Callable[[F], F]:
    """Define the operators in ``names``, with the decorated function for their values.

    A keyword is either a field of ``Operator`` or an attribute, with its kind or its plain default.
    """
    declared = {"arguments": arguments, "type_rule": rule, "facts": facts, **more}
    return lambda function: _define(names, function, _UNKNOWN, declared)


def alike(names: str, other: str, /, **changes: Any) -> Callable[[F], F]:
    """Define operators with the record of an ``other``, but for its converter and these changes.

    Among the decorators of one function, that of the ``other`` must be the lower.
    """
    return lambda function: _define(names, function, OPERATORS[other], {"onnx": None, **changes})


def variant(names: str, plain: str, /, **changes: Any) -> Callable[[F], F]:
    """Define forms of the operator ``plain``, which have its record but for these ``changes``."""
    declared = {"family": family_of(plain), "implied": None, **changes}
    return lambda function: _define(names, function, OPERATORS[plain], declared)


def _define(names: str, function: F, base: Operator, declared: dict[str, Any]) -> F:
    changes = {key: value for key, value in declared.items() if key in _FIELDS}
    schema = {key: kind_of(value) for key, value in declared.items() if key not in _FIELDS}
    changes["attributes"] = {**changes.get("attributes", base.attributes), **schema}
    if "arguments" in changes:
        changes["arguments"] = tuple(changes["arguments"].split())
    for name in names.split():
        OPERATORS[name] = replace(base, function=function, **changes)
    return function


def converts(names: str, *, wide: bool = False, ignores: str = "") -> Callable[[F], F]:
    """Make the decorated function the converter of these operators to ONNX.

    A converter gets the builder, the call, and the call's operands as ONNX values, and its result
    is cast to the call's type. It raises ValueError for what it cannot express. An attribute that
    it does not read must have its default, unless it ``ignores`` that as having no effect beyond
    the result's type. With ``wide``, it gets its operands as ``OnnxBuilder.wide`` gives them.
    """

    def define(function: F) -> F:
        def converter(g: Any, call: OpCall, *operands: Tensor) -> Tensor:
            call.consulted.update(ignores.split())
            return function(g, call, *(map(g.wide, operands) if wide else operands))

        for name in names.split():
            OPERATORS[name].onnx = converter
        return function

    return define


def same_as(op: str) -> Function:
    """The converter to an ONNX operator that takes the same operands."""
    return lambda g, _, *operands: getattr(g, op)(*operands)


def op_call(
    op: str, types: list[Type | None], attrs: Attributes, value: Callable[[int], Any]
) -> OpCall:
    return OpCall(op, types, attrs, OPERATORS[op].defaults, value)


def misfit_text(op: str, operands: list[Type | None], error: Exception) -> str:
    why = error if isinstance(error, ValueError) else "its attributes do not fit its operands"
    return f"{op}({comma_list((each or '?' for each in operands), 300)}): {why}"


def run_op(op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Any:
    """The value of a call."""
    return computed(ready_call(op, operands, attrs))


def delegated(call: OpCall, op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Any:
    """The value of a call, from another operator that does its work."""
    return computed(replace(ready_call(op, operands, attrs), rounds=call.rounds))


def ready_call(op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> OpCall:
    """A call that can be computed. Its type rule has checked the operands and the result's size."""
    given = attrs if isinstance(attrs, Attributes) else Attributes(attrs)
    call = op_call(op, [*map(type_of, operands)], given, operands.__getitem__)
    call.is_running, rule = True, OPERATORS[op].type_rule
    call.type = rule(call) if rule else None
    require_moderate(call.type)
    return call


def computed(call: OpCall) -> Any:
    """The value of a ready call. Narrow floats are computed in float32 and rounded once."""
    function = OPERATORS[call.op].function
    assert function, "the caller has checked"
    with np.errstate(all="ignore"):
        value = function(call, *map(widened, _converted_operands(call)))
        return _as_type(value, call.type if call.rounds else None)


def _converted_operands(call: OpCall) -> Sequence[Value]:
    """TVM casts the factors of a product to its ``out_dtype``, which may drop their fractions."""
    if not (call.rounds and Fact.PRODUCT in facts_of(call.op) and call.attrs.get("out_dtype")):
        return call.operands
    dtype = call.out_dtype()
    if dtype != "float64" and ("float" in dtype) == ("float" in call.tensor().dtype):
        return call.operands
    return [mapped(lambda x: x.astype(numpy_dtype(dtype)), each) for each in call.operands]


def _as_type(value: Any, type_: Type | None) -> Any:
    if isinstance(type_, TupleType):
        return tuple(_as_type(*pair) for pair in zip(value, type_.fields, strict=True))
    if not isinstance(type_, TensorType):
        return mapped(np.asarray, value)
    array = np.asarray(value).astype(numpy_dtype(type_.dtype), copy=False)
    if all(isinstance(dim, int) for dim in type_.shape) and array.shape != type_.shape:
        raise ValueError(f"its value has the shape {array.shape}, but its type is {type_}")
    return array


OPERATORS["call_lowered"] = Operator(("func", "call_args"))
