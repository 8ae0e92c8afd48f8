//! What is left to do of a job, told by its record, or else by its files.

use std::path::Path;

use super::hold::busy;
use super::job_facts::{Facts, Written};
use super::record::{Progress, Record, Rest, Unfinished};
use super::stamp::{InputStamp, OUTPUT_BUDGET, Stamp, compare_inputs};
use crate::cli::formats::{Identified, Kind};
use crate::cli::summaries;
use crate::error::Result;
use crate::module::Leftovers;
use crate::plan::Plan;
use crate::{Registry, Summary};

const OTHER_CONFIGURATION: &str = "another configuration";
const OTHER_INPUTS: &str = "other inputs: its wildcards or lists gave other files, other files \
                            were bad, or its mask, ranges or `input.split` differ";

pub(super) enum Verdict {
    /// From the first event, with the reason if there was earlier work.
    Start(Option<String>),
    CarryOn(Box<Progress>, Rest),
    /// With the job's summary, if its record has that.
    Finished(Option<Box<Summary>>),
}

/// Puts back the files that a killed attempt had replaced before it could replace the record.
pub(super) fn by_record(record: Record, facts: &Facts, inputs: &[InputStamp]) -> Result<Verdict> {
    let mut changed = Vec::new();
    for kept in record.progress.iter().flat_map(|progress| &progress.files) {
        let Some(Written { file, .. }) = facts.files.iter().find(|it| it.is(kept)) else {
            continue;
        };
        let is_kept = |path: &Path| Stamp::at(path, OUTPUT_BUDGET) == Some(kept.stamp);
        if !is_kept(file.path()) && !Leftovers::of(file).restore(is_kept)? {
            changed.push(file.path());
        }
    }
    if !facts.files.is_empty() && !facts.has_some_file() {
        return Ok(Verdict::Start(record.progress.map(|_| "its files are gone".to_owned())));
    }
    crate::ensure!(record.fingerprint == facts.fingerprint, "it had {OTHER_CONFIGURATION}");
    let Some(mut progress) = record.progress else { return Ok(Verdict::Start(None)) };
    let Summary { input_digest, range_digest, .. } = &progress.summary;
    crate::ensure!(facts.has_inputs(input_digest, range_digest), "it had {OTHER_INPUTS}");
    compare_inputs(&progress.inputs, inputs)?;
    if let Some(path) = changed.iter().find(|path| path.exists()) {
        crate::bail!("{} has been changed since the job wrote it", path.display());
    }
    if let Some(path) = changed.first() {
        return Ok(Verdict::Start(Some(format!("{} is gone", path.display()))));
    }
    if !progress.summary.cut_short {
        return Ok(Verdict::Finished(Some(progress.summary.into())));
    }
    Ok(match (&facts.obstacle, progress.rest.take()) {
        (None, Some(rest)) => Verdict::CarryOn(progress.into(), rest),
        (obstacle, _) => {
            let earlier = || "the earlier attempt could not keep its state".to_owned();
            Verdict::Start(Some(obstacle.clone().unwrap_or_else(earlier)))
        }
    })
}

