"""Each operator by itself, in the forms that exporters give it."""

import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import jobs
import numpy as np
import onnx
import pyarrow.parquet as pq
from models import Case, Net, padded, weights
from onnx import TensorProto, numpy_helper

LENGTHS = (1, 2, 9, 70)
LAST = 2**63 - 1
Make = Callable[[Net, str], str]

UNARY = (
    "Neg Abs Floor Ceil Exp Erf Tanh Sigmoid Relu LeakyRelu Elu Celu Selu Softplus Softsign Mish"
)
UNARY += " HardSigmoid HardSwish Sin Cos Sign Identity Dropout"
REDUCTIONS = "Sum Mean Max Min Prod SumSquare L1 L2 LogSumExp"


def half(n: Net, x: str, start: int) -> str:
    return n.Slice(x, [start], [LAST], [-1], [2])


def positive(n: Net, x: str) -> str:
    return n.Add(n.Abs(x), 0.1)


def truth(n: Net, x: str) -> str:
    return n.Cast(x, to=TensorProto.FLOAT)


def index(n: Net, x: str) -> str:
    return n.Cast(n.Clip(n.Mul(x, 3.0), -5.0, 4.0), to=TensorProto.INT64)


def expanded(n: Net, x: str) -> str:
    """`x.expand(rows, -1, -1)`, as PyTorch exports it."""
    sizes = n.Concat(n.size(x, 0), [-1, -1], axis=0)
    ones = n.ConstantOfShape(n.Shape(sizes), value=numpy_helper.from_array(np.array([1])))
    sizes = n.Where(n.Equal(sizes, n.Mul(ones, -1)), ones, sizes)
    return n.Concat(n.Expand(weights(1, 2, 4), sizes), x, axis=1)


def each_row(n: Net, x: str, indices: list) -> str:
    return n.Expand(indices, n.Concat(n.size(x, 0), [1, 1], axis=0))


def tokens_first(n: Net, x: str) -> str:
    """As PyTorch's attention has it, with the rows inside another axis."""
    flat = n.Gemm(n.Reshape(n.Transpose(x, perm=[1, 0, 2]), [-1, 4]), weights(4, 4), weights(4))
    heads = n.Softmax(n.Transpose(n.Reshape(n.Tanh(flat), [6, -1, 2]), perm=[1, 0, 2]), axis=1)
    return n.Reshape(heads, [-1, 24])


def twice_used(n: Net, x: str) -> str:
    product = n.MatMul(x, weights(4, 4))
    return n.Sum(n.Relu(product), n.Add(product, weights(4)), product)


