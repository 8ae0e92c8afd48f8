//! Joining `Root` outputs: whole files, or parts, whose events have `position` as their first field.

use std::fs::File;
use std::path::{Path, PathBuf};

use beamfence::{Chunks, Context, Error, Origin, Part, PartFormat, Result, ensure};
use beamfence_root::write::{self, Entries, FileWriter, Layout, NtupleWriter, Written};

use super::entries::Clusters;
use super::texts::Texts;
use super::{EVENTS, Layouts, PERIODS, RootOutput, finish};
use crate::io::column_output::{Batches, Joined, Stored, check_columns, key, starts_with};
use crate::io::parts::{Cursor, interleave};

impl PartFormat for RootOutput {
    fn part(path: &Path) -> Result<Option<Part>> {
        texts_if_ours(path)?.map_or(Ok(None), |texts| texts.json(key::PART))
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        join(parts, out, true)
    }

    fn origin(path: &Path) -> Result<Option<Origin>> {
        Ok(texts_if_ours(path)?.map(|texts| texts.origin()))
    }

    fn add(files: &[PathBuf], out: File) -> Result {
        join(files, out, false)
    }
}

fn texts_if_ours(path: &Path) -> Result<Option<Texts>> {
    if !starts_with(path, b"root")? {
        return Ok(None);
    }
    let file = beamfence_root::File::open(path)?;
    write::is_ours(&file).then(|| Texts::read(&file)).transpose()
}

/// What is checked of a file before any is copied.
struct Header {
    layouts: Layouts,
    texts: Texts,
    events: Option<Written>,
}

impl Header {
    fn read(path: &Path) -> Result<Self> {
        let file = beamfence_root::File::open(path)?;
        let layout = |written: &Option<Written>| written.as_ref().map(|it| it.layout().clone());
        let [runs, blocks] = PERIODS.map(|(_, name)| Written::open(&file, name));
        let events = Written::open(&file, EVENTS)?;
        let periods = [runs?, blocks?].each_ref().map(layout);
        Ok(Self {
            layouts: Layouts { events: layout(&events), periods },
            texts: Texts::read(&file)?,
            events,
        })
    }
}

fn events(path: &Path) -> Result<Written> {
    let events = Written::open(&beamfence_root::File::open(path)?, EVENTS)?;
    events.ok_or_else(|| Error::new("it has no events"))
}

fn check_layouts(first: &Layouts, own: &Layouts) -> Result {
    let periods = PERIODS.iter().zip(first.periods.iter().zip(&own.periods));
    let periods = periods.map(|((_, name), pair)| (*name, pair));
    for (name, pair) in [(EVENTS, (&first.events, &own.events))].into_iter().chain(periods) {
        let [first, own] = [pair.0, pair.1].map(|it| it.as_ref().map_or(&[][..], Layout::fields));
        check_columns(first, own, |field| &field.name).context(|| format!("`{name}`"))?;
    }
    Ok(())
}

fn join(paths: &[PathBuf], out: File, are_parts: bool) -> Result {
    let first = Header::read(&paths[0]).context(|| paths[0].display())?;
    let (layouts, mut joined) = (first.layouts.clone(), Joined::new(&first.texts, are_parts)?);
    let headers = [Ok(first)].into_iter().chain(paths[1..].iter().map(|path| Header::read(path)));
    let (mut last_position, mut is_interleaved) = (None, false);
    // Each is closed after its check, since there may be more files than a process can keep open.
    for (path, header) in paths.iter().zip(headers) {
        let check = |header: Header| {
            check_layouts(&layouts, &header.layouts)?;
            joined.add(&header.texts)?;
            if let Some(events) = header.events.filter(|_| are_parts && !is_interleaved) {
                is_interleaved = !follows(&events, &mut last_position)?;
            }
            Ok(())
        };
        header.and_then(check).context(|| path.display())?;
    }
    let mut file = FileWriter::new(out)?;
    if let Some(layout) = &layouts.events {
        let layout = Layout::new(layout.fields()[usize::from(are_parts)..].to_vec())?;
        let mut events = file.ntuple(EVENTS, &layout)?;
        if is_interleaved {
            events = interleaved(paths, layout, events)?;
        } else {
            for path in paths {
                copy_events(path, &layout, &mut events).context(|| path.display())?;
            }
        }
        file = events.finish()?;
    }
    let (metadata, ledgers) = joined.finish();
    finish(file, &layouts, &ledgers, metadata)
}

/// Appends a file's events without decoding them. `layout` has the file's last fields.
pub(super) fn copy_events(path: &Path, layout: &Layout, to: &mut NtupleWriter) -> Result {
    let from = events(path)?;
    let (all, wanted) = (from.layout().fields(), layout.fields());
    ensure!(all.ends_with(wanted), "it has other columns");
    for cluster in 0..from.clusters() {
        to.append(from.pages(cluster, all.len() - wanted.len()..all.len())?)?;
    }
    Ok(())
}

/// Whether a part's events all come after `last`, as with ranges. Moves that on to the part's last.
fn follows(events: &Written, last: &mut Option<u64>) -> Result<bool> {
    let mut positions = events.entries(0..1);
    while let Some(position) = next_position(&mut positions)? {
        if last.replace(position) >= Some(position) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn next_position(positions: &mut Entries) -> Result<Option<u64>> {
    let Some(entry) = positions.next_entry()? else { return Ok(None) };
    let position = entry.cell(0).try_into().context(|| "the part lacks positions")?;
    Ok(Some(u64::from_le_bytes(position)))
}

fn interleaved(parts: &[PathBuf], layout: Layout, to: NtupleWriter) -> Result<NtupleWriter> {
    let open = |path: &PathBuf| Rows::open(path).context(|| path.display());
    let mut cursors: Vec<Rows> = parts.iter().map(open).collect::<Result<_>>()?;
    let mut batches = Batches::new(Clusters(layout), Chunks::on_this_thread(to));
    interleave(parts, &mut cursors, |part| {
        let entry = part.others.next_entry().context(|| part.path.display())?;
        batches.add_row(entry.expect("all fields have as many entries"))
    })?;
    batches.finish()
}

/// A part, read an entry at a time.
struct Rows {
    path: PathBuf,
    positions: Entries,
    others: Entries,
}

impl Rows {
    fn open(path: &Path) -> Result<Self> {
        let events = events(path)?;
        let others = events.entries(1..events.layout().fields().len());
        Ok(Self { path: path.to_owned(), positions: events.entries(0..1), others })
    }
}

impl Cursor for Rows {
    fn advance(&mut self) -> Result<Option<u64>> {
        next_position(&mut self.positions)
    }
}
