"""The table of Relax's operators: their parameters, and the records that give their meaning."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from relayidx.ir.attributes import Attributes, Unknown
from relayidx.ops.dims import SPATIAL, Shape, axis_in, by_letter, fixed, with_dim
from relayidx.ops.registry import MISFITS, OPERATORS
from relayidx.ops.schema import NO_DEFAULT, Bool, Float, Int, NumberList, Str

Values = dict[str, Any]
UNKNOWN = Unknown("?")  # Such as a size that is computed, or what versions of TVM disagree on.
_OPTIONAL = "bias"  # The one operand that a call may leave out.


@dataclass(frozen=True)
class Row:
    """One operator of Relax.

    Attributes:
        record: The name of the record that gives its meaning.
        parameters: Its operands and attributes with their defaults, in the order of Python.
        operands: Those of them that are the record's operands.
        renamed: The record's name for an attribute, or nothing for one that has no effect.
        when: Tells from the attributes and the literals whether the record has this meaning.
        translate: Gives further attributes of the record, from Relax's and its operands' shapes.
    """

    record: str
    parameters: Values
    operands: list[str]
    renamed: Mapping[str, str]
    when: Callable[[Values], bool]
    translate: Callable[..., Values]


ROWS: dict[str, Row] = {}
_FALLBACKS: dict[str, Row] = {}  # A second row of a name, for calls that the first leaves out.


def _row(
    names: str,
    signature: str,
    record: str = "{}",
    /,
    *,
    renamed: str = "",
    when: Callable[[Values], bool] = lambda _: True,
    translate: Callable[..., Values] = lambda *_: {},
    **defaults: Any,
) -> None:
    """Add rows. In the ``signature``, a dot marks a parameter that is an attribute of the record.

    The ``defaults`` are those of the further attributes. ``renamed`` has ``old>new`` or ``old>``.
    """
    parameters = dict.fromkeys(signature.replace(".", "").split(), NO_DEFAULT) | defaults
    operands = [each for each in signature.split() if not each.startswith(".")]
    pairs = dict(each.split(">") for each in renamed.split())
    for name in names.split():
        table = _FALLBACKS if name in ROWS else ROWS
        table[name] = Row(record.format(name), parameters, operands, pairs, when, translate)


# Element by element

_row("abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite", "x")
_row("isinf isnan log logical_not negative rsqrt sigmoid sign sin sinh sqrt tan tanh trunc", "x")
_row("add subtract multiply divide floor_divide floor_mod mod power maximum minimum", "x1 x2")
_row("equal not_equal greater greater_equal less less_equal left_shift right_shift", "x1 x2")
_row("bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", "x1 x2")
_row("where", "condition x1 x2")
_row("astype", "x .dtype", "cast")
_row("match_cast", "value", "copy")
_row("clip", "x .min .max", renamed="min>a_min max>a_max")
_row("nn.relu", "data")
_row("nn.leakyrelu", "data", "nn.leaky_relu", alpha=0.01)
_row(
    "nn.prelu",
    "data alpha",
    translate=lambda a, data, alpha: {} if alpha == (data[a["axis"]],) else {"axis": UNKNOWN},
    axis=1,
)
_row("round square", "x", "R.{}")
_row("nn.relu6", "data", "clip", translate=lambda *_: {"a_min": 0, "a_max": 6})
_row("nn.dropout", "data", rate=0.5)
_QUANTIZED = "data scale zero_point", "R.{}"
_row(
    "quantize", *_QUANTIZED, when=lambda a: "int" in str(a["out_dtype"]), axis=-1, out_dtype="int8"
)
_row("dequantize", *_QUANTIZED, axis=-1, out_dtype="float32")
_row("nn.gelu nn.gelu_tanh nn.silu nn.selu", "data", "R.{}")
_row("nn.softplus", "data", "R.{}", beta=1.0, threshold=20.0)

# Products and windows


def _pooled(a: Values, shape: Shape, *_: Shape) -> Values:
    """Only newer versions drop a last window that would start behind the data."""
    if not a["ceil_mode"]:
        return {}
    sizes = [shape[a["layout"].index(each)] for each in "DHW" if each in a["layout"]]
    keys = ("pool_size", "strides", "dilation", "padding")
    windows, strides, gaps, padding = (_listed(a[key]) * 6 for key in keys)
    for at, size in enumerate(sizes):
        for each in [size] if isinstance(size, int) else range(strides[at]):  # Any remainder.
            end = padding[at] + each
            last = end + padding[at + len(sizes)] - (windows[at] - 1) * gaps[at] - 1
            if last + -last % strides[at] >= end:
                return {"ceil_mode": UNKNOWN}
    return {}


def _transposed(a: Values, _: Shape, weight: Shape) -> Values:
    sizes = by_letter(weight, a["kernel_layout"])
    channels, *window = fixed(sizes[each] for each in "ODHW" if each in sizes)
    return {"channels": channels * a["groups"], "kernel_size": window}


def _is_shapeless(shape: Shape | None) -> bool:
    """Whether only its rank is known. TVM then gives some results a wrong rank."""
    return {*(shape or ())} == {None}


def _keeps_layout(a: Values) -> bool:
    return a["out_layout"] in (None, a["layout"])


def _window_rows(n: int, axes: str) -> None:
    steps: Values = {"strides": [1] * n, "padding": [0, 0] * n}
    data: Values = {"dilation": [1] * n, "groups": 1, "data_layout": f"NC{axes}"}
    out: Values = {"out_layout": None, "out_dtype": None}
    _row(f"nn.conv{n}d", "data weight", **steps, **data, kernel_layout=f"OI{axes}", **out)
    more: Values = {**steps, "output_padding": [0] * n, **data, "kernel_layout": f"IO{axes}"}
    _row(f"nn.conv{n}d_transpose", "data weight", translate=_transposed, **more, **out)
    layouts: Values = {"layout": f"NC{axes}", "out_layout": None, "when": _keeps_layout}
    pool: Values = {"pool_size": [1] * n, **steps, "dilation": [1] * n, "ceil_mode": False}
    pool |= {"count_include_pad": False, **layouts, "translate": _pooled}
    _row(f"nn.max_pool{n}d", "data", renamed="count_include_pad>", **pool)
    pool["count_include_pad"] = False if n == 2 else UNKNOWN
    _row(f"nn.avg_pool{n}d", "data", **pool)
    _row(f"nn.adaptive_avg_pool{n}d", "data", output_size=None, **layouts)


for _each in SPATIAL.items():
    _window_rows(*_each)
_row("matmul", "x1 x2", "R.matmul", out_dtype=None)
_row("linear", "data weight bias", "R.linear", out_dtype=None)
_row(
    "einsum",
    "operands .subscripts",
    renamed="subscripts>equation",
    translate=lambda _, *shapes: {"equation": UNKNOWN} if any(map(_is_shapeless, shapes)) else {},
)
_row(
    "nn.attention nn.attention_bias",
    "query key value bias",
    "R.nn.attention",
    when=lambda a: a["window_size"] is None,
    scale=None,
    causal_mask=None,
    window_size=None,
)
_RESIZE: Values = {
    "roi": [0.0] * 4,
    "layout": "NCHW",
    "method": "linear",
    "coordinate_transformation_mode": "half_pixel",
    "rounding_method": "round",
    "cubic_alpha": UNKNOWN,
    "cubic_exclude": 0,
    "extrapolation_value": 0.0,
    "out_dtype": None,
}
_row("image.resize2d", "data .size", when=lambda a: a["method"] != "nearest_neighbor", **_RESIZE)
_row("image.resize2d", "data .size", "R.{}", **_RESIZE)
_row(
    "image.grid_sample",
    "data grid",
    when=lambda a: a["method"] != "nearest",  # Versions of TVM round a tie differently.
    method="bilinear",
    layout="NCHW",
    padding_mode="zeros",
    align_corners=False,
)

# Norms and reductions


def _over_the_rest(a: Values, shape: Shape, *_: Shape) -> Values:
    """Relay's norms go over all the axes behind the channels."""
    axes = sorted(axis_in(each, len(shape)) for each in [a["channel_axis"], *a["axes"]])
    is_usual = axis_in(a["channel_axis"], len(shape)) == 1 and axes == [*range(1, len(shape))]
    return {"axis": 1 if is_usual else UNKNOWN}


