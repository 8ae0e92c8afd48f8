//! The variables and constants of a library, from its ELF tables.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Section {
    name: u32,
    kind: u32,
    flags: u64,
    address: u64,
    offset: u64,
    bytes: u64,
    link: u32,
    info: u32,
    align: u64,
    entry_bytes: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: u64,
    bytes: u64,
}

const SYMBOL_TABLE: u32 = 2;
const WRITABLE: u64 = 1;
const LOADED: u64 = 2;
const THREAD_LOCAL: u64 = 0x400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// Its offset is in each thread's block of such data, and not in the library.
    ThreadLocal,
    Variable,
    Constant,
}

#[derive(Debug)]
pub(super) struct Symbol {
    pub name: String,
    pub storage: Storage,
    pub offset: u64,
    pub bytes: u64,
}

fn read<T: Pod>(file: &[u8], at: u64) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(file.get(at as usize..)?.get(..size_of::<T>())?))
}

/// The library's symbols, and then its constant sections, since not every constant has a symbol.
pub(super) fn list(file: &[u8]) -> Option<Vec<Symbol>> {
    let (table, count, names) =
        (read::<u64>(file, 0x28)?, read::<u16>(file, 0x3c)?, read::<u16>(file, 0x3e)?);
    let section = |index: u64| read::<Section>(file, table + index * size_of::<Section>() as u64);
    let sections: Vec<Section> = (0..count.into()).map(section).collect::<Option<_>>()?;
    let name_in = |strings: usize, at: u32| {
        let text = file.get(sections.get(strings)?.offset as usize + at as usize..)?;
        Some(std::ffi::CStr::from_bytes_until_nul(text).ok()?.to_string_lossy().into_owned())
    };
    let storage_of = |section: &Section| {
        let is_variable =
            section.flags & WRITABLE != 0 && name_in(names.into(), section.name)? != ".data.rel.ro";
        let storage = if is_variable { Storage::Variable } else { Storage::Constant };
        let storage =
            if section.flags & THREAD_LOCAL != 0 { Storage::ThreadLocal } else { storage };
        (section.flags & LOADED != 0).then_some(storage)
    };
    let entries = sections.iter().find(|section| section.kind == SYMBOL_TABLE)?;
    let mut symbols = Vec::new();
    for at in (entries.offset..entries.offset + entries.bytes).step_by(size_of::<Entry>()) {
        let entry: Entry = read(file, at)?;
        if let Some(storage) = sections.get(usize::from(entry.section)).and_then(storage_of) {
            let name = name_in(entries.link as usize, entry.name)?;
            symbols.push(Symbol { name, storage, offset: entry.value, bytes: entry.bytes });
        }
    }
    for section in sections.iter().filter(|it| storage_of(it) == Some(Storage::Constant)) {
        let (offset, bytes) = (section.address, section.bytes);
        symbols.push(Symbol { name: String::new(), storage: Storage::Constant, offset, bytes });
    }
    Some(symbols)
}
