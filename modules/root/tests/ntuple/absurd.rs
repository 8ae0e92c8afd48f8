//! Envelopes that are made by hand, with right checksums: what ROOT never writes, or only in huge files.

use beamfence_root::{Result, Tree};

use crate::reading::{Rows, all_rows};
use crate::seal::{FOOTER, HEADER, anchors, positions, seal};
use crate::{PLAIN, open};

const COLLECTION: u16 = 1;
const RECORD: u16 = 2;
const FLOAT_COLUMN: [u16; 2] = [0x0c, 32];
const INDEX_COLUMN: [u16; 2] = [0x0f, 64];
/// Stands for the header's checksum until the file is sealed.
const CHECKSUM: [u8; 8] = *b"checksum";

macro_rules! bytes {
    ($($number:expr),*) => { [$(&$number.to_le_bytes()[..]),*].concat() };
}

fn record(payload: Vec<u8>) -> Vec<u8> {
    [bytes![payload.len() + 8], payload].concat()
}

fn list_with(items: &[Vec<u8>], tail: &[u8]) -> Vec<u8> {
    let payload = [&items.concat(), tail].concat();
    [bytes![-(payload.len() as i64 + 12), items.len() as u32], payload].concat()
}

fn list(items: &[Vec<u8>]) -> Vec<u8> {
    list_with(items, &[])
}

fn field(parent: u32, role: u16, name: &str, type_name: &str, length: Option<u64>) -> Vec<u8> {
    let text = |text: &str| [&bytes![text.len() as u32], text.as_bytes()].concat();
    let numbers = bytes![0u64, parent, role, u16::from(length.is_some())];
    record([numbers, text(name), text(type_name), bytes![0u64, length.unwrap_or(0)]].concat())
}

fn column([code, bits]: [u16; 2], field: u32, first: i64) -> Vec<u8> {
    record(bytes![code, bits, field, u16::from(first != 0), 0u16, first])
}

/// One cluster, with a page for each column.
#[derive(Clone)]
struct Made {
    features: Vec<u8>,
    fields: Vec<Vec<u8>>,
    columns: Vec<Vec<u8>>,
    entries: u64,
    /// Each one's number of elements, and its bytes.
    pages: Vec<(i32, Vec<u8>)>,
    locator: fn(start: usize, size: usize) -> Vec<u8>,
}

impl Made {
    /// The lists `[1, 2]` and `[3]`.
    fn new() -> Self {
        Self {
            features: bytes![0u64],
            fields: vec![field(0, COLLECTION, "x", "", None), field(0, 0, "_0", "float", None)],
            columns: vec![column(INDEX_COLUMN, 0, 0), column(FLOAT_COLUMN, 1, 0)],
            entries: 2,
            pages: vec![(2, bytes![2u64, 3u64]), (3, bytes![1f32, 2f32, 3f32])],
            locator: |start, size| bytes![size as u32, start],
        }
    }

    fn with_ends(ends: [u64; 2]) -> Self {
        let mut made = Self::new();
        made.pages[0].1 = bytes![ends[0], ends[1]];
        made
    }

    /// Takes the place of the plain file's first RNTuple.
    fn open(&self) -> Result<Box<dyn Tree>> {
        let mut file = PLAIN.to_vec();
        let mut pages = Vec::new();
        for (elements, bytes) in &self.pages {
            let page = [bytes![elements], (self.locator)(file.len(), bytes.len())].concat();
            pages.push(list_with(&[page], &[0; 12]));
            file.extend(bytes);
        }
        let mut append = |sort: usize, parts: &[Vec<u8>]| {
            let (start, length) = (file.len(), parts.concat().len() + 16);
            let checksum = if sort == 1 { CHECKSUM } else { [0; 8] };
            file.extend([bytes![length << 16 | sort], parts.concat(), checksum.into()].concat());
            (start, length)
        };
        let schema = [list(&self.fields), list(&self.columns), list(&[]), list(&[])].concat();
        let header = append(1, &[self.features.clone(), vec![0; 12], schema]);
        let summary = record(bytes![0u64, self.entries]);
        let (start, length) =
            append(3, &[CHECKSUM.into(), list(&[summary]), list(&[list(&pages)])]);
        let group = [bytes![0u64, self.entries, 1u32, length], (self.locator)(start, length)];
        let groups = list(&[record(group.concat())]);
        let footer = append(2, &[bytes![0u64], CHECKSUM.into(), record(Vec::new()), groups]);
        let anchor = anchors(PLAIN)[0];
        for (link, (start, length)) in [(HEADER, header), (FOOTER, footer)] {
            let numbers = [start, length, length].map(usize::to_be_bytes).concat();
            file[anchor + link..][..24].copy_from_slice(&numbers);
        }
        seal(&mut file);
        assert!(positions(&file, CHECKSUM).is_empty());
        open(&file, "shapes")
    }

