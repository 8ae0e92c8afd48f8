"""The tallies of the tree `Runs`."""

from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import uproot
from jobs import DATA, attempt, beamfence, copy, events, refused, write

TALLIES = ["source:Runs", "source:LHEScaleSumw"]


def runs(*entries: tuple[int, int, float, list[float]], suffix: str = "") -> dict[str, object]:
    run, count, total, scales = map(list, zip(*entries, strict=True))
    sums = {"genEventCount": count, "genEventSumw": total, "genEventSumw2": np.square(total)}
    sums["LHEScaleSumw"] = ak.values_astype(scales, "f8")
    return {"run": run} | {name + suffix: values for name, values in sums.items()}


def each_files_sums_count_once_at_any_shards() -> None:
    joined = runs(
        (1, 10, 4.0, [0.5, 2]), (2, 5, 1.0, [1, 1]), (1, 0, 0.0, []), (1, 20, 8.0, [1, 3])
    )
    write("a.root", "ttree", 7, Events=events(1, 30), Runs=joined)
    write("b.root", "ttree", Events=events(1, 0), Runs=runs((1, 100, 16.0, [0.25, 1]), suffix="_"))
    write("c.root", "rntuple", 4, Events=events(31, 9), Runs=runs((1, 1000, -2.0, [1, 2])))
    expected = {
        "run": [1, 2],
        "genEventCount": [1230, 5],
        "genEventSumw": [42.0, 1.0],
        "genEventSumw2": [596.0, 1.0],
        "LHEScaleSumw_undivided": [[16.0, 60.0], [1.0, 1.0]],
    }
    files = ["b.root", "a.root", "c.root", "b.root"]
    assert copy(files, TALLIES).to_pydict() == expected
    for count, split in ((2, "ranges"), (7, "ranges"), (3, "interleaved")):
        for index in range(count):
            done = attempt(
                files, TALLIES, "--shard", f"{index}/{count}", more=f"input.split = '{split}'"
            )
            assert done.returncode == 0, done.stderr
        parts = [f"out.{index}-of-{count}.parquet" for index in range(count)]
        assert beamfence("merge", "--force", "--out", "all.parquet", *parts).returncode == 0
        assert pq.read_table("all.parquet").to_pydict() == expected, (count, split)

    stored = uproot.open({DATA / "nano_dy.root": "Runs"}).arrays()[0]
    found = copy([DATA / "nano_dy.root"] * 2, [*TALLIES, "source:LHEPdfSumw"]).to_pylist()[0]
    assert found["genEventSumw"] == 2 * stored["genEventSumw_"]
    pdf = 2 * stored["genEventSumw_"] * stored["LHEPdfSumw_"]
    assert found["LHEPdfSumw_undivided"] == pdf.tolist()


def each_files_sums_count_once_in_a_resumed_job() -> None:
    write("a.root", "ttree", Events=events(1, 60), Runs=runs((1, 60, 4.0, [1, 2])))
    write("b.root", "ttree", Events=events(61, 2), Runs=runs((1, 2, 0.5, [1, 2])))
    files, slow = ["a.root", "b.root"], "modules.nap = { type = 'Sleep', micros = 20000 }"
    for options in (["--duration", "1ms", "-t", 1, "-s", 1], ["-t", 16]):
        done = attempt(files, TALLIES, "--resume", *options, more=f"{slow}\npaths.p = ['nap']")
        assert done.returncode == 0, done.stderr
        assert ("is of whole files" in done.stderr) == ("--duration" in options), done.stderr
    assert "resuming after" in done.stderr
    assert pq.read_table("out.parquet")["genEventSumw"].to_pylist() == [4.5]


def sums_of_other_events_than_the_jobs_get_a_warning() -> None:
    write("a.root", "ttree", Events=events(1, 6), Runs=runs((1, 6, 4.0, [1, 2])))
    for options, warns in (
        (["-n", 6], False),
        (["-n", 5], True),
        (["-n", 9, "--set", "source.replay=true"], True),
    ):
        done = attempt(["a.root"], TALLIES, *options)
        assert (done.returncode, "is of whole files" in done.stderr) == (0, warns), done.stderr


def a_skim_has_nanoaods_quotients_also_after_adding() -> None:
    write("a.root", "ttree", Events=events(1, 3), Runs=runs((1, 3, 4.0, [0.5, 2])))
    write("b.root", "ttree", Events=events(4, 3), Runs=runs((1, 3, 12.0, [1, 1])))

    def skim(source: str, target: str) -> None:
        output = f"outputs.skim = {{ type = 'Root', file = '{target}', products = ['source:*'] }}"
        copy([source], TALLIES, more=output)

    skim("a.root", "c.root")
    skim("b.root", "d.root")
    assert beamfence("merge", "--add", "--out", "e.root", "c.root", "d.root").returncode == 0
    skim("e.root", "f.root")
    for name, ratios in (("c", [0.5, 2]), ("e", [0.875, 1.25]), ("f", [0.875, 1.25])):
        assert uproot.open(f"{name}.root")["Runs"].arrays().LHEScaleSumw.tolist() == [ratios], name


def sums_that_would_be_wrong_are_refused_only_if_consumed() -> None:
    write("a.root", "ttree", Events=events(1, 3), Runs=runs((1, 1, 1.0, [1, 2])))
    write("none.root", "ttree", Events=events(4, 3))
    write("longer.root", "ttree", Events=events(7, 3), Runs=runs((1, 1, 1.0, [1, 2, 3])))
    write("nan.root", "ttree", 2, Events=events(10, 4), Runs=runs((1, 1, np.nan, [1, 2])))
    assert copy(["a.root", "none.root", "longer.root", "nan.root"], ["source:MET"]).num_rows == 13
    refused(["none.root", "has no tree `Runs`"], ["a.root", "none.root"], TALLIES)
    refused(["longer.root", "3 numbers, and 2"], ["a.root", "longer.root"], TALLIES)
    assert copy(["a.root", "longer.root"], TALLIES[:1])["genEventSumw"].to_pylist() == [2.0]
    refused(["nan.root", "not a number"], ["a.root", "nan.root"], TALLIES)

    no_rows = {name: ak.Array(it)[:0] for name, it in runs((1, 1, 1.0, [1, 2])).items()}
    write("hollow.root", "ttree", Events=events(14, 3), Runs=no_rows)
    refused(["hollow.root", "has no entry"], ["a.root", "hollow.root"], TALLIES)

    # A file whose sums cannot be had gives no events either.
    more = "input.bad_files = 'skip'\noutputs.sums = { type = 'Csv', file = 'sums.csv', products = ['source:Runs'] }"
    assert copy(["nan.root", "a.root"], ["source:MET"], more=more)["event"].to_pylist() == [1, 2, 3]
    assert Path("sums.csv").read_text().splitlines()[1] == "1,1,1.0,1.0"