# On [rows, 6, 4], giving something for each row.
OF_ROWS: dict[str, Make] = {
    "roots": lambda n, x: n.Sum(
        *[getattr(n, it)(positive(n, x)) for it in ("Log", "Sqrt", "Reciprocal")]
    ),
    "large": lambda n, x: n.Sum(
        *[getattr(n, it)(n.Mul(x, 70.0)) for it in ("Sigmoid", "Tanh", "Erf")]
    ),
    "gelu": lambda n, x: n.Add(n.Gelu(x), n.Gelu(x, approximate="tanh")),
    "prelu": lambda n, x: n.PRelu(x, weights(6, 1)),
    "clip": lambda n, x: n.Add(n.Clip(x, -0.5, 0.7), n.Clip(x, "", 0.1)),
    "powers": lambda n, x: n.Sum(
        n.Pow(x, 3), n.Pow(x, 0.0), *[n.Pow(positive(n, x), it) for it in (-0.5, 1.7)]
    ),
    "broadcast": lambda n, x: n.Div(
        n.Sub(n.Unsqueeze(x, [1]), n.Unsqueeze(x, [2])), 2 + weights(6, 1, 1)
    ),
    "many": lambda n, x: n.Mean(n.Max(x, weights(4), 0.2), n.Min(x, weights(6, 1)), x),
    "where": lambda n, x: n.Where(
        n.And(n.Less(x, 1.0), n.Not(n.GreaterOrEqual(x, weights(4)))), x, 5.0
    ),
    "truths": lambda n, x: truth(n, n.Or(n.IsNaN(n.Sqrt(x)), n.Equal(index(n, x), 2))),
    "slices": lambda n, x: n.Mul(half(n, x, 0), n.Slice(x, [-1, 3], [-LAST, 0], [1, 2], [-1, -2])),
    "integer_zero": lambda n, x: n.Sigmoid(n.Reciprocal(truth(n, index(n, x)))),
    "split": lambda n, x: n.Concat(*n.Split(x, [1, 5], axis=1, results=2)[::-1], axis=1),
    "gather": lambda n, x: n.Gather(x, [[0, -1], [3, 3]], axis=1),
    "embedding": lambda n, x: n.Gather(weights(5, 3), index(n, x)),
    "elements": lambda n, x: n.GatherElements(x, each_row(n, x, [[[5, 0, -1, 2]] * 3]), axis=1),
    "chosen_elements": lambda n, x: n.GatherElements(x, index(n, x), axis=1),
    "columns": lambda n, x: n.Transpose(n.GatherND(n.Transpose(x), [[3, 5], [0, -1]])),
    "one_hot": lambda n, x: n.OneHot(index(n, x), 4, np.array([0.5, 2], "f4"), axis=1),
    "integers": lambda n, x: n.Gather(
        weights(9, 1), n.Clip(n.Sub(n.Abs(n.Mul(index(n, x), 2)), 1), -1, 7)
    ),
    "counts": lambda n, x: truth(n, n.ReduceSum(n.Cast(n.Less(x, 0.0), to=TensorProto.INT64), [1])),
    "any": lambda n, x: n.Where(n.ReduceMax(n.Less(x, -2.0), [0, 1]), x, 3.0),
    "infinite": lambda n, x: truth(n, n.IsInf(n.Log(n.Relu(x)), detect_positive=0)),
    "turns": lambda n, x: n.Add(n.Sin(n.Mul(x, 100.0)), n.Cos(n.Mul(x, 1e4))),
    "scaler": lambda n, x: n.Scaler(
        n.Flatten(x), domain="ai.onnx.ml", offset=weights(24), scale=weights(24)
    ),
    "tokens_first": tokens_first,
    "first_slice": lambda n, x: n.Sub(x, n.Slice(x, [0], [1])),
    "tile": lambda n, x: n.Tile(n.Transpose(x, perm=[0, 2, 1]), [1, 2, 3]),
    "expand": expanded,
    "pads": lambda n, x: n.Sum(
        n.Pad(x, [0, 1, 2, 0, 3, 0], 1.5),
        *[n.Pad(x, [0, 1, 2, 0, 3, 0], mode=it) for it in ("edge", "reflect", "wrap")],
    ),
    "folded_rows": lambda n, x: n.Reshape(
        n.Gemm(n.Reshape(x, [-1, 4]), weights(4, 3), weights(3)), [-1, 18]
    ),
    "gemm": lambda n, x: n.Gemm(
        n.Flatten(x), weights(24, 5).T, weights(1, 5), transB=1, alpha=0.5, beta=2.0
    ),
    "rows_last": lambda n, x: n.Transpose(n.Gemm(weights(24, 5), n.Flatten(x), transA=1, transB=1)),
    "products": lambda n, x: n.MatMul(n.Softmax(n.MatMul(x, n.Transpose(x, perm=[0, 2, 1]))), x),
    "vector": lambda n, x: n.MatMul(n.MatMul(weights(3, 6), x), weights(4)),
    "einsum": lambda n, x: n.Einsum(x, weights(4, 6, 9), equation="...ei,ieo->...oe"),
    "bias_by_place": lambda n, x: n.Relu(n.Add(n.MatMul(x, weights(4, 3)), weights(6, 3))),
    "twice_used": twice_used,
    "softmax": lambda n, x: n.Add(n.Softmax(x, axis=1), n.LogSoftmax(x)),
    "layer_norm": lambda n, x: n.LayerNormalization(x, weights(6, 4), weights(6, 4), axis=1),
    "instance_norm": lambda n, x: n.InstanceNormalization(x, weights(6), weights(6), epsilon=0.1),
    "group_norm": lambda n, x: n.GroupNormalization(x, weights(6), weights(6), num_groups=2),
    "lp_norm": lambda n, x: n.Add(n.LpNormalization(x, p=1, axis=1), n.LpNormalization(n.Relu(x))),
    "pools": lambda n, x: n.Sum(
        n.MaxPool(x, kernel_shape=[3], pads=[1, 1]),
        *[n.AveragePool(x, kernel_shape=[2], pads=[1, 0], count_include_pad=it) for it in (0, 1)],
        n.GlobalMaxPool(x),
    ),
    "same_lower": lambda n, x: n.Conv(
        x, weights(4, 3, 3), group=2, strides=[2], auto_pad="SAME_LOWER"
    ),
    "centred": lambda n, x: n.Sub(x, n.ReduceMean(x, [0, 2])),
    "first_row": lambda n, x: n.Sub(x, n.Gather(x, [0])),
    "by_count": lambda n, x: n.Div(x, truth(n, n.Size(x))),
}
OF_ROWS |= {name: lambda n, x, name=name: getattr(n, name)(x) for name in UNARY.split()}
OF_ROWS |= {
    f"Reduce{name}": lambda n, x, name=name: getattr(n, f"Reduce{name}")(x, [-2], keepdims=0)
    for name in REDUCTIONS.split()
}


