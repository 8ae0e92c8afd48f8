//! `run --resume`, and the record that any job leaves when it is cut short.
//!
//! The record has a checksum of each of the job's files, and is renamed after them. So it is what
//! decides: until it has been replaced, the files that an attempt has replaced keep hidden names, from
//! which the next attempt restores them. An attempt that does not build on the record first replaces it
//! with one that says only that the job has begun.

mod hold;
mod job_facts;
mod record;
mod stamp;
mod verdict;

use std::path::Path;

use self::hold::{Found, Hold, busy, is_busy};
use self::job_facts::{Facts, Written};
pub(super) use self::record::Unfinished;
use self::record::{KeptFile, Progress, Record, Rest};
use self::stamp::{InputStamp, OUTPUT_BUDGET, Stamp, file_name, stamp_inputs};
use self::verdict::Verdict;
use super::summaries;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::module::Leftovers;
use crate::run::{Blueprint, Ending, Frame, JobFiles};
use crate::{OutputFile, Registry, Summary};

/// One run of a job, with or without `--resume`.
pub(super) struct Attempt {
    facts: Facts,
    overwrite: bool,
    hold: Option<Hold>,
    /// Whether it has made the record itself.
    has_claimed: bool,
    /// As they were before the first event. Only under `--resume`.
    inputs: Option<Vec<InputStamp>>,
    /// That of the attempts that it carries on.
    earlier: Option<Summary>,
    has_written_record: bool,
}

pub(super) enum Remaining {
    Events,
    /// With the job's summary, if its record has that.
    Nothing(Option<Box<Summary>>),
}

impl Attempt {
    pub fn new(job: &Blueprint, summary: Option<&OutputFile>) -> Self {
        Self {
            facts: Facts::of(job, summary),
            overwrite: job.process.force,
            hold: None,
            has_claimed: false,
            inputs: None,
            earlier: None,
            has_written_record: false,
        }
    }

    /// Finds what earlier attempts have left, and makes `job` go on from there.
    pub fn resume(&mut self, job: &mut Blueprint, registry: &Registry) -> Result<Remaining> {
        let Some(path) = self.facts.record_path() else {
            tracing::warn!("--resume has no effect, since the job writes no ordinary file");
            return Ok(Remaining::Events);
        };
        let verdict = self.judge(&path, job, registry).map_err(|error| refusal(&error))?;
        if self.hold.is_some() {
            let others = [Some(OutputFile::new(path, false)), self.facts.summary.clone()];
            let files = JobFiles::new(&job.plan, &job.process)
                .all()
                .to_vec()
                .into_iter()
                .chain(others.into_iter().flatten());
            files.filter(OutputFile::is_renamed).for_each(|file| Leftovers::of(&file).clear());
        }
        match verdict {
            Verdict::Finished(summary) => {
                if summary.is_none() {
                    verdict::warn_of_newer_input(&job.plan, &self.facts);
                }
                return Ok(Remaining::Nothing(summary));
            }
            Verdict::CarryOn(progress, rest) => self.carry_on(job, *progress, rest)?,
            Verdict::Start(Some(why)) => {
                tracing::warn!("starting again from the first event, since {why}");
            }
            Verdict::Start(None) => {
                if let Some(why) = &self.facts.obstacle {
                    tracing::warn!("if this job is interrupted it will start again, since {why}");
                }
            }
        }
        Ok(Remaining::Events)
    }

    /// Holds the record afterwards, unless the job has finished without one.
    fn judge(&mut self, path: &Path, job: &Blueprint, registry: &Registry) -> Result<Verdict> {
        // Without hard links, a record has no name for a moment while it is replaced.
        if !path.exists() {
            Leftovers::of(&OutputFile::new(path.to_owned(), false)).restore(|_| true)?;
        }
        match Hold::find(path)? {
            Found::Busy => Err(busy()),
            Found::Held(hold, text) => {
                // For the same reason, a claim starts as an empty file.
                let record =
                    if text.is_empty() { self.facts.begun() } else { Record::parse(&text)? };
                self.hold = Some(hold);
                verdict::by_record(record, &self.facts, self.inputs.insert(stamp_inputs(&job.plan)))
            }
            Found::Nothing => {
                let verdict = verdict::by_files(&self.facts, registry)?;
                if matches!(verdict, Verdict::Finished(_)) {
                    return if path.exists() { Err(busy()) } else { Ok(verdict) };
                }
                self.hold = Some(Hold::claim(path, &self.facts.begun())?.ok_or_else(busy)?);
                (self.has_claimed, self.inputs) = (true, Some(stamp_inputs(&job.plan)));
                Ok(verdict)
            }
        }
    }

    fn carry_on(&mut self, job: &mut Blueprint, progress: Progress, mut rest: Rest) -> Result {
        let done =
            progress.summary.events.read + job.process.own_warmup.saturating_sub(rest.warmup);
        job.plan.inputs.events = job.plan.inputs.events.map(|all| all.saturating_sub(done));
        (job.input.resume, job.process.own_warmup) = (Some(rest.bookmark), rest.warmup);
        job.process.is_resumed = true;
        for book in &self.facts.books {
            let saved = rest.tallies.remove(book.tag.as_str());
            let restored = saved.ok_or_else(|| Error::new("it is not in the record"));
            let restored = restored.and_then(|saved| book.restore(saved));
            restored.context(|| format!("cannot resume the tally `{}`", book.tag))?;
        }
        for kept in progress.files {
            if let Some(Written { file, .. }) = self.facts.files.iter().find(|it| it.is(&kept)) {
                let mut handover = file.handover();
                (handover.has_earlier, handover.earlier_state) = (true, kept.state);
            }
        }
        let Summary { version, events, .. } = self.earlier.insert(progress.summary);
        if version != job.info.version {
            tracing::warn!("the job was begun by beamfence {version}, whose results may differ");
        }
        tracing::info!("resuming after {} events", events.read);
        Ok(())
    }

