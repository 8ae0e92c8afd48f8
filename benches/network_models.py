"""The networks of networks.py, and their baselines. It needs numpy, onnx, onnxruntime and pyarrow."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx  # type: ignore[import-not-found,unused-ignore]
import onnxruntime  # type: ignore[import-not-found,import-untyped,unused-ignore]
import pyarrow as pa  # type: ignore[import-not-found,import-untyped,unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-not-found,import-untyped,unused-ignore]

EVENTS = 32
Array = np.ndarray[Any, Any]
LIBRARY = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so*"))


def rate_of(call: Callable[[int], object], seconds: float) -> float:
    """Calls a second, after a warm-up. `call` gets the number of the call."""
    for length in (0.15, seconds):
        start, count = time.perf_counter(), 0
        while (took := time.perf_counter() - start) < length:
            for number in range(count, count + EVENTS):
                call(number)
            count += EVENTS
    return count / took


@dataclass
class Network:
    """Dense layers with a ReLU between them, and events for them."""

    layers: list[tuple[Array, Array]]
    events: Array
    folder: Path

    @classmethod
    def write(cls, folder: Path, sizes: tuple[int, ...], rows: int) -> "Network":
        rng = np.random.default_rng(1)
        shapes = list(pairwise(sizes))
        matrices = [(rng.normal(size=it) * np.sqrt(2 / it[0])).astype("f4") for it in shapes]
        layers = [(it, rng.normal(size=it.shape[1]).astype("f4") / 10) for it in matrices]
        this = cls(layers, rng.normal(size=(EVENTS, rows, sizes[0])).astype("f4"), folder)
        folder.mkdir(exist_ok=True)
        onnx.save(this.model(layers), folder / "net.onnx")
        offsets, columns = rows * np.arange(EVENTS + 1), this.events.reshape(-1, sizes[0]).T.copy()
        lists = {
            f"rows_c{at}": pa.ListArray.from_arrays(offsets, it) for at, it in enumerate(columns)
        }
        pq.write_table(pa.table(lists), folder / "in.parquet")
        inputs, outputs = ([f"c{at}" for at in range(size)] for size in (sizes[0], sizes[-1]))
        this.config.write_text(
            "source = { type = 'Parquet', files = ['in.parquet'], replay = true }\n"
            "modules.fetch = { type = 'Fetch', products = ['net'] }\n"
            "[modules.net]\ntype = 'Onnx'\nmodel = 'net.onnx'\nsrc = 'source'\n"
            f"inputs = {inputs}\noutputs = {outputs}\n"
        )
        return this

    @property
    def config(self) -> Path:
        return self.folder / f"{self.folder.name}.toml"

    def model(self, layers: list[tuple[Array, Array]]) -> Any:  # noqa: ANN401
        make, nodes, last = onnx.helper.make_node, [], "x"
        stored: list[Any] = []
        for at, arrays in enumerate(layers):
            stored += map(onnx.numpy_helper.from_array, arrays, (f"w{at}", f"b{at}"))
            nodes.append(make("Gemm", [last, f"w{at}", f"b{at}"], [last := f"sum{at}"]))
            if at + 1 < len(layers):
                nodes.append(make("Relu", [last], [last := f"relu{at}"]))
        nodes.append(make("Identity", [last], ["y"]))
        x = onnx.helper.make_tensor_value_info("x", 1, ["rows", self.events.shape[2]])
        graph = onnx.helper.make_graph(nodes, "dense", [x], [onnx.ValueInfoProto(name="y")], stored)
        sets = [onnx.helper.make_opsetid("", 17)]
        return onnx.helper.make_model(graph, opset_imports=sets, ir_version=8)

    def check(self, results: Array) -> None:
        """Against the same in double precision."""
        x = self.events.astype("f8")
        for at, (matrix, bias) in enumerate(self.layers):
            x = (np.maximum(x, 0) if at else x) @ matrix + bias
        if not np.allclose(results, x[: len(results)], rtol=1e-5, atol=2e-5):
            raise RuntimeError(f"results are off by {abs(results - x[: len(results)]).max()}")

    def check_file(self, file: Path) -> None:
        table = pq.read_table(file)
        names = [name for name in table.column_names if name.startswith("net_")]
        self.check(np.stack([table[name].to_pylist() for name in names], axis=-1))

    def runtime_rate(self, seconds: float) -> float:
        """ONNX Runtime on one thread, with a call for each event. What Python takes for a call with a
        model that does nothing is not counted, so this is more than a program could have."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        feeds = [{"x": event} for event in self.events]
        real, idle = (
            onnxruntime.InferenceSession(self.model(layers).SerializeToString(), options)
            for layers in (self.layers, [])
        )
        self.check(np.array([real.run(["y"], feed)[0] for feed in feeds]))
        one_row = {"x": self.events[0, :1]}
        whole = 1 / rate_of(lambda at: real.run(["y"], feeds[at % EVENTS]), seconds)
        return 1 / (whole - 1 / rate_of(lambda _: idle.run(["y"], one_row), seconds / 4))

    def torch_graphs(self, streams: int) -> Callable[[float], float]:
        """Each stream's graph copies an event from pinned memory, runs the network in f32, and copies
        the result back. A stream is waited for before its next event. Returns what measures the rate."""
        import torch  # type: ignore[import-not-found,unused-ignore]

        torch.backends.cuda.matmul.allow_tf32 = False
        layers = [(torch.tensor(w.T.copy()).cuda(), torch.tensor(b).cuda()) for w, b in self.layers]
        lanes = []
        for event in self.events[:streams]:
            stream, graph, source = (
                torch.cuda.Stream(),
                torch.cuda.CUDAGraph(),
                torch.tensor(event).pin_memory(),
            )
            result = torch.empty(len(event), len(layers[-1][1])).pin_memory()
            # cuBLAS sets itself up for the stream in the first pass, which must not be captured.
            for context in (torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream)):
                torch.cuda.synchronize()
                with context:
                    x = source.to("cuda", non_blocking=True)
                    for at, (matrix, bias) in enumerate(layers):
                        x = torch.nn.functional.linear(x.relu_() if at else x, matrix, bias)
                    result.copy_(x, non_blocking=True)
            lanes.append((stream, graph, source, result.zero_()))

        def run(number: int) -> None:
            stream, graph, *_ = lanes[number % streams]
            stream.synchronize()
            torch.cuda.set_stream(stream)
            graph.replay()

        def measure(seconds: float) -> float:
            rate = rate_of(run, seconds)
            torch.cuda.synchronize()
            self.check(np.array([lane[3].numpy() for lane in lanes]))
            # The graphs hold only the addresses of the weights.
            assert layers
            return rate

        return measure
