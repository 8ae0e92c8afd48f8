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

fn layouts_and_texts(path: &Path) -> Result<(Layouts, Texts)> {
    let file = beamfence_root::File::open(path)?;
    let layout = |name| Ok::<_, Error>(Written::open(&file, name)?.map(|it| it.layout().clone()));
    let [runs, blocks] = PERIODS.map(|(_, name)| layout(name));
    Ok((Layouts { events: layout(EVENTS)?, periods: [runs?, blocks?] }, Texts::read(&file)?))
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
    let (layouts, first) = layouts_and_texts(&paths[0]).context(|| paths[0].display())?;
    let mut joined = Joined::new(&first, are_parts)?;
    for path in paths {
        let look = |(own, texts)| check_layouts(&layouts, &own).and_then(|()| joined.add(&texts));
        layouts_and_texts(path).and_then(look).context(|| path.display())?;
    }
    let mut file = FileWriter::new(out)?;
    if let Some(layout) = &layouts.events {
        let layout = Layout::new(layout.fields()[usize::from(are_parts)..].to_vec())?;
        let mut events = file.ntuple(EVENTS, &layout)?;
        if are_parts && !follow_each_other(paths)? {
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

/// Whether each part's events come after those of the one before, as with ranges.
fn follow_each_other(parts: &[PathBuf]) -> Result<bool> {
    let mut last = None;
    for path in parts {
        let mut rises = || {
            let mut part = Rows::open(path)?;
            while let Some(position) = part.advance()? {
                if last.replace(position) >= Some(position) {
                    return Ok(false);
                }
            }
            Ok::<_, Error>(true)
        };
        if !rises().context(|| path.display())? {
            return Ok(false);
        }
    }
    Ok(true)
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
        let Some(entry) = self.positions.next_entry()? else { return Ok(None) };
        let position = entry.cell(0).try_into().context(|| "the part lacks positions")?;
        Ok(Some(u64::from_le_bytes(position)))
    }
}
