"""The values that jobs get."""

import csv
import re

import awkward as ak
import numpy as np
import pyarrow as pa
import uproot
import uproot_columns
from jobs import DATA, attempt, copy, events, write


def as_columns(name: str, array: ak.Array) -> dict[str, ak.Array]:
    """An array in a list is a column for each of its numbers, and any other is one list."""
    is_list, sizes = uproot_columns.shape(array.type.content)
    if not is_list:
        return {name: ak.Array(ak.to_numpy(array).reshape(len(array), -1)) if sizes else array}
    members = np.ndindex(*sizes)
    return {"_".join([name, *map(str, at)]): array[(slice(None),) * 2 + at] for at in members}


def is_same(column: pa.ChunkedArray, theirs: ak.Array) -> bool:
    ours, layout = column.combine_chunks(), theirs.layout
    if theirs.ndim == 2:
        lists = layout.to_RegularArray() if layout.is_numpy else layout
        lists = lists.to_ListOffsetArray64(True)
        if not np.array_equal(ours.offsets, lists.offsets.data):
            return False
        ours, layout = ours.values, lists.content[: lists.offsets[-1]]
    values = ours.to_numpy(zero_copy_only=False)
    return np.array_equal(values, layout.to_backend_array(allow_missing=False), equal_nan=True)


def every_column_of_the_reference_files_is_in_a_table_and_equals_uproots() -> None:
    compared = 0
    for index, row in enumerate(csv.DictReader((DATA / "SOURCES.csv").open())):
        path, name = DATA / row["file"], row["tree_or_ntuple"]
        if not name or row["file"] == "uproot-vectorVectorDouble.root":
            continue
        ours = copy([path], ["source:*"], "--threads", 1 + index % 4, tree=name)
        assert ours.num_rows == int(row["entries"]), path
        tree = uproot.open({path: name})
        is_ttree = isinstance(tree, uproot.TTree)
        read = uproot_columns.branch_columns if is_ttree else uproot_columns.field_columns
        for column, array in read(tree) if ours.num_rows else ():
            if uproot_columns.shape(array.type.content) and not column.startswith("_collection"):
                column = re.sub(r"\.(\d)$", r"._\1", column)
                for member, expected in as_columns(column, array).items():
                    assert is_same(ours[member], expected), (path, member)
                    compared += 1
    assert compared > 10_000, compared


def ttree_and_rntuple_with_other_types_are_one_input() -> None:
    products = ["source:Jet", "source:MET", "source:Muon"]
    files = ["singlemu_ttree_baskets_zstd", "singlemu_rntuple_pages_lz4", "Run2012B_SingleMu_1000"]
    mixed = copy([DATA / f"{file}.root" for file in files], products, "--threads", 3)
    assert mixed[:1000].equals(mixed[1000:2000]) and mixed[:1000].equals(mixed[2000:])

    wider = events(601, 600)
    wider["Jet_pt"] = ak.values_astype(wider["Jet_pt"], "f8")
    write("a.root", "ttree", 70, Events=events(1, 600))
    write("empty.root", "ttree", Events={"other": np.zeros(0)})
    write("b.root", "rntuple", 500, Events=wider)
    for options in (["--threads", 1], ["--threads", 4], ["--set", "source.replay=true"]):
        files = ["empty.root", "a.root", "empty.root", "b.root"]
        found = copy(files, products[:2], "--events", 1200, *options)
        assert found["Jet_pt"].type.value_type == "double"
        for name, expected in events(1, 1200).items():
            assert found[name].to_pylist() == expected.tolist(), (options, name)


def a_bad_list_or_number_fails_only_its_event() -> None:
    columns = events(1, 600)
    # The two lists have as many values in all, so only each event's length tells.
    eta = columns["Jet_eta"].tolist()
    eta[100], eta[101] = eta[101], eta[100]
    columns["Jet_eta"] = eta
    columns["event"][400] = -5
    for form in ("ttree", "rntuple"):
        write("a.root", form, Events=columns)
        message = attempt(["a.root"], ["source:Jet"], "--threads", 1).stderr
        assert "a.root: entry 100: the lists of one table differ in length" in message, message
        skip = ("--set", "process.on_error=skip")
        for chosen, bad in ((["Jet_*"], {101, 102, 401}), (["Jet_eta"], {401})):
            found = copy(["a.root"], ["source:Jet"], *skip, columns=chosen)["event"].to_pylist()
            assert found == [number for number in range(1, 601) if number not in bad]


def a_skims_counter_is_the_inputs() -> None:
    write("a.root", "ttree", Events={"nJet": [1, 3], "Jet_pt": np.ones((2, 4)), "other": [0, 0]})
    found = copy(["a.root"], ["source:Jet"]).to_pydict()
    assert found["nJet"] == [1, 3] and "other" not in found, found
