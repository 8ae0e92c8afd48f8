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

use self::bins::Contents;
use self::definition::Definitions;
use self::filling::Filling;
pub(super) use self::page::JobPage;
use self::params::Params;
use self::staging::Staging;
use self::stored::ExactText;
use self::uhi::{Exact, Job, Metadata, Stored};

pub(super) struct Histograms {
    target: OutputFile,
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
        let target = setup.output_file(&params.file)?;
        let page = params.page.as_ref().map(|name| JobPage::new(name, &target, setup));
        let page = page.transpose()?.flatten();
        setup.can_resume();
        let JobInfo { version, fingerprint, .. } = setup.job();
        let (version, fingerprint) = ((*version).into(), fingerprint.clone());
        let job = Job { version, fingerprint, inputs: None, part: None };
        let filling = Some(Filling::new(&totals));
        Ok(Self { target, file: None, page, job, part: setup.part(), definitions, totals, filling })
    }

    fn begin_job(&mut self, _: &mut Hook) -> Result {
        self.file = Some(self.target.create()?);
        self.page.iter().try_for_each(JobPage::begin)?;
        if let Some(earlier) = self.target.earlier_state::<Vec<ExactText>>()? {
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
        if hook.cut_short() {
            self.target.save_state(&Vec::from_iter(self.totals.iter().map(Exact)))?;
        }
        let mut all = BTreeMap::new();
        let totals = std::mem::take(&mut self.totals);
        for (histogram, contents) in self.definitions.histograms().iter().zip(totals) {
            let (name, axes) = (&histogram.name, histogram.uhi_axes());
            let metadata = Metadata { name: name.clone(), interrupted: hook.interrupted() };
            all.insert(name.clone(), Stored { job: self.job.clone(), metadata, axes, contents });
        }
        self.page.iter().try_for_each(|page| page.end(&all, &self.job, hook))?;
        let written = uhi::write(self.file.take().expect("begin_job has run"), &all);
        written.context(|| format!("cannot write {}", self.target.path().display()))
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
