"""What is refused at load, and in which words."""

import os
import shutil
from pathlib import Path

import jobs
import numpy as np
import onnx
import zoo
from models import Net, weights
from onnx import TensorProto

MODELS = Path(os.environ["MODELS"])


def refused(model: object, words: str, inputs: int = 4, outputs: int = 4, **keys: object) -> None:
    """`words` has parts between bars, and the message must have them all."""
    library = keys.pop("library", "/nowhere.so")
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    if isinstance(model, bytes):
        Path("net.onnx").write_bytes(model)
        model = "net.onnx"
    jobs.write_job({"net": jobs.module(str(model), inputs, outputs) | keys.pop("keys", {}) | keys})
    done = jobs.beamfence("check", "job.toml", "--backend", "cpu", library=library)
    assert done.returncode == 2 and "job.toml:" in done.stderr, (words, done.stderr)
    assert all(word in done.stderr for word in words.split("|")), (words, done.stderr)


def one(
    operator: str, *more: object, shape: tuple = ("rows", 4), **attributes: object
) -> onnx.ModelProto:
    net = Net()
    return net.model(getattr(net, operator)(net.input(*shape), *more, **attributes))


def wrong_columns_are_named_at_load() -> None:
    jobs.made_up(1)
    seeds, conv = (
        MODELS / "acts_seedDuplicateClassifier.onnx",
        MODELS / "hls4ml_conv1d_small_keras.onnx",
    )
    refused(seeds, "`inputs` has 13 columns|which takes 14", 13, 1)
    refused(seeds, "`inputs` has no columns", 0, 1)
    refused(seeds, "`outputs` has 2 columns, but the model gives 1 number for each row", 14, 2)
    refused(conv, "takes 40; if it takes an event's first 10 rows, set `pad`")
    refused(conv, "not made of such rows", 3, pad=0)
    refused(conv, "not made of such rows", 5, pad=0)
    refused(one("Concat", "x", axis=0), "which are whose is not clear", 4, 8, library=jobs.LIBRARY)
    refused(one("Relu", shape=(1, "rows", 4)), "`pad` is for a fixed number of rows", pad=0)
    refused(one("Relu"), "`inputs.1` is wrong|`c1`", keys={"inputs": ["c0", "cc1", "c2", "c3"]})
    refused(one("Relu"), "`outputs.2` is a second `a`", keys={"outputs": ["a", "b", "a", "c"]})
    refused(
        one("Relu"), "names `y`, but the model's inputs are `x`", keys={"inputs": {"y": ["c0"]}}
    )
    refused(one("Relu"), "a list of columns", keys={"inputs": "c0"})
    refused(one("Relu", shape=(32, "rows", 4)), "export it with a batch of 1")
    refused(one("Relu", shape=(32, 10, 4)), "export it with a batch of 1", pad=0)
    refused(one("Relu"), "put a `Define` before", keys={"inputs": ["c0", "log(c1)", "c2", "c3"]})
    refused(one("Softmax", shape=(8, 4), axis=0), "exactly 8 rows|set `pad`")
    refused(one("CumSum", 0, shape=(8, 4)), "exactly 8 rows|set `pad`", library=jobs.LIBRARY)
    refused(one("Atan"), "`engine` asks for kernels, but operator `Atan`", engine="device")

    net = Net()
    x = net.Add(net.input("rows", 2), net.input("rows", 2, name="y"))
    both = net.model(x, net.ReduceSum(x, [0]))
    refused(both, "has 3 columns, but the model takes 2 for input `x` [rows, 2], and 2", 3)
    refused(both, "lacks the model's input `y`", keys={"inputs": {"x": ["c0", "c1"]}})
    refused(both, "cannot be one table|2 numbers for each event")


