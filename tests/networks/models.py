"""Writing ONNX models in a few lines, and saying how a table's rows are their inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

RNG = np.random.default_rng(19)


def weights(*shape: int) -> np.ndarray:
    """Of a size that keeps a layer's results near one, if the first axis is summed over."""
    return (RNG.normal(size=shape) / np.sqrt(shape[0])).astype("f4")


class Net:
    """`net.Relu(x)` adds an operator. Numbers, lists of integers and arrays become its weights."""

    def __init__(self, opset: int = 18) -> None:
        self.opset, self.nodes, self.stored, self.inputs = opset, [], [], []

    def input(self, *shape: object, name: str = "x", element: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def name(self, value: object) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value, "f4" if isinstance(value, float) else None)
        self.stored.append(numpy_helper.from_array(array, f"w{len(self.stored)}"))
        return self.stored[-1].name

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: object, results: int = 1, **attributes: object) -> object:
            names = [f"t{len(self.nodes)}_{at}" for at in range(results)]
            inputs = [self.name(it) for it in inputs]
            self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
            return names[0] if results == 1 else names

        return add

    def dense(self, x: str, *sizes: int, last: str = "Identity") -> str:
        """As Keras exports it, with a ReLU between the layers."""
        for at, shape in enumerate(pairwise(sizes)):
            x = self.Add(self.MatMul(self.Relu(x) if at else x, weights(*shape)), weights(shape[1]))
        return getattr(self, last)(x)

    def size(self, x: str, axis: int) -> str:
        """As PyTorch exports it, as a list of one."""
        return self.Unsqueeze(self.Gather(self.Shape(x), axis), [0])

    def model(self, *outputs: str) -> onnx.ModelProto:
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.stored)
        sets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=sets, ir_version=10)


@dataclass
class Case:
    """A model, with what a user knows of it."""

    model: onnx.ModelProto
    columns: int
    # From the rows of one run, as [row][column], to the model's inputs in their order.
    feed: Callable[[np.ndarray], list[np.ndarray]] = lambda rows: [rows]
    # From one of its outputs to something whose rows come first.
    turn: Callable[[np.ndarray], np.ndarray] = lambda result: result
    is_per_row: bool = True
    takes_one_row: bool = False
    keys: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self.session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        self.width = self.run(np.ones((4, self.columns), "f4")[: 1 if self.takes_one_row else 4])
        self.width = self.width.shape[1]

    def run(self, rows: np.ndarray) -> np.ndarray:
        names = [it.name for it in self.session.get_inputs()]
        results = self.session.run(None, dict(zip(names, self.feed(rows), strict=True)))
        count = len(rows) if self.is_per_row else 1
        return np.hstack([self.turn(it).reshape(count, -1) for it in results])

    def expected(self, event: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(event[:, : self.columns])
        if self.is_per_row and not len(rows):
            return np.zeros((0, self.width))
        return (
            np.vstack([self.run(it[None]) for it in rows]) if self.takes_one_row else self.run(rows)
        )


def padded(rows: np.ndarray, count: int, value: float) -> np.ndarray:
    return np.pad(rows[:count], [(0, max(count - len(rows), 0)), (0, 0)], constant_values=value)
