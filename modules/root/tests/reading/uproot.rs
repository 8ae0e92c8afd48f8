//! Every numeric column of every tree equals uproot's reading, bit for bit.
//!
//! `BEAMFENCE_ROOT_FILES` names another folder, or one file. With `--nocapture` the test also lists
//! what only one of the two reads.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use beamfence_root::{File, Tree};
use serde::Deserialize;

use crate::support::{Whole, read_whole, shared, skip};

/// What uproot_columns.py writes.
#[derive(Deserialize)]
enum Record {
    File(PathBuf),
    Tree { path: String, entries: u64 },
    Column(Expected),
    Failed(String),
}

#[derive(Deserialize)]
struct Expected {
    name: String,
    kind: String,
    is_list: bool,
    dimensions: Vec<usize>,
    lengths: usize,
    bytes: usize,
}

impl Expected {
    fn read_data(&self, stream: &mut impl Read) -> Whole {
        let (mut lengths, mut bytes) = (vec![0; 4 * self.lengths], vec![0; self.bytes]);
        stream.read_exact(&mut lengths).and_then(|()| stream.read_exact(&mut bytes)).unwrap();
        let lengths = lengths.as_chunks().0.iter().map(|&four| u32::from_le_bytes(four)).collect();
        Whole { lengths, bytes }
    }
}

#[derive(Default)]
struct Comparison {
    file: PathBuf,
    place: String,
    tree: Option<Box<dyn Tree>>,
    /// The tree's columns that uproot has read.
    compared: HashSet<usize>,
    trees: usize,
    equal: usize,
    only_ours: usize,
    faults: Vec<String>,
}

impl Comparison {
    fn fault(&mut self, fault: impl std::fmt::Display) {
        self.faults.push(format!("{}: {fault}", self.place));
    }

    fn begin_tree(&mut self, path: &str, entries: u64) -> Result<(), Box<dyn std::error::Error>> {
        self.place = format!("{} {path}", self.file.display());
        self.trees += 1;
        let keys = File::open(&self.file)?.trees()?;
        let tree = keys.iter().find(|key| key.path == path).ok_or("it is not listed")?.open()?;
        if tree.entries() != entries {
            return Err(format!("{} entries and not {entries}", tree.entries()).into());
        }
        self.tree = Some(tree);
        Ok(())
    }

    fn compare(&mut self, expected: &Expected, data: &Whole) -> Result<(), String> {
        let Some(tree) = &self.tree else { return Ok(()) };
        let (schema, name) = (tree.schema(), &expected.name);
        let by_name = schema.columns.iter().position(|column| column.name == *name);
        let by_path = || schema.columns.iter().position(|column| column.path.join(".") == *name);
        let Some(index) = by_name.or_else(by_path) else {
            let left_out = schema.left_out.iter().find(|other| name.starts_with(&other.name));
            return Err(format!("it is missing: {left_out:?}"));
        };
        self.compared.insert(index);
        let column = &schema.columns[index];
        let ours = (&column.kind.to_string(), column.shape.is_list, &column.shape.dimensions);
        let theirs = (&expected.kind, expected.is_list, &expected.dimensions);
        if ours != theirs {
            return Err(format!("it is {ours:?} and not {theirs:?}"));
        }
        let whole = read_whole(&**tree, index).map_err(|error| error.to_string())?;
        if whole.lengths != data.lengths {
            return Err("the lengths differ".into());
        }
        if whole.bytes != data.bytes {
            let size = column.kind.size();
            let mut pairs = whole.bytes.chunks(size).zip(data.bytes.chunks(size)).enumerate();
            return Err(format!("the values differ: {:x?}", pairs.find(|(_, (a, b))| a != b)));
        }
        self.equal += 1;
        Ok(())
    }

    /// What uproot does not read must still decode.
    fn end_tree(&mut self) {
        let Some(tree) = self.tree.take() else { return };
        for (index, column) in tree.schema().columns.iter().enumerate() {
            if !self.compared.remove(&index) {
                println!("only we read {}: {}", self.place, column.name);
                self.only_ours += 1;
                if let Err(error) = read_whole(&*tree, index) {
                    self.fault(error);
                }
            }
        }
    }

    fn take(&mut self, record: Record, stream: &mut impl Read) {
        match record {
            Record::File(file) => {
                self.end_tree();
                self.file = file;
            }
            Record::Tree { path, entries } => {
                self.end_tree();
                self.begin_tree(&path, entries).unwrap_or_else(|error| self.fault(error));
            }
            Record::Column(expected) => {
                if let Err(fault) = self.compare(&expected, &expected.read_data(stream)) {
                    self.fault(format_args!("{}: {fault}", expected.name));
                }
            }
            Record::Failed(why) => println!("uproot fails on {}: {why}", self.file.display()),
        }
    }
}

fn root_files(path: &Path) -> Vec<PathBuf> {
    let Ok(folder) = path.read_dir() else { return vec![path.into()] };
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "root"));
    files.sort();
    files
}

fn python() -> Command {
    Command::new(std::env::var_os("BEAMFENCE_PYTHON").unwrap_or("python3".into()))
}

fn compare<'f>(files: impl Iterator<Item = &'f PathBuf>) -> Comparison {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reading/uproot_columns.py");
    let mut uproot = python().arg(script).args(files).stdout(Stdio::piped()).spawn().unwrap();
    let mut stream = BufReader::new(uproot.stdout.take().unwrap());
    let mut comparison = Comparison::default();
    while let Some(line) = stream.by_ref().lines().next() {
        comparison.take(serde_json::from_str(&line.unwrap()).unwrap(), &mut stream);
    }
    comparison.end_tree();
    assert!(uproot.wait().unwrap().success());
    comparison
}

#[test]
fn every_numeric_column_equals_uproots() {
    let chosen = std::env::var_os("BEAMFENCE_ROOT_FILES").map(PathBuf::from);
    let Some(folder) = chosen.or_else(shared) else { return };
    if !python().args(["-c", "import uproot"]).output().is_ok_and(|found| found.status.success()) {
        return skip("Python with uproot");
    }
    let files = root_files(&folder);
    // uproot takes nearly all of the time.
    let (even, odd) = std::thread::scope(|scope| {
        let odd = scope.spawn(|| compare(files.iter().skip(1).step_by(2)));
        (compare(files.iter().step_by(2)), odd.join().unwrap())
    });
    let (equal, only_ours) = (even.equal + odd.equal, even.only_ours + odd.only_ours);
    let (files, trees) = (files.len(), even.trees + odd.trees);
    println!(
        "{files} files, {trees} trees: {equal} columns are equal, and uproot lacks {only_ours}"
    );
    let faults = [even.faults, odd.faults].concat();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    assert!(equal > only_ours, "uproot read too little");
}
