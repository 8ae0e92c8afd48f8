//! Finding the trees in a file's directories.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;

use crate::cursor::Cursor;
use crate::error::{Place, Result, ensure, quoted};
use crate::key::Key;
use crate::{File, Tree, ntuple, ttree};

/// Bounds the memory that the paths of nested directories take.
const MAX_PATH: usize = 4096;
/// The bytes of a key whose texts are empty.
const SMALLEST_KEY: u64 = 29;

/// How a tree is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Also a TNtuple or a TNtupleD.
    TTree,
    /// Its successor.
    RNTuple,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// A tree that a file has.
#[derive(Clone, Debug)]
pub struct TreeKey {
    /// With `/` after each directory that it is in.
    pub path: String,
    /// How it is stored.
    pub format: Format,
    file: File,
    key: Key,
}

impl TreeKey {
    /// Reads the tree's description, and none of its data.
    pub fn open(&self) -> Result<Box<dyn Tree>> {
        let tree = match self.format {
            Format::TTree => ttree::open(&self.file, &self.key),
            Format::RNTuple => ntuple::open(&self.file, &self.key),
        };
        tree.place(|| format!("{} {} at byte {}", self.format, quoted(&self.path), self.key.seek))
    }
}

pub(crate) fn trees(file: &File, top: u64) -> Result<Vec<TreeKey>> {
    let mut trees = Vec::new();
    let (mut seen, mut listed) = (HashSet::new(), 0);
    let mut waiting = VecDeque::from([(String::new(), top)]);
    while let Some((prefix, seek)) = waiting.pop_front() {
        let place = || format!("directory {} at byte {seek}", quoted(&format!("/{prefix}")));
        let keys = keys(file, seek, &mut seen).place(place)?;
        listed += keys.len() as u64;
        ensure!(listed <= file.size() / SMALLEST_KEY, "{}: its keys overlap others", place());
        for key in latest(keys) {
            let path = format!("{prefix}{}", key.name);
            ensure!(path.len() <= MAX_PATH, "{}: a name in it has {} bytes", place(), path.len());
            let format = match key.class.as_str() {
                "TTree" | "TNtuple" | "TNtupleD" => Format::TTree,
                "ROOT::RNTuple" | "ROOT::Experimental::RNTuple" => Format::RNTuple,
                "TDirectory" | "TDirectoryFile" => {
                    waiting
                        .push_back((path + "/", key.seek.saturating_add(key.header_size.into())));
                    continue;
                }
                _ => continue,
            };
            trees.push(TreeKey { path, format, file: file.clone(), key });
        }
    }
    Ok(trees)
}

pub(crate) fn top_keys(file: &File) -> Result<Vec<Key>> {
    let keys = keys(file, file.directory, &mut HashSet::new());
    keys.map(latest).place(|| format!("directory `/` at byte {}", file.directory))
}

/// The keys of the directory that is described at `seek`. `seen` has the lists read so far.
fn keys(file: &File, seek: u64, seen: &mut HashSet<u64>) -> Result<Vec<Key>> {
    let description = file.read_up_to(seek, 42)?;
    let mut cursor = Cursor::new(&description);
    let is_wide = cursor.big::<u16>()? > 1000;
    let _dates = cursor.take(8)?;
    let list_size: u32 = cursor.big()?;
    let _name_size_self_and_parent =
        (cursor.take(4)?, cursor.seek(is_wide)?, cursor.seek(is_wide)?);
    let list = cursor.seek(is_wide)?;
    if list == 0 {
        // A subdirectory that nothing was put in may have no list.
        ensure!(
            !seen.is_empty(),
            "it has no list of keys: the program that wrote the file did not close it"
        );
        return Ok(Vec::new());
    }
    ensure!(seen.insert(list), "it has the same keys as another directory");
    let bytes = file.read(list, list_size.into());
    bytes.and_then(|bytes| parse_keys(&bytes)).place(|| format!("its keys at byte {list}"))
}

fn parse_keys(bytes: &[u8]) -> Result<Vec<Key>> {
    let mut cursor = Cursor::new(bytes);
    Key::parse(&mut cursor)?;
    (0..cursor.big::<u32>()?).map(|_| Key::parse(&mut cursor)).collect()
}

/// The highest cycle of each name, in the order in which the names first come.
fn latest(keys: Vec<Key>) -> Vec<Key> {
    let mut latest: Vec<Key> = Vec::new();
    let mut places = HashMap::new();
    for key in keys {
        let place = *places.entry(key.name.clone()).or_insert(latest.len());
        match latest.get_mut(place) {
            None => latest.push(key),
            Some(other) if other.cycle < key.cycle => *other = key,
            Some(_) => {}
        }
    }
    latest
}