def other_interfaces() -> dict[str, Case]:
    old = Net(9)
    x = old.Softmax(old.Clip(old.input("rows", 6, 4), min=-1.0), axis=1)
    x = old.ReduceMax(old.Slice(x, starts=[1], ends=[3], axes=[2]), axes=[2])
    cases = {
        "opset_9": Case(old.model(old.Squeeze(x, axes=[2])), 24, lambda it: [it.reshape(-1, 6, 4)])
    }

    n = Net()
    x = n.Conv(n.input("events", 3, "rows"), weights(5, 3, 1), weights(5))
    x = n.Mul(
        n.InstanceNormalization(x, weights(5), weights(5), epsilon=1.0),
        n.input("events", "rows", name="mask"),
    )
    feed = lambda it: [it[:, :3].T[None], it[:, 3][None]]
    cases["channels_first"] = Case(n.model(x), 4, feed, lambda result: result[0].T)

    n = Net()
    x = n.Add(
        n.Gather(weights(9, 2), n.input("rows", name="kind", element=TensorProto.INT32)),
        n.input(None, 2),
    )
    named = {"inputs": {"x": ["c1", "c2"], "kind": ["c0"]}}
    cases["named"] = Case(n.model(x), 3, lambda it: [it[:, 0].astype("i4"), it[:, 1:]], keys=named)

    n = Net()
    x = n.Conv(n.input("events", 3, 40), weights(2, 3, 4))
    feed = lambda it: [padded(it, 40, 0).T[None]]
    cases["padded_by_column"] = Case(n.model(x), 3, feed, is_per_row=False, keys={"pad": 0})

    n = Net()
    x = n.Add(n.Reshape(n.input(8, 2, 3), [8, -1]), n.Reshape(n.input(8, name="y"), [8, 1]))
    feed = lambda it: [np.tile(it[:, :6].reshape(1, 2, 3), (8, 1, 1)), np.tile(it[:, 6], 8)]
    cases["fixed_batch"] = Case(
        n.model(n.Reshape(x, [48])), 7, feed, lambda it: it[:6], takes_one_row=True
    )

    n = Net()
    x = n.input(1, "rows", 3)
    all_rows = [getattr(n, f"Reduce{it}")(n.Tanh(x), [1]) for it in REDUCTIONS.split()]
    cases["over_rows"] = Case(n.model(*all_rows), 3, lambda it: [it[None]], is_per_row=False)
    return cases


def cases() -> dict[str, Case]:
    made = other_interfaces()
    for name, make in OF_ROWS.items():
        net = Net(21)
        model = net.model(make(net, net.input("rows", 6, 4)))
        made[name] = Case(model, 24, lambda rows: [rows.reshape(-1, 6, 4)])
    return made


def each_operator_equals_onnx_runtimes() -> None:
    made, events = cases(), jobs.made_up(*LENGTHS)
    modules = jobs.modules_of(made)
    jobs.write_job(modules)
    jobs.assert_right(made, events, jobs.run(modules, "--backend", "cpu"))


def specified() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Saves the cases of the listed operators. A first input is one row, and the others are weights."""
    from onnx.backend.test.case.node import collect_testcases

    def is_plain(array: object) -> bool:
        return getattr(array, "dtype", None) == "f4" and 0 < array.size <= 256

    manual = (Path(os.environ["ROOT"]) / "docs/network-operators.md").read_text()
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    for case in found:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        are_arrays = inputs and all(isinstance(it, np.ndarray | np.generic) for it in inputs)
        is_listed = all(f"`{node.op_type}`" in manual for node in graph.node)
        if are_arrays and is_listed and all(map(is_plain, [inputs[0], *outputs])):
            for declared, array in list(zip(graph.input, inputs, strict=True))[1:]:
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), declared.name))
            onnx.save(case.model, f"{case.name}.onnx")
            yield case.name, inputs[0].ravel(), np.concatenate([it.ravel() for it in outputs])


def the_specifications_own_cases_are_right_or_left_to_onnx_runtime() -> None:
    everything, right = list(specified()), 0
    for group in (everything[at : at + 8] for at in range(0, len(everything), 8)):
        modules, first = {}, 0
        for name, row, result in group:
            own = {"inputs": [f"c{first + at}" for at in range(row.size)], "engine": "cpu"}
            modules[name], first = (
                jobs.module(f"{name}.onnx", 0, result.size) | own,
                first + row.size,
            )
        jobs.write_events([np.concatenate([row for _, row, _ in group])[None]])
        while modules:
            jobs.write_job(modules)
            if not (
                done := jobs.beamfence("run", "job.toml", "--force", "--backend", "cpu")
            ).returncode:
                break
            assert "asks for kernels, but" in done.stderr, done.stderr
            del modules[done.stderr.split("`")[1]]
        table = pq.read_table("out.parquet")
        for name, _, result in (it for it in group if it[0] in modules):
            (found,) = jobs.read(name, modules[name]["outputs"], table)
            # The cases' own results are worked out in floats, and held to 1e-3.
            np.testing.assert_allclose(found[0], result, rtol=1e-4, atol=1e-5, err_msg=name)
            right += 1
    assert right > 0.88 * len(everything) > 400, (right, len(everything))
