"""Which products a file gives, and which numbers its events."""

import json

import awkward as ak
import numpy as np
import uproot
from jobs import DATA, attempt, copy, events, refused, write

PHYSLITE = [DATA / "PHYSLITE_example.root", DATA / "uproot-physlite-rntuple_v1-0-0-0.root"]
EDM4HEP = DATA / "p8_ee_WW_ecm240_edm4hep.root"


def products(file: object) -> dict[str, set[str]]:
    metadata = copy([file], ["source:*"], "--events", 1).schema.metadata
    return {tag: set(it) for tag, it in json.loads(metadata[b"beamfence.products"]).items()}


def has(file: object, **tables: str) -> None:
    found = products(file)
    for table, columns in tables.items():
        assert set(columns.split()) <= found[f"source:{table}"], (file, table)


def tables_are_named_as_physicists_expect() -> None:
    nano = products(DATA / "nano_dy.root")
    assert nano == products(DATA / "nano_dy_rntuple.root") and "source" not in nano
    has(DATA / "nano_dy.root", Jet="pt", MET="phi", event="genWeight nJet", PSWeight="PSWeight")
    for file in PHYSLITE:
        has(
            file,
            AnalysisJets="pt m btaggingLink_m_persIndex",
            MET_Core_AnalysisMET="mpx",
            EventInfo="mcChannelNumber eventNumber",
            EventInfo_mcEventWeights="mcEventWeights",
            xTrigDecision_tav="tav",
        )
    has(EDM4HEP, Jet="momentum_x covMatrix_values_9", _Jet_particles="index")
    has(DATA / "test_FCC_Winter2023.root", EFlowTrack_1="D0", **{"EFlowTrack#1": "index"})

    lists = {"P_one_x": [[1.0]], "P_two_x": [[1.0, 2.0]], "a@b*c_d": [[3]]}
    write("a.root", "rntuple", Events=lists | {"nP_one": [1], "nP_two": [2]})
    has("a.root", P_one="x", P_two="x", a="b_c_d")
    write("b.root", "ttree", Events={"x": [[1.0]], "y": [[2.0]]})
    assert products("b.root")["source"] == {"x", "y"}


def events_have_the_numbers_that_their_files_give_them() -> None:
    def check(file: object, tree: str, product: str, *names: str | None) -> None:
        found = copy([file], [product])
        for ours, name in zip(("run", "luminosityBlock", "event"), names, strict=True):
            expected = np.ravel(uproot.open({file: tree})[name].array()) if name else 1
            assert np.all(found[ours].to_numpy() == np.asarray(expected)), (file, ours)

    check(DATA / "nano_dy.root", "Events", "source:MET", "run", "luminosityBlock", "event")
    for file, tree, dot in zip(PHYSLITE, ("CollectionTree", "EventData"), ".:", strict=True):
        names = [f"EventInfoAuxDyn{dot}{it}" for it in ("runNumber", "lumiBlock", "eventNumber")]
        check(file, tree, "source:AnalysisJets", *names)
    check(EDM4HEP, "events", "source:Jet", "EventHeader.runNumber", None, "EventHeader.eventNumber")

    # Each file has its numbers in another place, or has none. A float `lumi` is a luminosity.
    write("a.root", "ttree", Events={"MET_pt": [1.0], "run": [7], "event": [70], "lumi": [0.5]})
    write("b.root", "rntuple", Events={"event": [80], "lumi": [3], "run": [8], "MET_pt": [1.0]})
    write("c.root", "ttree", Events={"MET_pt": [1.0]})
    found = copy(["a.root", "b.root", "c.root"], ["source:MET"]).to_pydict()
    numbers = [found[name] for name in ("run", "luminosityBlock", "event")]
    assert numbers == [[7, 8, 1], [1, 3, 1], [70, 80, 3]], numbers


