"""Trains configs/data/track-score.onnx, which tells the pixel tracker's fakes from genuine tracks.

    python scripts/train_track_score.py target/release/beamfence

It simulates its own events, with other seeds than any bundled pipeline's, and prints what the cut of
configs/pixeltrack-score.toml does on events that it was not trained on. It needs numpy, pyarrow and
onnx.
"""

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx  # type: ignore[import-not-found,unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-not-found,import-untyped,unused-ignore]

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
INPUTS = ("pt", "eta", "d0", "z0", "z0_error", "chi2")
SIZES = (len(INPUTS), 32, 32, 1)
# The inputs span decades, so the network takes the logarithm of their size, plus this.
FLOOR = np.float32(1e-3)
CUT = 0.5
# A fake counts as this many genuine tracks, or the best network would keep nearly all.
FAKE_WEIGHT = 12.0
STEPS, BATCH = 30_000, 512

Array = np.ndarray[Any, Any]


def simulate(binary: str, seed: int, events: int) -> tuple[Array, Array]:
    """Each track's inputs, and whether it is genuine."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tracks.parquet")
        settings = ["source.replay=false", f"process.seed={seed}", "modules.truth.type=TrackTruth"]
        settings += ["outputs.out.type=Parquet", f"outputs.out.file={file}"]
        settings += ["outputs.out.products=['tracks', 'truth']"]
        command = [binary, "run", str(CONFIGS / "pixeltrack-device.toml"), "-n", str(events)]
        command += [word for setting in settings for word in ("--set", setting)]
        subprocess.run(command, check=True, capture_output=True)
        table = pq.read_table(file)

    def flat(name: str) -> Array:
        return np.asarray(table[name].combine_chunks().flatten())

    return np.column_stack([flat(f"tracks_{name}") for name in INPUTS]), flat("truth_genuine")


def forward(weights: list[Array], x: Array) -> list[Array]:
    """What goes into each layer, and then the score. Matrices and biases alternate in `weights`."""
    layers = [x]
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        layers.append(np.maximum(layers[-1] @ matrix + bias, 0))
    return [*layers, 0.5 + 0.5 * np.tanh(0.5 * (layers[-1] @ weights[-2] + weights[-1]))]


def train(x: Array, genuine: Array) -> list[Array]:
    """Adam, on the weighted cross-entropy."""
    rng = np.random.default_rng(1)
    weights: list[Array] = []
    for inputs, outputs in pairwise(SIZES):
        weights += [rng.normal(size=(inputs, outputs)) * np.sqrt(2 / inputs), np.zeros(outputs)]
    means, squares = ([np.zeros_like(it) for it in weights] for _ in range(2))
    chance = np.where(genuine, 1, FAKE_WEIGHT)
    drawn = rng.choice(len(x), size=(STEPS, BATCH), p=chance / chance.sum())
    for step, rows in enumerate(drawn, 1):
        *layers, score = forward(weights, x[rows])
        slope, slopes = (score - genuine[rows, None]) / BATCH, []
        for layer, matrix in zip(layers[::-1], weights[-2::-2], strict=True):
            slopes += [slope.sum(axis=0), layer.T @ slope]
            slope = (slope @ matrix.T) * (layer > 0)
        rate = 3e-3 * (1 - step / STEPS) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for weight, slope, mean, square in zip(weights, slopes[::-1], means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights


def save(weights: list[Array], mean: Array, spread: Array) -> None:
    steps: list[tuple[str, list[Any]]] = [("Abs", []), ("Add", [FLOOR]), ("Log", [])]
    steps += [("Sub", [mean]), ("Div", [spread])]
    for at in range(0, len(weights), 2):
        is_last = at + 2 == len(weights)
        steps += [("Gemm", weights[at : at + 2]), ("Sigmoid" if is_last else "Relu", [])]
    names = ["tracks", *(f"step{at}" for at in range(1, len(steps))), "score"]
    nodes = []
    stored: list[Any] = []
    for (operator, arrays), source, result in zip(steps, names, names[1:], strict=False):
        own = [f"{result}_weights{at}" for at in range(len(arrays))]
        stored += map(onnx.numpy_helper.from_array, [np.asarray(it, "f4") for it in arrays], own)
        nodes.append(onnx.helper.make_node(operator, [source, *own], [result]))
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", size])]
        for name, size in ((names[0], SIZES[0]), (names[-1], SIZES[-1]))
    ]
    graph = onnx.helper.make_graph(nodes, "track score", ends[0], ends[1], stored)
    sets = [onnx.helper.make_opsetid("", 17)]
    model = onnx.helper.make_model(graph, opset_imports=sets, ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, CONFIGS / "data/track-score.onnx")


def main(binary: str) -> None:
    (x, genuine), (unseen, truth) = simulate(binary, 1001, 4000), simulate(binary, 1002, 1000)
    features = np.log(np.abs(x) + FLOOR)
    mean, spread = features.mean(axis=0), features.std(axis=0)
    weights = train((features - mean) / spread, genuine)
    save(weights, mean, spread)

    kept = forward(weights, (np.log(np.abs(unseen) + FLOOR) - mean) / spread)[-1][:, 0] > CUT
    chi2 = unseen[:, INPUTS.index("chi2")]
    by_chi2 = chi2 < np.quantile(chi2[truth], kept[truth].mean())
    print(f"Trained on {len(x)} tracks. Of {len(unseen)} others, {(~truth).sum()} are fakes.")
    print(
        f"The cut keeps {kept[truth].mean():.2%} of the genuine and {kept[~truth].mean():.1%} of the fakes."
    )
    print(
        f"A cut on chi2 that keeps as many genuine tracks keeps {by_chi2[~truth].mean():.1%} of the fakes."
    )


if __name__ == "__main__":
    main(sys.argv[1])
