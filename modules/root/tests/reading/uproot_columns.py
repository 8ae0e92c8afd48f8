"""Writes uproot's reading of every numeric column in the files that are named to standard output.

Each record is a line of JSON. A column's is followed by its lists' lengths, as 32-bit numbers, and
then by its values, all little-endian.
"""

# uproot raises errors of any type for what it cannot read.
# ruff: noqa: BLE001

import collections
import gc
import json
import re
import sys
import warnings
from collections.abc import Iterator

import awkward as ak
import numpy as np
import uproot

Columns = Iterator[tuple[str, ak.Array]]

# The types of RNTuple's fields that uproot gives another width or sign than the file does.
MISTYPED = {
    "char": "i1",
    "ROOT::RNTupleCardinality<std::uint32_t": "u4",
    "ROOT::RNTupleCardinality<std::uint64_t": "u8",
}


def emit(record: dict, data: bytes = b"") -> None:
    sys.stdout.buffer.write(json.dumps(record).encode() + b"\n" + data)


def shape(item: ak.types.Type) -> tuple[bool, list[int]] | None:
    """Whether it is a list, and the sizes of its fixed arrays. None unless it holds numbers."""
    if item.parameter("__array__") in ("string", "bytestring"):
        return None
    is_list = isinstance(item, ak.types.ListType)
    item = item.content if is_list else item
    dimensions = []
    while isinstance(item, ak.types.RegularType):
        dimensions.append(item.size)
        item = item.content
    is_numeric = isinstance(item, ak.types.NumpyType) and 0 not in dimensions
    return (is_list, dimensions) if is_numeric else None


def members(name: str, array: ak.Array) -> Columns:
    if not array.fields or "union" in str(array.type):
        yield name, array
        return
    for field in array.fields:
        yield from members(f"{name}.{'_' * array.is_tuple}{field}", array[field])


def holds_numbers(branch: uproot.TBranch) -> bool:
    """Objects that are not split are slow to read, and are not columns."""
    how = branch.interpretation
    how = how.content if isinstance(how, uproot.AsJagged) else how
    if isinstance(how, uproot.AsObjects):
        items = getattr(how.model, "values", getattr(how.model, "keys", None))
        return isinstance(items, np.dtype) and not isinstance(how.model, uproot.containers.AsMap)
    is_object = isinstance(how, uproot.AsStridedObjects)
    return isinstance(how, uproot.interpretation.numerical.Numerical) and not is_object


def branch_columns(tree: uproot.TTree) -> Columns:
    def walk(parent: uproot.TBranch, prefix: str) -> Iterator[tuple[str, str, uproot.TBranch]]:
        firsts = {}
        for branch in parent.branches:
            firsts.setdefault(re.sub(r"(\[\w*\])+$", "", branch.name), branch)
        for name, branch in firsts.items():
            yield from walk(branch, f"{prefix}{name}/")
            if not branch.branches:
                yield prefix, name, branch

    branches = list(walk(tree, ""))
    uses = collections.Counter(name for _, name, _ in branches)
    for prefix, name, branch in branches:
        name = name if uses[name] == 1 else prefix + name
        try:
            if holds_numbers(branch):
                array = branch.array(array_cache=None)
                is_counter = branch.member("fStreamerType", none_if_missing=True) == 6
                if is_counter and branch.streamer.typename in ("int", "Int_t"):
                    array = ak.values_astype(array, "i4")
                yield from members(name, array)
        except Exception as error:
            emit({"Failed": f"{name}: {error!r:.100}"})


def item_type(field: uproot.models.RNTuple.RField) -> str:
    return re.sub(r"^(std::vector<|std::array<|ROOT::VecOps::RVec<)+|[,>].*", "", field.typename)


def field_columns(ntuple: uproot.behaviors.RNTuple.RNTuple) -> Columns:
    # uproot looks this up slowly, once for each pair of fields.
    for record in ntuple.field_records:
        vars(record)["parent_field_id"] = record.parent_field_id
    try:
        whole = ntuple.arrays()
    except Exception:
        whole = None
    types = {field.path: item_type(field) for field in ntuple.values()}
    for field in ntuple.fields:
        try:
            is_read = whole is not None and field.name in whole.fields
            array = whole[field.name] if is_read else field.array()
            for name, column in members(field.name, array):
                kind = MISTYPED.get(types.get(name))
                yield name, ak.values_astype(column, kind) if kind else column
        except Exception as error:
            emit({"Failed": f"{field.name}: {error!r:.100}"})


def emit_column(name: str, array: ak.Array) -> None:
    if not (found := shape(array.type.content)):
        return
    is_list, dimensions = found
    lengths = np.zeros(0)
    if is_list:
        lists = array.layout.to_ListOffsetArray64(True)
        lengths = np.diff(lists.offsets.data)
        array = lists.content[: lists.offsets[-1]]
    values = ak.to_numpy(array)
    kind = "bool" if values.dtype == bool else f"{values.dtype.kind}{8 * values.itemsize}"
    if kind == "f16":
        kind, values = "f32", values.astype("f4")
    if kind == "bool":
        values = values.view("u1") != 0
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    column = {"name": name, "kind": kind, "is_list": is_list, "dimensions": dimensions}
    sizes = {"lengths": len(lengths), "bytes": len(data)}
    emit({"Column": column | sizes}, lengths.astype("<u4").tobytes() + data)


def emit_file(path: str) -> None:
    file = uproot.open(path, handler=uproot.MemmapSource)
    for name, class_name in file.classnames(cycle=False).items():
        if class_name in ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"):
            tree = file[name]
            emit({"Tree": {"path": name, "entries": int(tree.num_entries)}})
            columns = field_columns if class_name == "ROOT::RNTuple" else branch_columns
            for column in columns(tree):
                emit_column(*column)


gc.disable()
warnings.simplefilter("ignore")
for path in sys.argv[1:]:
    gc.collect()
    emit({"File": path})
    try:
        emit_file(path)
    except Exception as error:
        emit({"Failed": f"{error!r:.100}"})