def damaged_and_absurd_models_are_refused_at_load() -> None:
    jobs.made_up(1)
    refused("none.onnx", "none.onnx|No such file")
    refused(".", "Is a directory")
    refused(MODELS / "hls4ml_three_layer_pytorch.onnx", "opset 6|version_converter", 16, 5)
    refused(b"", "no ONNX model")
    refused(b"version https://git-lfs.github.com/spec/v1\n", "no ONNX model")
    whole = (MODELS / "acts_duplicateClassifier.onnx").read_bytes()
    for length in (1, 40, len(whole) // 2, len(whole) - 4, len(whole) - 1):
        refused(whole[:length], "damaged", 8, 1)
    rng = np.random.default_rng(1)
    jobs.write_job({"net": jobs.module("net.onnx", 8, 1)})
    for _ in range(60):
        changed = np.frombuffer(whole, "u1").copy()
        changed[rng.integers(700, size=2)] = rng.integers(256, size=2)
        Path("net.onnx").write_bytes(changed.tobytes())
        assert jobs.beamfence("run", "job.toml", "--force", "--backend", "cpu").returncode in (0, 2)

    refused(one("Atan"), "since operator `Atan`|ONNX Runtime cannot be loaded|ORT_DYLIB_PATH")
    refused(one("Relu", made_up=1), "the attribute `made_up`")
    refused(one("Odd"), "operator `Odd`|ONNX Runtime says", library=jobs.LIBRARY)
    refused(one("MatMul", weights(5, 4)), "multiplies an axis of 4 with one of 5")
    refused(one("Add", "missing"), 'nothing makes its tensor "missing"')
    refused(one("Add", "t0_0"), "needs its own result")
    refused(
        one("Slice", [1], [2**40]), "neither for each row nor for each event", library=jobs.LIBRARY
    )

    refused(one("Relu", shape=("rows", 2**40)), "claims an absurd size")
    refused(one("Tile", [1, 2**40]), "operator `Tile`|absurd shape", library=jobs.LIBRARY)
    refused(one("Expand", [2**20, 2**20, 1, 1]), "absurd shape")
    refused(one("Pad", [0, 2**62, 0, 2**62]), "absurd shape")
    refused(one("Tile", [1, 2**27]), "too large for kernels")
    for dims, words in (
        ([2**31, 2**31], "absurd"),
        ([-4], "absurd"),
        ([0, 2**60], "absurd"),
        ([4, 5], "has 16 numbers"),
    ):
        model = one("MatMul", weights(4, 4))
        model.graph.initializer[0].dims[:] = dims
        refused(model, f"tensor `w0`|{words}")
    copies = Net()
    layer = copies.MatMul(copies.Tile(copies.input("rows", 4), [1, 250]), weights(1000, 1000))
    layers = [copies.Add(copies.Identity(layer), weights(1)) for _ in range(120)]
    refused(copies.model(copies.Sum(*layers)), "too large for kernels", 4, 1000)
    twice = one("Relu")
    twice.graph.input.append(twice.graph.input[0])
    refused(twice, 'two inputs named "x"', 8)
    refused(one("BatchNormalization", *[weights(3)] * 4, shape=("rows", 1, 4)), "each channel")
    text = Net()
    refused(
        text.model(text.Identity(text.input("rows", 4, element=TensorProto.STRING))),
        "no tensor of float",
    )


def weights_in_other_files_are_read_and_kept_safe() -> None:
    cases, events = {"net": zoo.experts()}, jobs.made_up(5)
    modules = jobs.modules_of(cases, model="in here/net.onnx")
    os.mkdir("in here")
    onnx.save(
        cases["net"].model,
        "in here/net.onnx",
        save_as_external_data=True,
        location="net.data",
        size_threshold=0,
    )
    jobs.write_job(modules)
    jobs.assert_right(cases, events, jobs.run(modules, "--backend", "cpu"))
    done = jobs.beamfence(
        "run", "job.toml", "--force", "--set", "outputs.out.file=in here/net.data"
    )
    assert done.returncode == 2 and "net.data" in done.stderr, done.stderr

    os.truncate("in here/net.data", 100)
    refused("in here/net.onnx", "past the end of|net.data", 12, 2)
    shutil.move("in here/net.data", ".")
    refused("in here/net.onnx", "net.data, which is missing", 12, 2)
    model = onnx.load("in here/net.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../net.data"
    Path("in here/net.onnx").write_bytes(model.SerializeToString())
    refused("in here/net.onnx", "outside the model's folder", 12, 2)