    fn read(&self) -> Result<Vec<Rows>> {
        all_rows(&*self.open()?)
    }

    #[track_caller]
    fn is_refused(&self, message: &str) {
        let error = self.read().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }

    #[track_caller]
    fn is_left_out(&self, reason: &str) {
        let tree = self.open().unwrap();
        assert!(tree.schema().columns.is_empty());
        assert_eq!(tree.schema().left_out[0].reason, reason);
    }
}

#[test]
fn large_locators_are_followed_and_others_refused() {
    let large = |start: usize, size: usize| bytes![-0x0100_0014i32, size, start];
    for made in [Made::new(), Made { locator: large, ..Made::new() }] {
        assert_eq!(made.read().unwrap(), [[vec![1.0, 2.0], vec![3.0]]]);
    }
    let other = |start: usize, size: usize| bytes![-0x0200_0014i32, size, start];
    Made { locator: other, ..Made::new() }.is_refused("cluster group 0: a locator has type 2");
    let huge = |start: usize, _| bytes![-0x0100_0014i32, u64::MAX, start];
    Made { locator: huge, ..Made::new() }.is_refused("past the file's end");
}

#[test]
fn unknown_features_are_refused_and_unknown_columns_left_out() {
    Made { features: bytes![4u64], ..Made::new() }.is_refused("feature flag 2 of a later");
    Made { features: bytes![i64::MIN, 2u64], ..Made::new() }.is_refused("feature flag 64 of");
    for unknown in [[0x77, 32], [0x0c, 33], [0x07, 32]] {
        let columns = vec![column(INDEX_COLUMN, 0, 0), column(unknown, 1, 0)];
        let reason = "an untyped field is stored in a way that is not supported";
        Made { columns, ..Made::new() }.is_left_out(reason);
    }
}

#[test]
fn lists_must_fit_their_values() {
    Made::with_ends([3, 2]).is_refused("one of its lists ends before it starts");
    Made::with_ends([2, 4])
        .is_refused("its lists take 4 of their cluster's numbers, but its pages hold 3");
    Made::with_ends([1, 2]).is_refused("its lists take 2");
    Made::with_ends([2, 3 + (1 << 32)]).is_refused("more than 2^32 items");
}

#[test]
fn absurd_counts_are_refused() {
    Made { entries: 3, ..Made::new() }.is_refused("its pages hold 2 elements, and not 3");
    Made { entries: 1 << 40, ..Made::new() }.is_refused("which its pages do not hold");
    Made { entries: u64::MAX, ..Made::new() }.is_refused("it claims 18446744073709551615 entries");
    for (count, message) in [(i32::MAX, "over the limit"), (1 << 27, "the page at byte")] {
        let mut made = Made::with_ends([2, count as u64]);
        made.pages[1].0 = count;
        made.is_refused(message);
    }
    let array = |length| Made {
        fields: vec![field(0, 0, "x", "A", Some(length)), field(0, 0, "_0", "float", None)],
        columns: vec![column(FLOAT_COLUMN, 1, i64::MAX)],
        pages: Vec::new(),
        entries: 1 << 20,
        ..Made::new()
    };
    array(1 << 20).is_refused("values from before the field was added");
    array(0).is_left_out("`A` has no elements, or too many");
    array(u64::MAX).is_left_out("`A` has no elements, or too many");
}

#[test]
fn fields_cannot_form_a_circle_or_an_endless_chain() {
    let of = |fields| Made { fields, columns: Vec::new(), ..Made::new() };
    let circle = vec![field(1, RECORD, "a", "A", None), field(0, RECORD, "b", "B", None)];
    of(circle).is_refused("field 0: its parent, field 1, does not come before it");
    let chain = (0..50_000u32).map(|id| field(id.saturating_sub(1), RECORD, "a", "A", None));
    of(chain.collect()).is_left_out("`A` is nested too deeply");
    let mut wide = vec![field(0, RECORD, &"a".repeat(1 << 20), "A", None)];
    wide.extend((0..10_000).map(|_| field(0, 0, "b", "B", None)));
    of(wide).is_refused("its fields' names are too long");
}

#[test]
fn a_base_class_is_named_only_where_members_clash() {
    let float = |parent, name| field(parent, 0, name, "float", None);
    let records = [field(0, RECORD, "Jet:", "Jet", None), field(0, RECORD, ":_0", "Base", None)];
    let fields = [&records[..], &[float(0, "x"), float(1, "x"), float(1, "y"), float(5, "Aux:pt")]];
    let columns = (2..6).map(|field| column(FLOAT_COLUMN, field, 0)).collect();
    let tree = Made { fields: fields.concat(), columns, ..Made::new() }.open().unwrap();
    let paths: Vec<_> = tree.schema().columns.iter().map(|it| it.path.join("/")).collect();
    assert_eq!(paths, ["Jet/Base/x", "Jet/y", "Jet/x", "Aux/pt"]);
}
