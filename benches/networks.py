"""Dense networks in `Onnx`, beside PyTorch with CUDA graphs on a GPU, and ONNX Runtime on one thread."""

import functools
import json
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from harness import Bench, Point, Unavailable, execute

if TYPE_CHECKING:
    from network_models import Network

SMALL, WIDE = (14, 80, 100, 200, 1), (32, 512, 512, 512, 4)
ONE_THREAD = ("device.backend=cpu", "process.threads=1", "process.streams=1")


def prepared(b: Bench, name: str, sizes: tuple[int, ...], rows: int, backend: str) -> "Network":
    """Writes the job, and checks what it gives."""
    try:
        from network_models import EVENTS, LIBRARY, Network
    except ImportError as error:
        raise Unavailable(f"Python lacks {error.name}") from error
    os.environ["ORT_DYLIB_PATH"] = str(LIBRARY)
    network, file = Network.write(b.scratch / name, sizes, rows), b.scratch / "results.parquet"
    output = (
        f"outputs.out={{ type = 'Parquet', file = {json.dumps(str(file))}, products = ['net'] }}"
    )
    options = ("--force", "--backend", backend, "-n", EVENTS, "--set", output)
    execute(b.binary, "run", network.config, *options)
    network.check_file(file)
    return network


def baseline(b: Bench, name: str, rate: Callable[[float], float]) -> Point:
    return Point(name, lambda: {"rate": rate(b.seconds)})


def networks_cpu(b: Bench) -> None:
    for rows, least in ((1, 1), (200, 0.7)):
        network = prepared(b, f"small-{rows}", SMALL, rows, "cpu")
        ours = Point(f"{rows} rows", functools.partial(b.job, b.binary, network.config, ONE_THREAD))
        theirs = baseline(b, f"{rows} rows, ONNX Runtime", network.runtime_rate)
        b.ratio(f"small network, {rows} rows / ONNX Runtime", [ours], [theirs], least)


def networks_gathered(b: Bench) -> None:
    """What taking several events in a call gains, for a model that is left to ONNX Runtime."""
    config = prepared(b, "small-1", SMALL, 1, "cpu").config
    settings = (*ONE_THREAD[:2], "modules.net.engine=onnxruntime")
    alone = Point(
        "one stream", functools.partial(b.job, b.binary, config, (*settings, ONE_THREAD[2]))
    )
    b.ratio("events gathered / one in each call", b.chosen(config, *settings), [alone], 1)


def overlapping_copies(b: Bench, network: "Network", settings: Sequence[str]) -> float:
    """The share of the trace's copies during which a network runs on another CUDA stream."""
    file, sets = b.scratch / "trace.json", [word for it in settings for word in ("--set", it)]
    execute(b.binary, "run", network.config, "--force", "-n", 4000, "--trace", file, *sets)
    spans = json.loads(file.read_text())["traceEvents"]
    copies, kernels = (
        [it for it in spans if it.get("cat") == kind] for kind in ("copies", "kernels")
    )
    sample = copies[:: len(copies) // 200 + 1]
    overlapped = sum(
        any(
            it["tid"] != copy["tid"]
            and it["ts"] < copy["ts"] + copy["dur"]
            and copy["ts"] < it["ts"] + it["dur"]
            for it in kernels
        )
        for copy in sample
    )
    return overlapped / len(sample)


def networks_gpu(b: Bench) -> None:
    for name, sizes, rows, least in (("small", SMALL, 200, 4), ("wide", WIDE, 2000, 0.8)):
        network = prepared(b, name, sizes, rows, "cuda")
        try:
            graphs = {streams: network.torch_graphs(streams) for streams in (8, 32)}
        except ImportError as error:
            raise Unavailable("Python lacks torch") from error
        theirs = [
            baseline(b, f"{name}, PyTorch on {streams} streams", rate)
            for streams, rate in graphs.items()
        ]
        chosen = b.ratio(f"{name} network / PyTorch", b.chosen(network.config), theirs, least)

        # Pools grow while the framework tries larger settings, so this has the one that it chose.
        streams, batch = (int(chosen[f"chosen_{it}"]) for it in ("streams", "batch"))
        warm = (
            f"process.streams={streams}",
            f"device.batch={batch}",
            f"process.warmup={50 * streams}",
        )
        calls = b.job(b.binary, network.config, warm)["synchronizing_calls"]
        b.claim(f"{name}: synchronizing calls after warm-up", calls, "<=", 0)
        (alone,) = b.best(b.ours(network.config, [(1, 1)], "process.warmup=200"))
        b.claim(
            f"{name}: p99 / median latency on one stream", alone["p99"] / alone["p50"], "<=", 1.5
        )
        # So short a trace is bound by the host, and few large batches would leave the GPU mostly idle.
        share = overlapping_copies(b, network, (*warm, f"device.batch={min(batch, 8)}"))
        b.claim(f"{name}: share of copies beside a network", share, ">=", 0.1)


SECTIONS = (networks_cpu, networks_gathered, networks_gpu)
