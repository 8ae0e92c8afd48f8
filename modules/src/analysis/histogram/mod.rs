//! The `Histogram` output.

mod axis;
mod bins;
mod compiler;
mod definition;
mod direct;
mod entries;
mod filling;
mod merge;
mod page;
mod params;
mod staging;
mod stored;
mod uhi;
mod uhi_axis;

use std::collections::BTreeMap;
use std::sync::Arc;

use beamfence::bulk::{BulkOutput, Events};
use beamfence::prelude::*;
use beamfence::{JobInfo, OutputFile, Part, UnorderedOutput};
use parking_lot::Mutex;

use self::bins::Contents;
use self::definition::Definitions;
use self::filling::Filling;
pub(super) use self::page::JobPage;
use self::params::Params;
use self::staging::Staging;
use self::stored::ExactText;
use self::uhi::{Exact, Job, Metadata, Stored};

/// If a program provides this, it gets each output's label with what that writes to its file.
#[derive(Default)]
pub struct KeptHistograms(Mutex<Vec<(String, Vec<u8>)>>);

impl KeptHistograms {
    /// Those of the outputs that have ended.
    pub fn take(&self) -> Vec<(String, Vec<u8>)> {
        std::mem::take(&mut self.0.lock())
    }
}

pub(super) struct Histograms {
    target: Option<OutputFile>,
    /// With the output's label.
    kept: Option<(Arc<KeptHistograms>, String)>,
    file: Option<std::fs::File>,
    page: Option<JobPage>,
    job: Job,
    part: Option<Part>,
    definitions: Arc<Definitions>,
    /// In the order of the definitions. Until the job ends, they hold only earlier attempts' entries.
    totals: Vec<Contents>,
    filling: Option<Filling>,
}

/// One thread's.
pub(super) struct Partial {
    definitions: Arc<Definitions>,
    filling: Filling,
    staging: Staging,
}

impl Module for Histograms {
    type Params = Params;
    const ORDERED_TABLES: &'static [&'static str] = &["histograms.*.axes.categories"];

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let definitions = Arc::new(Definitions::new(params, setup)?);
        let totals = definitions.empty_contents();
        let kept = setup.provided().map(|kept| (kept, setup.label().to_owned()));
        ensure!(params.file.is_some() || kept.is_some(), "missing parameter `file`");
        let target = params.file.as_ref().map(|name| setup.output_file(name)).transpose()?;
        let page = params.page.as_ref().map(|name| JobPage::new(name, target.as_ref(), setup));
        let page = page.transpose()?.flatten();
        setup.can_resume();
        let JobInfo { version, fingerprint, .. } = setup.job();
        let (version, fingerprint) = ((*version).into(), fingerprint.clone());
        let job = Job { version, fingerprint, inputs: None, part: None };
        let filling = Some(Filling::new(&totals));
        let part = setup.part();
        Ok(Self { target, kept, file: None, page, job, part, definitions, totals, filling })
    }

    fn begin_job(&mut self, _: &mut Hook) -> Result {
        self.page.iter().try_for_each(JobPage::begin)?;
        let Some(target) = &self.target else { return Ok(()) };
        self.file = Some(target.create()?);
        if let Some(earlier) = target.earlier_state::<Vec<ExactText>>()? {
            let earlier = Vec::from_iter(earlier.into_iter().map(Contents::from));
            let fits =
                earlier.iter().map(|it| &it.shape).eq(self.totals.iter().map(|it| &it.shape));
            ensure!(fits, "the saved sums are of other histograms");
            self.totals = earlier;
        }
        Ok(())
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        let part = self.part.take().map(|part| part.ended(hook));
        self.job.part = part.as_ref().map(serde_json::to_string).transpose()?;
        self.job.inputs = hook.input_digest().map(str::to_owned);
        self.filling.take().expect("a job ends once").finish(&mut self.totals);
        if let Some(target) = self.target.as_ref().filter(|_| hook.cut_short()) {
            target.save_state(&Vec::from_iter(self.totals.iter().map(Exact)))?;
        }
        let mut all = BTreeMap::new();
        let totals = std::mem::take(&mut self.totals);
        for (histogram, contents) in self.definitions.histograms().iter().zip(totals) {
            let (name, axes) = (&histogram.name, histogram.uhi_axes());
            let metadata = Metadata { name: name.clone(), interrupted: hook.interrupted() };
            all.insert(name.clone(), Stored { job: self.job.clone(), metadata, axes, contents });
        }
        self.page.iter().try_for_each(|page| page.end(&all, &self.job, hook))?;
        if let Some((kept, label)) = &self.kept {
            let mut json = Vec::new();
            uhi::write(&mut json, &all)?;
            kept.0.lock().push((label.clone(), json));
        }
        let Some((file, target)) = self.file.take().zip(self.target.as_ref()) else {
            return Ok(());
        };
        uhi::write(file, &all).context(|| format!("cannot write {}", target.path().display()))
    }
}

impl UnorderedOutput for Histograms {
    type Partial = Partial;

    fn partial(&self) -> Partial {
        let filling = self.filling.clone().expect("the job has not ended");
        Partial { definitions: self.definitions.clone(), filling, staging: Staging::default() }
    }

    fn add(partial: &mut Partial, event: &Written) -> Result {
        if partial.definitions.is_direct {
            return direct::add(&partial.definitions, event, &mut partial.filling);
        }
        Self::stage(partial, &event.into()).map(|()| Self::commit(partial))
    }

    fn merge(&mut self, partial: Partial) -> Result {
        partial.filling.finish(&mut self.totals);
        Ok(())
    }
}

impl BulkOutput for Histograms {
    fn stage(partial: &mut Partial, events: &Events) -> Result {
        partial.staging.stage(&partial.definitions, events)
    }

    fn commit(partial: &mut Partial) {
        partial.staging.commit(&mut partial.filling);
    }
}
