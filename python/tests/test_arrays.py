"""Arrays as a job's source, and as its output."""

import os
import time

import awkward as ak
import beamfence
import numpy as np
import pyarrow as pa
import pytest
import uproot
from conftest import arrays_of, events

ALL = {"outputs": {"all": arrays_of("source:*")}}


def through(source, **options):
    return beamfence.run(ALL, source=source, **options).arrays["all"]


def test_every_kind_of_array_comes_back_as_it_went_in():
    given = events(300)
    flat = {"Muon_pt": given.Muon.pt, "Muon_charge": given.Muon.charge, "MET_pt": given.MET.pt}
    flat |= {name: ak.to_numpy(given[name]) for name in ("run", "lumi", "event", "weight")}
    arrow = ak.to_arrow_table(given, extensionarray=False)
    chunked = pa.concat_tables([arrow.slice(0, 100), arrow.slice(100)])
    for source in (given, flat, arrow, chunked, arrow.to_batches()[0]):
        assert through(source)[given.fields].to_list() == given.to_list()
    picked = given[::-3]
    assert through(picked)[given.fields].to_list() == picked.to_list()


def test_every_type_of_number_keeps_its_values():
    kinds = [f"{kind}{size}" for kind in "ui" for size in (1, 2, 4, 8)]
    given = {it: np.array([np.iinfo(it).min, np.iinfo(it).max], it) for it in kinds}
    given |= {"b": np.array([True, False]), "f": np.array([np.inf, 1e-40], "f4")}
    given |= {"big": np.array([0.1, -0.0], ">f8"), "half": np.array([0.5, 7], "f2")}
    given |= {"strided": np.arange(4)[::2]}
    found = through(given)
    assert all(found[name].to_list() == values.tolist() for name, values in given.items())
    assert all(ak.to_numpy(found[kind]).dtype == kind for kind in kinds)
    assert found.event.to_list() == [1, 2]


def test_rows_of_a_matrix_and_structured_arrays_are_events():
    matrix = np.arange(6.0).reshape(2, 3)
    assert through({"Hit_x": matrix.T}).Hit.x.to_list() == matrix.T.tolist()
    structured = np.array([(1, 2.5), (3, 4.5)], [("n", "i1"), ("x", "f8")])
    assert through(structured)[["n", "x"]].to_list() == [{"n": 1, "x": 2.5}, {"n": 3, "x": 4.5}]


def test_a_real_file_gives_the_same_by_uproot_as_by_itself(shared):
    file = shared / "data/root/nano_dy.root"
    select = {"type": "Select", "src": "source:Jet", "where": "pt > 30"}
    config = {"modules": {"jets": select}, "outputs": {"o": arrays_of("jets", "source:MET")}}
    direct = beamfence.run(config | {"source": {"type": "Root", "files": [file]}}).arrays["o"]
    names = ["Jet_*", "MET_*", "run", "luminosityBlock", "event"]
    read = uproot.open(file)["Events"].arrays(filter_name=names)
    assert ak.array_equal(beamfence.run(config, source=read).arrays["o"], direct, equal_nan=True)
    assert direct.jets.pt.to_list() == read.Jet_pt[read.Jet_pt > 30].to_list()


def test_no_events_give_an_empty_array_of_the_same_type():
    assert str(through(events(50)[:0]).type.content) == str(through(events(50)).type.content)
    assert list(beamfence.iterate(ALL, source=events(50)[:0])) == []


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ({"a": np.zeros(2), "b": np.zeros(3)}, "`b` has 3 entries, but `a` has 2"),
        ({"J_a": ak.Array([[1], [2]]), "J_b": ak.Array([[1], []])}, "at index 1 differ"),
        ({"J_a": ak.Array([[1], [], [2, None]])}, "`J_a` has None at index 2"),
        ({"a": pa.array([1, None])}, "`a` has None at index 1"),
        ({"a": np.ma.array([1, 2], mask=[1, 0])}, "`a` has None at index 0"),
        ({"a": np.zeros(1), "event": np.array([-1])}, "`event`: -1 in row 0 is no u64"),
        (np.zeros(3), "have no names"),
        ({"a": 5}, "`source` has int"),
    ],
)
def test_bad_arrays_are_refused_at_load(source, text):
    with pytest.raises(beamfence.ConfigError, match=text):
        through(source)