def _is_affine(a: Values) -> bool:
    """TVM's kernels apply gamma and beta even where the attributes say not to."""
    return bool(a["center"] and a["scale"])


_NORM: Values = {"epsilon": 1e-5, "center": True, "scale": True}
_row(
    "nn.batch_norm",
    "data gamma beta moving_mean moving_var .axis",
    renamed="momentum> training>",
    when=lambda a: a["training"] in (False, UNKNOWN),  # An older TVM has no such attribute.
    **_NORM,
    momentum=0.1,
    training=UNKNOWN,
)
_row(
    "nn.batch_norm",
    "data gamma beta moving_mean moving_var .axis",
    "R.{}",
    renamed="training>",
    when=lambda a: a["training"] is True,
    **_NORM,
    momentum=0.1,
    training=UNKNOWN,
)
_row(
    "nn.layer_norm",
    "data gamma beta .axes",
    renamed="axes>",
    when=lambda a: len(_listed(a["axes"])) == 1 and _is_affine(a),
    translate=lambda a, *_: {"axis": _listed(a["axes"])[0]},
    **_NORM,
)
_AFFINE: Values = {"when": _is_affine, **_NORM}
_row("nn.layer_norm", "data gamma beta .axes", "R.{}", renamed="center> scale>", **_AFFINE)
_row(
    "nn.instance_norm",
    "data gamma beta .channel_axis .axes",
    "R.{}",
    renamed="channel_axis>axis center> scale>",
    **_AFFINE,
)
_row(
    "nn.group_norm",
    "data gamma beta .num_groups .channel_axis .axes",
    renamed="channel_axis> axes>",
    translate=_over_the_rest,
    **_AFFINE,
)
_row("nn.rms_norm", "data weight", "R.{}", axes=[-1], epsilon=1e-5)
_row("nn.softmax nn.log_softmax", "data", axis=-1)

