"""Whole networks of the kinds that triggers run."""

import os
from pathlib import Path

import numpy as np
import onnx
from models import Case, Net, padded, weights


def public() -> dict[str, Case]:
    def load(name: str) -> onnx.ModelProto:
        return onnx.load(Path(os.environ["MODELS"]) / f"{name}.onnx")

    conv = load("hls4ml_conv1d_small_keras")
    return {
        "duplicates": Case(load("acts_duplicateClassifier"), 8),
        "seeds": Case(load("acts_seedDuplicateClassifier"), 14),
        "tagger": Case(load("hls4ml_three_layer_keras"), 16, takes_one_row=True),
        "conv": Case(conv, 40, lambda rows: [rows.reshape(1, 10, 4)], takes_one_row=True),
        "leading": Case(
            conv, 4, lambda rows: [padded(rows, 10, -1)[None]], is_per_row=False, keys={"pad": -1}
        ),
    }


def experts() -> Case:
    """A multi-gate mixture. Gather spreads a gate over an expert, and a constant over the rows."""
    net = Net()
    x = net.input("rows", 12)
    zeros = net.ConstantOfShape(net.size(x, 0), value=onnx.numpy_helper.from_array(np.array([0])))
    shared = net.Concat(x, net.Gather(weights(1, 4), zeros), axis=1)
    all_experts = net.Concat(*[net.dense(shared, 16, 24, 8, last="Relu") for _ in range(3)], axis=1)
    towers = []
    for _ in range(2):
        gate = net.Gather(net.dense(shared, 16, 3, last="Softmax"), np.repeat(range(3), 8), axis=1)
        mixed = net.ReduceSum(net.Reshape(net.Mul(gate, all_experts), [0, 3, 8]), [1], keepdims=0)
        towers.append(net.dense(mixed, 8, 6, 1, last="Sigmoid"))
    return Case(net.model(*towers), 12)


def deep_set() -> Case:
    net = Net()
    each = net.dense(net.input("events", "rows", 6), 6, 32, 16, last="Tanh")
    pooled = [net.ReduceMean(each, [1], keepdims=0), net.Relu(net.ReduceMax(each, [1], keepdims=0))]
    # ONNX Runtime's own sum of 10,000 floats is not good to five digits.
    pooled.append(net.Mul(net.ReduceSum(each, [1], keepdims=0), 1e-4))
    result = net.dense(net.Concat(*pooled, axis=-1), 48, 20, 3, last="Softmax")
    return Case(net.model(result), 6, lambda rows: [rows[None]], is_per_row=False)


def attending_set() -> Case:
    """Each row gets a score, from itself and from a weighted mean of all."""
    net = Net()
    x = net.input("rows", 5)
    attention = net.Softmax(net.dense(x, 5, 8, 1), axis=0)
    context = net.MatMul(net.Transpose(attention), net.dense(x, 5, 260, last="Relu"))
    repeats = net.Concat(net.size(x, 0), [1], axis=0)
    both = net.Concat(x, net.Tile(net.dense(context, 260, 7), repeats), axis=1)
    return Case(net.model(net.dense(both, 12, 9, 2)), 5)


def grouped_1d() -> Case:
    net = Net()
    x = net.input("rows", 4, 12)
    x = net.Relu(net.Conv(x, weights(6, 2, 3), weights(6), group=2, pads=[1, 2], strides=[2]))
    x = net.Conv(x, weights(6, 1, 2), group=6, dilations=[2])
    return Case(net.model(net.Flatten(x)), 48, lambda rows: [rows.reshape(-1, 4, 12)])


def grouped_2d() -> Case:
    net = Net()
    x = net.Reshape(net.input("rows", 48), [-1, 4, 3, 4])
    x = net.Conv(x, weights(6, 2, 3, 2), weights(6), group=2, auto_pad="SAME_UPPER")
    x = net.BatchNormalization(x, weights(6), weights(6), weights(6), 1 + weights(6) ** 2)
    x = net.Conv(net.MaxPool(net.Relu(x), kernel_shape=[2, 2]), weights(9, 2, 1, 2), group=3)
    return Case(net.model(net.Softmax(net.Flatten(net.GlobalAveragePool(x)))), 48)


def wide() -> Case:
    """Its layers have the GPU's kernel for large ones, and fill none of its blocks or runs."""
    net = Net()
    x = net.dense(net.input("rows", 2, 17), 17, 257, 101, 20)
    return Case(net.model(x), 34, lambda rows: [rows.reshape(-1, 2, 17)])


def everything() -> dict[str, Case]:
    made = (experts, deep_set, attending_set, grouped_1d, grouped_2d, wide)
    return public() | {make.__name__: make() for make in made}
