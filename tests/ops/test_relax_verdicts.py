"""The judge on Relax's own operators: it passes right kernels, and names wrong ones."""

import math

import numpy as np
import pytest

import relayidx
from relayidx import debug

erf = np.vectorize(math.erf)
SHAPES = {"x": (4, 16, 96), "w": (96,), "c": (16,), "m": (16, 96), "q": (1, 16, 8, 64)}


def mean(x, axes):
    """As TVM's kernels have it: one term after another in float32."""
    rows = np.moveaxis(x, axes, range(len(axes))).astype("float32")
    rows = rows.reshape(-1, *rows.shape[len(axes) :])
    return np.expand_dims(sum(rows) / len(rows), axes).astype(x.dtype)


def standardised(x, axes, epsilon=1e-5):
    centred = x - mean(x, axes)
    return centred / np.sqrt(mean(centred * centred, axes) + epsilon)


def gelu(x, **_):
    return x * (0.5 + erf(x * 0.5**0.5).astype(x.dtype) * 0.5)


def gelu_tanh(x, **_):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


def silu(x, **_):
    return x * (1 / (1 + np.exp(-x)))


def rms_norm(x, w, epsilon=1e-5, **_):
    return x / np.sqrt(mean(x * x, [2]) + epsilon) * w


def attention(q, is_masked=True, **_):
    heads = q.swapaxes(1, 2)
    scores = heads @ heads.swapaxes(2, 3) / 64
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    powers = np.tril(powers) if is_masked else powers
    return (powers / powers.sum(-1, keepdims=True) @ heads).swapaxes(1, 2)


KERNELS = {
    "nn.gelu(x)": gelu,
    "nn.gelu_tanh(x)": gelu_tanh,
    "nn.silu(x)": silu,
    "nn.selu(x)": lambda x, **_: 1.050700987 * np.where(x > 0, x, 1.673263242 * (np.exp(x) - 1)),
    "nn.softplus(x)": lambda x, **_: np.log(1 + np.exp(x)),
    "square(x)": lambda x, **_: x * x,
    "variance(x, 2, True)": lambda x, **_: mean(np.square(x - mean(x, [2])), [2]),
    "std(x, 2, True)": lambda x, **_: np.sqrt(mean(np.square(x - mean(x, [2])), [2])),
    "nn.rms_norm(x, w)": rms_norm,
    "nn.layer_norm(x, m, m, [1, 2])": lambda x, m, **_: standardised(x, [1, 2]) * m + m,
    "nn.instance_norm(x, c, c, 1, [2])": lambda x, c, **_: (
        standardised(x, [2]) * c[:, None] + c[:, None]
    ),
    "nn.batch_norm(x, w, w, w, w, 2, training=True)[0]": lambda x, w, **_: (
        standardised(x, [0, 1]) * w + w
    ),
    "nn.batch_norm(x, w, w, w, w, 2, training=True)[1]": lambda x, w, **_: (
        0.9 * w + 0.1 * mean(x, [0, 1]).ravel()
    ),
    'nn.attention(q, q, q, scale=0.015625, causal_mask="TopLeft")': attention,
}


def checked(call, kernel, dtype="float32", spread=2):
    random = np.random.default_rng(0)
    inputs = {k: random.normal(0, spread, shape).astype(dtype) for k, shape in SHAPES.items()}
    params = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in SHAPES.items())
    text = f"@R.function\ndef main({params}):\n    y = R.{call}\n    return y"
    model = relayidx.infer_types(relayidx.parse(text))
    return debug.check(debug.load_run(model, {"y": kernel(**inputs).astype(dtype)}), inputs)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("call", KERNELS)
def test_a_right_kernel_passes(call, dtype):
    found = checked(call, KERNELS[call], dtype)
    assert found.status == "ok", found.report()


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.001), ("float16", 1.1)])
@pytest.mark.parametrize("call", KERNELS)
def test_a_kernel_that_is_slightly_off_is_faulty(call, dtype, factor):
    assert checked(call, lambda **given: KERNELS[call](**given) * factor, dtype).faulty == ["y"]


@pytest.mark.parametrize(
    ("call", "kernel", "spread", "words"),
    [
        ("nn.gelu(x)", gelu_tanh, 2, "gelu_tanh instead"),
        ("nn.gelu_tanh(x)", gelu, 2, "gelu instead"),
        ("nn.gelu(x)", silu, 2, "silu instead"),
        ("std(x, 2, True)", KERNELS["variance(x, 2, True)"], 2, "variance instead"),
        ("nn.rms_norm(x, w)", lambda **given: rms_norm(**given, epsilon=1e-6), 0.05, "epsilon"),
    ],
)
def test_a_mistake_is_named(call, kernel, spread, words):
    found = checked(call, kernel, spread=spread)
    assert found.faulty == ["y"]
    assert words in " ".join(found.report().split())


def peaked_attention(q, **_):
    """Its scores are summed in float16, and are so large that their last bits matter."""
    heads = q.swapaxes(1, 2)
    keys = np.flip(heads, 2)[:, :, None]
    scores = sum(np.moveaxis(heads[:, :, :, None] * np.flip(keys, 4), 4, 0)) * np.float16(0.125)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return (powers / powers.sum(-1, keepdims=True) @ heads).swapaxes(1, 2)


def running_variance(x, c, **_):
    rows = x.swapaxes(1, 2).reshape(384, 16)
    return 0.9 * c + 0.1 * (sum(np.square(rows - sum(rows) / 384)) / 384)


@pytest.mark.parametrize(
    ("call", "kernel"),
    [
        ("nn.attention(q, R.flip(R.flip(q, 1), 3), q)", peaked_attention),
        ("nn.batch_norm(x, c, c, c, c, 1, training=True)[2]", running_variance),
    ],
)
def test_sums_in_float16_pass(call, kernel):
    found = checked(call, kernel, "float16", spread=4)
    assert found.status == "ok", found.report()