# To Relay, an empty list means every axis.
_SOME_AXES: Values = {"when": lambda a: a["axis"] != [], "axis": None}
_row("sum prod mean max min", "x", **_SOME_AXES, keepdims=False)
_row(
    "argmax argmin",
    "x",
    translate=lambda *_: {"index_dtype": "int64"},
    **_SOME_AXES,
    keepdims=False,
)
_row("variance std", "x", "R.{}", **_SOME_AXES, keepdims=False)
_row(
    "cumsum cumprod",
    "data",
    translate=lambda a, x: {"axis": UNKNOWN} if a["axis"] is None and _is_shapeless(x) else {},
    axis=None,
    dtype=None,
    exclusive=False,
)
_ORDER: Values = {
    "renamed": "descending> largest>",
    "translate": lambda a, _: {"is_ascend": not a.get("descending", a.get("largest"))},
}
_row("sort", "x", **_ORDER, axis=-1, descending=False)
_row("argsort", "data", **_ORDER, axis=-1, descending=False, dtype="int32")
_row("topk", "data", **_ORDER, k=1, axis=-1, ret_type="both", largest=True, dtype="int32")

# Shapes and indices


def _fixed(*keys: str) -> Callable[[Values], bool]:
    """The ``when`` of a row that needs numbers for these. Its fallback takes them as operands."""
    return lambda a: all(isinstance(each, int) for key in keys for each in _listed(a[key]))


def _is_settled(a: Values) -> bool:
    """One symbolic size follows from the count of the elements."""
    return isinstance(a["shape"], list) and sum(not isinstance(e, int) for e in a["shape"]) <= 1


def _new_shape(a: Values, *_: Shape) -> Values:
    sizes = [each if isinstance(each, int) else -1 for each in a["shape"]]
    return {"newshape": sizes if sizes.count(-1) <= 1 and 0 not in sizes else UNKNOWN}


def _squeezed(a: Values, shape: Shape, *_: Shape) -> Values:
    """Newer versions pass over an axis that is longer than 1."""
    if a["axis"] is None:
        return {} if all(isinstance(size, int) for size in shape) else {"axis": UNKNOWN}
    axes = [at for at in _listed(a["axis"]) if shape[at] == 1]
    is_known = axes and all(isinstance(shape[at], int) for at in _listed(a["axis"]))
    return {"axis": axes if is_known else UNKNOWN}