    /// For a job that has not failed, before its files get their names. Makes `summary` the whole job's.
    pub fn frame(&mut self, ending: &Ending<'_>, summary: &mut Summary) -> Result<Frame> {
        let builds_on_record = self.earlier.is_some();
        if let Some(earlier) = self.earlier.take() {
            summaries::add_earlier_attempts(summary, earlier)?;
            warn_of_own_totals(ending);
        }
        let needs_record =
            self.inputs.is_some() || summary.cut_short && !self.facts.files.is_empty();
        if self.hold.is_none() {
            self.take_hold(needs_record)?;
        }
        let progress = self.hold.is_some() && needs_record;
        let progress = progress.then(|| self.progress(ending, summary)).transpose()?;
        let Some(hold) = &mut self.hold else { return Ok(Frame::default()) };
        let is_stale = !builds_on_record && !self.has_claimed;
        let before = is_stale.then(|| hold.draft(&self.facts.begun())).transpose()?;
        let record = progress.map(|it| Record { progress: Some(it), ..self.facts.begun() });
        let after = record.map(|record| hold.draft(&record)).transpose()?;
        crate::ensure!(hold.is_current(), "another attempt at this job has ended in the meantime");
        self.has_written_record = after.is_some();
        Ok(Frame { before, after })
    }

    /// Without `--resume`. The job keeps its files even if it can have no record.
    fn take_hold(&mut self, needs_record: bool) -> Result {
        let Some(path) = self.facts.record_path() else { return Ok(()) };
        if !needs_record && !path.exists() {
            return Ok(());
        }
        let hold = Hold::find(&path).and_then(|found| match found {
            Found::Held(hold, _) => Ok(Some(hold)),
            Found::Busy => Ok(None),
            Found::Nothing => {
                self.has_claimed = true;
                Hold::claim(&path, &self.facts.begun())
            }
        });
        match hold {
            Ok(None) if !self.overwrite => return Err(busy().context("the job cannot end")),
            Ok(hold) => self.hold = hold,
            Err(error) if needs_record => tracing::warn!("the job cannot be resumed: {error}"),
            Err(_) => {}
        }
        Ok(())
    }

    fn progress(&self, ending: &Ending<'_>, summary: &Summary) -> Result<Progress> {
        let mut files = Vec::new();
        for Written { writer, file } in &self.facts.files {
            let stamp = |draft| Stamp::of(&draft, OUTPUT_BUDGET);
            let stamp = file.draft().map(|draft| draft.and_then(stamp)).transpose();
            let stamp = stamp.context(|| format!("cannot read {} back", file.path().display()))?;
            let mut handover = file.handover();
            // A module that has had nothing to add need not write its file again.
            let earlier = || Stamp::at(file.path(), OUTPUT_BUDGET).filter(|_| handover.has_earlier);
            let Some(stamp) = stamp.or_else(earlier) else { continue };
            let (writer, name) = (writer.clone(), file_name(file.path()));
            files.push(KeptFile { writer, name, stamp, state: handover.state.take() });
        }
        let books = self.facts.books.iter();
        let rest = (summary.cut_short && self.facts.obstacle.is_none()).then(|| Rest {
            bookmark: ending.bookmark,
            warmup: ending.warmup_left,
            tallies: books.map(|book| (book.tag.to_string(), book.save())).collect(),
        });
        let inputs = self.inputs.clone().unwrap_or_else(|| stamp_inputs(ending.plan));
        Ok(Progress { summary: summary.clone(), inputs, files, rest })
    }

    /// Removes a record that says only that the job has begun, unless there are files that it makes void.
    pub fn end(self, outcome: &Result) {
        let has_failed = outcome.as_ref().is_err_and(|it| it.kind() != ErrorKind::Interrupted);
        if outcome.is_err()
            && !has_failed
            && self.has_written_record
            && self.facts.obstacle.is_none()
        {
            tracing::info!("to finish the job, run it again with --resume");
        }
        let is_useless = match has_failed {
            true => self.has_claimed && (self.inputs.is_none() || !self.facts.has_some_file()),
            false => !self.has_written_record,
        };
        if let Some(hold) = self.hold.filter(|_| is_useless) {
            hold.remove();
        }
    }
}

/// What a module gathers in its own fields cannot be seen, but it takes an `end_job` to give it out.
fn warn_of_own_totals(ending: &Ending<'_>) {
    let modules = ending.with_end_job.iter().map(|&index| &ending.plan.modules[index as usize]);
    let mut doubtful = modules.filter(|it| {
        !it.common.can_resume && it.role.is_some_and(|role| role.section() == "modules")
    });
    if let Some(first) = doubtful.next() {
        let more = if doubtful.next().is_some() { ", like that of other modules," } else { "" };
        tracing::warn!(
            "the `end_job` of {}{more} has seen only this attempt's events: what it prints or writes \
             by itself is not of the whole job",
            first.title()
        );
    }
}

fn refusal(error: &Error) -> Error {
    let advice = "; to start it again, give --force in the place of --resume";
    let advice = if is_busy(error) { "" } else { advice };
    Error::config(format_args!("cannot resume the job: {error}{advice}"))
}