def a_job_can_choose_the_branches_that_number_its_events() -> None:
    write("a.root", "ttree", Events={"run": [-1, -1], "event": [-5, 7], "Evt": [30, 40]})
    refused(["`run`", "-1"], ["a.root"], ["source:*"])
    found = copy(["a.root"], ["source:*"], more="source.ids = {}").to_pydict()
    assert found == {"luminosityBlock": [1, 1], "run": [-1, -1], "event": [-5, 7], "Evt": [30, 40]}
    assert "warning" not in attempt(["a.root"], ["source:*"], more="source.ids = {}").stderr
    only = "source.ids.event = 'Evt'\ninput.only = ['1:1:40']"
    assert copy(["a.root"], ["source:*"], more=only)["event"].to_pylist() == [7]
    refused(["a.root", "`ids` has `Run`"], ["a.root"], ["source:*"], more="source.ids.run = 'Run'")


def lists_of_one_prefix_and_other_lengths_can_be_separated() -> None:
    lists = {"jet_pt": [[1.0, 2.0]], "jet_eta": [[3.0, 4.0]], "jet_truth_pt": [[5.0]]}
    write("a.root", "rntuple", Events=lists)
    refused(["differ in length"], ["a.root"], ["source:*"])
    for separate in (["*"], ["jet_truth_*"]):
        found = copy(["a.root"], ["source:*"], separate=separate)
        assert found.select(list(lists)).to_pydict() == lists
    tables = json.loads(found.schema.metadata[b"beamfence.products"])
    assert set(tables["source:jet"]) == {"pt", "eta"}
    assert tables["source:jet_truth_pt"] == ["jet_truth_pt"]


def a_record_called_event_hides_no_other_column() -> None:
    write("a.root", "rntuple", Events={"event": ak.Array([{"x": 1.0}]), "x": [2.0]})
    has("a.root", event="x event_x")
    found = copy(["a.root"], ["source:*"]).to_pydict()
    assert (found["event.x"], found["x"]) == ([1.0], [2.0])
    write("b.root", "rntuple", Events={"event": ak.Array([[{"x": 1.0}]]), "x": [2.0]})
    has("b.root", event="x", event_="x")


def the_tree_is_the_usual_one_or_is_asked_for() -> None:
    nested = [DATA / "uproot-nesteddirs.root"]
    refused(["nesteddirs.root", "`one/two/tree`", "choose one with `tree`"], nested, ["source:*"])
    refused(["no tree `tree`", "`three/tree`"], nested, ["source:*"], tree="tree")
    assert copy(nested, ["source:*"], tree="/one/two/tree").num_rows == 100
    write("a.root", "ttree", metadata=events(1, 1), events=events(1, 5))
    write("b.root", "rntuple", anything=events(6, 2))
    assert copy(["a.root", "b.root"], ["source:MET"]).num_rows == 7


def what_is_not_supported_is_named_when_it_is_asked_for() -> None:
    cut = "paths.p = ['c']\nmodules.c = {{ type = 'Cut', src = '{}', sum.column = '{}', sum.min = 0 }}"
    jets = ["source:AnalysisJets"]
    for file in PHYSLITE:
        words = ["NumTrkPt500", "vector<", "not supported"]
        refused(words, [file], jets, more=cut.format(jets[0], "NumTrkPt500"))
        refused(words, [file], jets, columns=["AnalysisJets_pt", "AnalysisJets_NumTrkPt5*"])
    assert (
        "AnalysisJetsAuxDyn.m"
        in copy(PHYSLITE, jets, columns=["AnalysisJetsAuxDyn.m"]).schema.names
    )
    split = [DATA / "uproot-small-evnt-tree-fullsplit.root"]
    refused(["`Str`", "TString"], split, ["source:evt"], more=cut.format("source:evt", "Str"))
    nested = [DATA / "uproot-vectorVectorDouble.root"]
    refused(["`source:x` is left out", "vector<vector<double>"], nested, ["source:x"])
    refused(["`source:Runs` is left out", "no file has a tree `Runs`"], nested, ["source:Runs"])

    write("a.root", "rntuple", Events={"Jet_pt": [[1.0]]})
    write("b.root", "rntuple", Events={"Jet_pt": [[[1.0]]]})
    refused(["b.root", "`Jet_pt` is consumed", "vector<"], ["a.root", "b.root"], ["source:Jet"])