/// A job that ended well without `--resume` has no record. Nor has one that was killed, or whose
/// record was lost.
pub(super) fn by_files(facts: &Facts, registry: &Registry) -> Result<Verdict> {
    let (mut killed, mut missing, mut cut_short) = (false, None, None);
    let (mut present, mut unknown, mut records) = (0, None, Unfinished::default());
    for Written { file, .. } in &facts.files {
        let (path, leftovers) = (file.path(), Leftovers::of(file));
        if leftovers.is_being_written() {
            return Err(busy());
        }
        if leftovers.has_newer_draft() {
            killed = true;
        } else if !path.exists() {
            missing = Some(path);
        } else {
            present += 1;
            match is_whole(path, facts, registry)? {
                Some(true) => {}
                Some(false) => cut_short = Some(path),
                None => unknown = Some(path),
            }
            // Parts say all themselves, and thousands of shards may share the folder.
            if let Some(mention) = facts.shard.is_none().then(|| records.record_of(path)).flatten()
            {
                let (path, record) = (path.display(), mention.record.display());
                crate::bail!("{path} is of an unfinished job with other outputs: see {record}");
            }
        }
    }
    killed |= facts.summary.as_ref().is_some_and(|file| Leftovers::of(file).has_newer_draft());
    let summary = facts.summary.as_ref().map(|file| file.path());
    let summary = summary.and_then(|path| Some((path, summaries::read(path).ok()??)));
    // A job that failed has replaced nothing but its summary.
    let summary = summary.filter(|(_, it)| it.error.is_none() || it.interrupted);
    if let Some((path, summary)) = summary.filter(|_| present == facts.files.len()) {
        let has_same_inputs = facts.has_inputs(&summary.input_digest, &summary.range_digest);
        check_job(path, &summary.fingerprint, has_same_inputs, facts)?;
        cut_short = cut_short.or(summary.cut_short.then_some(path));
        (present, unknown) = (present + 1, None);
    }
    if present == 0 || killed {
        return Ok(Verdict::Start(None));
    }
    if let Some(path) = cut_short {
        let why = format!("{} is of an unfinished job, whose record is gone", path.display());
        return Ok(Verdict::Start(Some(why)));
    }
    match (missing.map(Path::display), unknown.map(Path::display)) {
        (Some(missing), Some(unknown)) => {
            crate::bail!("{missing} is missing, and nothing says which job wrote {unknown}")
        }
        (Some(missing), None) => return Ok(Verdict::Start(Some(format!("{missing} is gone")))),
        (None, Some(unknown)) => tracing::warn!(
            "{unknown} is taken to be this job's whole output. It does not say which job wrote it, \
             and only a job that is run with --resume keeps a record when it ends well"
        ),
        (None, None) => {}
    }
    Ok(Verdict::Finished(None))
}

/// For a finished job without a record. Copying changes times too, so they are no ground for a refusal.
pub(super) fn warn_of_newer_input(plan: &Plan, facts: &Facts) {
    let time = |path: &Path| path.metadata().ok().filter(|it| it.is_file())?.modified().ok();
    let files = facts.files.iter().map(|it| &it.file).chain(&facts.summary);
    let Some(written) = files.filter_map(|file| time(file.path())).min() else { return };
    let mut inputs = plan.modules.iter().flat_map(|module| &module.reads).chain(&plan.plugins);
    if let Some(input) = inputs.find(|path| time(path) > Some(written)) {
        tracing::warn!(
            "{} is newer than the job's files, and there is no record to tell whether it has \
             changed; if so, give --force in the place of --resume",
            input.display()
        );
    }
}

/// `None` if the file does not say which job it is from. It is an error if that is another.
fn is_whole(path: &Path, facts: &Facts, registry: &Registry) -> Result<Option<bool>> {
    match Identified::of(path, registry)?.map(|file| file.kind) {
        Some(Kind::Part(part)) => {
            check_job(
                path,
                &part.fingerprint,
                facts.has_inputs(&part.inputs, &part.ranges),
                facts,
            )?;
            let is_own = facts.shard == Some((part.index, part.count));
            crate::ensure!(is_own, "{} is the part of another shard", path.display());
            Ok(Some(part.whole))
        }
        Some(Kind::Whole(origin)) => {
            let Some(fingerprint) = origin.fingerprint else { return Ok(None) };
            check_job(path, &fingerprint, origin.input_digest == facts.input_digest, facts)?;
            Ok(Some(!origin.interrupted))
        }
        None => Ok(None),
    }
}

fn check_job(path: &Path, fingerprint: &str, has_same_inputs: bool, facts: &Facts) -> Result {
    let path = path.display();
    crate::ensure!(fingerprint == facts.fingerprint, "{path} is from {OTHER_CONFIGURATION}");
    crate::ensure!(has_same_inputs, "{path} is from a job with {OTHER_INPUTS}");
    Ok(())
}