def test_what_is_not_consumed_does_no_harm():
    source = {"J_a": ak.Array([None, [1]]), "K_a": ak.Array([[None], [1]]), "text": ["x", "y"]}
    found = beamfence.run({"outputs": {"o": arrays_of("source:J")}}, source=source).arrays["o"]
    assert found.J.a.to_list() == [[], [1]]


def test_a_table_that_an_event_lacks_is_empty_or_none():
    count = {"type": "PythonProducer", "src": "source:Muon", "function": len, "out": {"n": "u32"}}
    second = {"type": "Prescale", "every": 2}
    config = {
        "modules": {"second": second, "rows": count, "row": count | {"one_row": True}},
        "paths": {"p": ["second", "rows", "row"]},
        "outputs": {"o": arrays_of("rows", "row")},
    }
    found = beamfence.run(config, source={"Muon_pt": [[1], [2, 3], [4], []]}).arrays["o"]
    assert (found.rows.n.to_list(), found.row.n.to_list()) == (
        [[], [2], [], [0]],
        [None, 2, None, 0],
    )


def test_pieces_come_in_order_and_add_up():
    given = events(1050)
    pieces = beamfence.iterate(ALL, source=given, step=100)
    found = list(pieces)
    assert [len(piece) for piece in found] == [100] * 10 + [50]
    assert ak.concatenate(found)[given.fields].to_list() == given.to_list()
    assert pieces.result.summary["events"]["completed"] == 1050


def test_a_slow_loop_holds_the_job_back_and_is_no_time_out():
    seen = []
    note = {"type": "PythonFilter", "function": lambda id: not seen.append(id.event), "id": True}
    config = {"source": {"type": "Empty"}, "modules": {"note": note}, "paths": {"p": ["note"]}}
    config["outputs"] = {
        "o": arrays_of(),
        "file": {"type": "Csv", "file": "a.csv", "products": ["paths"]},
    }
    pieces = beamfence.iterate(config, step=10, streams=2, set={"process.timeout": 2})
    next(pieces)
    time.sleep(2.5)
    assert len(seen) < 100
    assert [next(pieces).event[0] for _ in range(20)] == list(range(11, 211, 10))
    del pieces
    assert os.listdir() == [], "an abandoned job writes nothing"


def test_a_loop_that_is_left_at_its_last_piece_writes_no_file():
    rows = {"type": "Csv", "file": "a.csv", "products": ["source:MET"]}
    for _ in beamfence.iterate({"outputs": {"a": rows} | ALL["outputs"]}, source=events(5)):
        time.sleep(0.2)
        break
    assert os.listdir() == []


def test_a_wildcard_gives_each_column_once():
    lists = {"a": ak.Array([[1], []]), "b": ak.Array([[1, 2], [3]]), "J_x": ak.Array([[], [4]])}
    assert through(lists).fields == ["run", "lumi", "event", "J", "a", "b"]
    assert through({"J_x": lists["J_x"]}).fields[3:] == ["J"]


def test_iterating_needs_one_output():
    two = {"outputs": {"a": arrays_of("source:Muon"), "b": arrays_of("source:MET")}}
    assert next(beamfence.iterate(two, "b", source=events(9))).fields[3:] == ["MET"]
    for config, text in [(two, "one of the `Arrays` outputs: a, b"), ({}, "has no output")]:
        with pytest.raises(beamfence.ConfigError, match=text):
            next(beamfence.iterate(config, source=events(9)))
