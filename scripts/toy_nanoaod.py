"""Writes the sample of configs/dimuon.toml and configs/adl.toml: a toy with NanoAOD's names.

    python scripts/toy_nanoaod.py configs/data/toy-nanoaod.root

No detector and no generator stands behind it. Shapes and rates are invented, so that a mass peak
looks like one and every cut has something to remove. It needs uproot.
"""

import cmath
import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import awkward as ak  # type: ignore[import-untyped]
import numpy as np
import uproot  # type: ignore[import-untyped]

EVENTS, EVENTS_IN_BLOCK, SEED = 2000, 500, 1
MUON, ELECTRON, Z_MASS, Z_WIDTH = 0.10566, 0.000511, 91.19, 2.5
KINEMATICS = dict.fromkeys(("pt", "eta", "phi", "mass"), "float32")
LEPTON = KINEMATICS | {"charge": "int32"}
COLLECTIONS = {
    "Muon": LEPTON | {"tightId": "bool", "pfRelIso04_all": "float32"},
    "Electron": LEPTON,
    "Jet": KINEMATICS | {"btag": "float32"},
}

Row = dict[str, float]
rng = random.Random(SEED)


@dataclass
class Event:
    rows: dict[str, list[Row]] = field(default_factory=lambda: {name: [] for name in COLLECTIONS})
    missing: complex = 0j

    def lepton(self, kind: str, pt: float, eta: float, phi: float, charge: int) -> None:
        """One from a boson, so mostly isolated and well measured."""
        if pt > 5 and abs(eta) < 2.5:
            row = {"pt": pt * rng.gauss(1, 0.018), "eta": eta, "phi": phi, "charge": charge}
            row["mass"] = MUON if kind == "Muon" else ELECTRON
            row |= {"tightId": rng.random() < 0.96, "pfRelIso04_all": rng.expovariate(1 / 0.04)}
            self.rows[kind].append(row)

    def jet(self, scale: float, is_b: bool = False) -> None:
        pt, eta, phi = 15 + rng.expovariate(1 / scale), rng.gauss(0, 1.5), azimuth()
        btag = rng.betavariate(4, 1) if is_b else rng.betavariate(1, 6)
        mass = pt * rng.uniform(0.1, 0.25)
        self.rows["Jet"].append({"pt": pt, "eta": eta, "phi": phi, "mass": mass, "btag": btag})
        if is_b and abs(eta) < 2.4 and rng.random() < 0.25:
            muon = {"pt": 5 + pt * rng.uniform(0, 0.4), "eta": eta, "phi": phi, "mass": MUON}
            muon |= {"charge": sign(), "tightId": rng.random() < 0.6}
            self.rows["Muon"].append(muon | {"pfRelIso04_all": rng.expovariate(1 / 0.6)})

    def pair(self, kind: str, mass: float) -> None:
        """An even decay to two massless leptons, boosted across the beam and then along it."""
        across, along = math.asinh(rng.gammavariate(2, 8) / mass), rng.gauss(0, 0.8)
        cosine, angle, turn, first = rng.uniform(-1, 1), azimuth(), cmath.rect(1, azimuth()), sign()
        for side in (1, -1):
            rest = cmath.rect(side * mass / 2 * math.sqrt(1 - cosine**2), angle)
            x = rest.real * math.cosh(across) + mass / 2 * math.sinh(across)
            pt, phi = cmath.polar(complex(x, rest.imag) * turn)
            eta = math.asinh(side * mass / 2 * cosine / pt) + along
            self.lepton(kind, pt, eta, phi, side * first)

    def w(self, charge: int) -> None:
        kind = "Muon" if rng.random() < 0.8 else "Electron"
        self.lepton(kind, rng.gammavariate(4, 12), rng.gauss(0, 1.1), azimuth(), charge)
        self.missing += cmath.rect(rng.gammavariate(4, 11), azimuth())


def azimuth() -> float:
    return rng.uniform(-math.pi, math.pi)


def sign() -> int:
    return rng.choice((1, -1))


def z(event: Event) -> None:
    mass = Z_MASS + Z_WIDTH / 2 * math.tan(rng.uniform(-1.54, 1.54))
    event.pair("Muon" if rng.random() < 0.95 else "Electron", mass)


def continuum(event: Event) -> None:
    event.pair("Muon", 45 + rng.expovariate(1 / 30))


def top_pair(event: Event) -> None:
    for charge in (1, -1):
        event.w(charge)
        event.jet(50, is_b=True)


def wz(event: Event) -> None:
    z(event)
    event.w(sign())


PROCESSES: dict[Callable[[Event], None], float] = {z: 50, continuum: 32, top_pair: 13, wz: 5}


def generate() -> Event:
    event = Event(missing=complex(rng.gauss(0, 12), rng.gauss(0, 12)))
    rng.choices(list(PROCESSES), list(PROCESSES.values()))[0](event)
    while rng.random() < 0.55:
        event.jet(20)
    for rows in event.rows.values():
        rows.sort(key=lambda row: -row["pt"])
    return event


def fires(event: Event, pt: float, isolation: float) -> bool:
    seen = any(mu["pt"] > pt and mu["pfRelIso04_all"] < isolation for mu in event.rows["Muon"])
    return seen and rng.random() < 0.95


def column(values: list[float], dtype: str) -> np.ndarray:
    """As in NanoAOD, floats keep only their first bits, and so compress well."""
    if dtype != "float32":
        return np.array(values, dtype)
    return np.array(values, np.float16).astype(np.float32)


def branches(events: list[Event]) -> dict[str, Any]:
    number = np.arange(len(events))
    weights = [rng.gauss(1, 0.1) * (-1 if rng.random() < 0.08 else 1) for _ in events]
    tree = {
        "run": np.ones(len(events), np.uint32),
        "luminosityBlock": (number // EVENTS_IN_BLOCK + 1).astype(np.uint32),
        "event": (number + 1).astype(np.uint64),
        "genWeight": column(weights, "float32"),
        "HLT_IsoMu24": np.array([fires(event, 24, 0.3) for event in events]),
        "HLT_Mu50": np.array([fires(event, 50, math.inf) for event in events]),
        "MET_pt": column([abs(event.missing) for event in events], "float32"),
        "MET_phi": column([cmath.phase(event.missing) for event in events], "float32"),
    }
    for name, types in COLLECTIONS.items():
        rows = [row for event in events for row in event.rows[name]]
        flat = ak.zip({key: column([row[key] for row in rows], it) for key, it in types.items()})
        tree[name] = ak.unflatten(flat, [len(event.rows[name]) for event in events])
    return tree


def main(path: str) -> None:
    events = branches([generate() for _ in range(EVENTS)])
    weights = events["genWeight"].astype(np.float64)
    runs = {"run": events["run"][:1], "genEventCount": [EVENTS]}
    runs |= {"genEventSumw": [weights.sum()], "genEventSumw2": [(weights**2).sum()]}
    with uproot.recreate(path, compression=uproot.LZMA(9)) as file:
        for name, tree in (("Events", events), ("Runs", runs)):
            arrays = {key: ak.Array(values) for key, values in tree.items()}
            types = {key: array.type.content for key, array in arrays.items()}
            file.mktree(name, types, title="A toy: invented events").extend(arrays)


if __name__ == "__main__":
    main(sys.argv[1])