def _sections(a: Values, shape: Shape, *_: Shape) -> Values:
    """Where a count does not divide the size, the last section is shorter."""
    cuts, size = a["indices_or_sections"], shape[a["axis"]]
    if isinstance(cuts, int) and isinstance(size, int) and size % cuts:
        cuts = [-(-size // cuts) * each for each in range(1, cuts)]
    if isinstance(cuts, list) and isinstance(size, int):
        is_plain = cuts == sorted({*cuts}) and cuts[0] > 0 and cuts[-1] < size
        cuts = cuts if is_plain else UNKNOWN
    return {"indices_or_sections": cuts}


def _gathered(a: Values, *shapes: Shape) -> Values:
    """Only in Relax may the indices be smaller than the data along the other axes."""
    pairs = zip(*(with_dim(each, a["axis"]) for each in shapes), strict=True)
    differ = any(x != y and isinstance(x, int) and isinstance(y, int) for x, y in pairs)
    return {"axis": UNKNOWN} if differ else {}


_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _padded(a: Values, *_: Shape) -> Values:
    pairs = zip(a["pad_width"][::2], a["pad_width"][1::2], strict=True)
    return {"pad_width": [*map(list, pairs)], "pad_mode": _PAD_MODES[a["pad_mode"]]}


_row("reshape", "x .shape", renamed="shape>", when=_is_settled, translate=_new_shape)
_row("reshape", "x shape", "dyn.{}", translate=lambda *_: {"allowzero": True})
_row("flatten", "x", "reshape", translate=lambda *_: {"newshape": [-1]})
_row("nn.batch_flatten", "data")
_row("permute_dims", "x", "transpose", axes=None)
_row("expand_dims", "x .axis", "R.expand_dims")
_row("squeeze", "x", translate=_squeezed, **_SOME_AXES)
_row("broadcast_to", "x .shape", when=_fixed("shape"))
_row("broadcast_to", "x shape", "dyn.{}")
_row("concat", "tensors", "concatenate", when=lambda a: a["axis"] is not None, axis=0)
_row("stack", "tensors", axis=0)
_row(
    "split",
    "x .indices_or_sections",
    when=lambda a: a["indices_or_sections"] not in (1, []),  # That gives no tuple.
    translate=_sections,
    axis=0,
)
_SLICE: Values = {"renamed": "assume_inbound>", "strides": None, "assume_inbound": False}
_row("strided_slice", "x .axes .begin .end", when=_fixed("begin", "end"), **_SLICE)
_row("strided_slice", "x .axes begin end", "R.{}", **_SLICE)
_row("dynamic_strided_slice", "x begin end strides", "dyn.strided_slice")
_row("flip", "data .axis", "reverse", when=lambda a: isinstance(a["axis"], int))
_row("tile", "data .repeats", renamed="repeats>reps")
_row("repeat", "data .repeats", when=lambda a: a["axis"] is not None, axis=None)
_row("take", "x indices", axis=None, mode="fast")
_row("gather_elements", "data indices", "gather", translate=_gathered, axis=0)
_row("scatter_elements", "data indices updates", axis=0, reduction="update")
_row("tril", "x k", "trilu", translate=lambda *_: {"upper": False})
_row("triu", "x k", "trilu")
_row(
    "nn.pad",
    "data .pad_width",
    renamed="pad_mode>",
    when=lambda a: str(a["pad_mode"]) in _PAD_MODES,
    translate=_padded,
    pad_mode="constant",
    pad_value=0.0,
)
_row("index_tensor", "data indices", "R.{}")
_row("gather_nd", "data indices", "R.{}", batch_dims=0)
_row("scatter_nd", "data indices updates", "R.{}", renamed="reduction>mode", reduction="update")
# As a value, a shape is a vector of int64.
_row("shape_of", "expr", translate=lambda *_: {"dtype": "int64"})
_row("shape_to_tensor tensor_to_shape", "expr", "copy")

# New tensors


def _is_plain_range(a: Values) -> bool:
    """TVM mistypes a negative step, and makes integers by a step that it has cut itself."""
    has_fraction = any(isinstance(a[key], float) and a[key] % 1 for key in ("start", "step"))
    return not (str(a["step"]).startswith("-") or (has_fraction and "int" in str(a["dtype"])))


_row("zeros ones", ".shape .dtype", when=_fixed("shape"))
_row("zeros ones", "shape .dtype", "dyn.{}")
_row("full", ".shape fill_value", when=_fixed("shape"), dtype=None)
_row("full", "fill_value shape", "dyn.{}", dtype=None)
_row("one_hot", "indices on_value off_value .depth", axis=-1)
# TVM's type for the other indexing contradicts its own kernel.
_row("meshgrid", "tensors", when=lambda a: a["indexing"] == "ij", indexing="ij")
_row("zeros_like ones_like", "x", when=lambda a: a["dtype"] is None, dtype=None)
_row("full_like", "x fill_value", when=lambda a: a["dtype"] is None, dtype=None)
_row("arange", "start end step", when=_is_plain_range, dtype=None)


def relax_defaults(op: str, attrs: Mapping[str, Any] | None = None) -> Values:
    """The defaults of an operator's attributes, as TVM prints them, that hold in every version.

    That of ``out_layout`` is the layout of the data, which the call's ``attrs`` may give.
    """
    parameters = ROWS[op].parameters if op in ROWS else {}
    defaults = {k: e for k, e in parameters.items() if e is not NO_DEFAULT and e is not UNKNOWN}
    if "out_layout" in defaults:
        given = {**defaults, **(attrs or {})}
        defaults["out_layout"] = given.get("data_layout") or given.get("layout")
    return defaults


class RelaxCall(NamedTuple):
    """A call as the table reads it.

    Attributes:
        positions: That of each operand that is written, by its name.
        values: Its attributes by Relax's names, with the operands that stand for some.
        row: Its row, unless the call is opaque.
    """

    positions: dict[str, int]
    values: Values
    row: Row | None

    def translated(self, shapes: Sequence[Shape | None]) -> Attributes:
        """The attributes of the row's record, given the shapes of its operands."""
        assert self.row
        values = self.row.parameters | self.values
        named = {
            self.row.renamed.get(k, k): e for k, e in values.items() if k not in self.row.operands
        }
        try:
            named |= self.row.translate(values, *shapes)
        except MISFITS:  # The shape or an attribute is not known, so nothing is.
            unknown = Attributes()
            unknown.is_partial = True
            return unknown
        if named.get("out_layout") == named.get("data_layout", named.get("layout")):
            named.pop("out_layout", None)
        kinds = OPERATORS[self.row.record].attributes
        return Attributes(
            (key, _of_kind(each, kinds.get(key)))
            for key, each in named.items()
            if key and each is not None and each is not NO_DEFAULT
        )


def read_call(
    op: str, operands: Sequence[Any], keywords: Sequence[str], attrs: Mapping[str, Any]
) -> RelaxCall:
    """Look a call up. ``operands`` has the value of each that is a literal, and else UNKNOWN.

    The last of them are passed by these ``keywords``.
    """
    if not (row := ROWS.get(op)):
        return RelaxCall({}, dict(attrs), None)
    free = [name for name in row.parameters if name not in attrs]
    if op == "nn.pad" and "pad_width" in attrs:  # An older TVM prints the value as an operand.
        free = [name for name in free if name != "pad_mode"]
    names = [*free[: len(operands) - len(keywords)], *keywords]
    positions = {name: at for at, name in enumerate(names)}
    if _OPTIONAL in positions and operands[positions[_OPTIONAL]] is None:
        del positions[_OPTIONAL]
    values = {name: operands[at] for name, at in positions.items() if name not in row.operands}
    values |= {key: e for key, e in attrs.items() if (key, e) != (_OPTIONAL, None)}
    whole = row.parameters | values
    is_whole = (
        len({*names}) == len(operands)
        and all(key in row.parameters and key not in row.operands for key in values)
        and all(e is not NO_DEFAULT or k in (*positions, _OPTIONAL) for k, e in whole.items())
        and all(_is_a_choice(row, key, each) for key, each in values.items())
    )
    whole |= {name: operands[at] for name, at in positions.items()}
    for each in filter(None, (row, _FALLBACKS.get(op))) if is_whole else ():
        if {*each.operands} <= {*positions, _OPTIONAL} and each.when(whole):
            return RelaxCall(positions, values, each)
    return RelaxCall(positions, values, None)


def _is_a_choice(row: Row, key: str, value: Any) -> bool:
    kind = OPERATORS[row.record].attributes.get(row.renamed.get(key, key))
    return not (isinstance(kind, Str) and kind.choices) or value in (None, *kind.choices)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _of_kind(value: Any, kind: Any) -> Any:
    """A value as a record takes it. A symbol in place of a number is not known."""
    is_numeric = isinstance(kind, NumberList | Int | Float | Bool)
    if is_numeric and any(isinstance(each, str) for each in _listed(value)):
        return UNKNOWN
    return (
        kind.filled_with(value)
        if isinstance(kind, NumberList) and not isinstance(value, list)
        else value
    )
