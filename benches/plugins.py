"""CUDA C++ plug-ins, beside the same work in Rust and issued one by one."""

import json
from pathlib import Path

from harness import CHAIN, ROOT, Bench, execute, find_nvcc


def built(b: Bench, name: str) -> str:
    """The setting that loads the plug-in of benches/plugin/NAME.cu."""
    library = Path(b.options.plugins or b.scratch).resolve() / f"lib{name}.so"
    if not b.options.plugins:
        tools = (f"BEAMFENCE={b.binary}", f"NVCC={find_nvcc()}")
        makefile = ROOT / "benches/plugin/Makefile"
        execute("make", "-C", b.scratch, "-f", makefile, *tools, library.name, timeout=600)
    return f"process.plugins=[{json.dumps(str(library))}]"


def plugin_chain(b: Bench) -> None:
    plugin = b.chosen("benches/plugin/chain.toml", built(b, "chain"))
    b.ratio("chain as a plug-in / in Rust", plugin, b.chosen(CHAIN), 0.85)


def plugin_cub(b: Bench) -> None:
    config, plugin = "benches/plugin/sort.toml", built(b, "sort")
    eager = b.ours(config, [(2, 8), (4, 16), (16, 32)], plugin, "device.submit=eager")
    b.ratio("cub with no flags / eager", b.chosen(config, plugin), eager, 5)


SECTIONS = (plugin_chain, plugin_cub)
