//! The `Histogram` output.

mod bins;
mod filling;
mod merge;
mod page;
mod stored;
mod uhi;
mod uhi_axis;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence::table::TableView;
use beamfence::{JobInfo, OutputFile, Part, TableToken, UnorderedOutput};

use self::bins::{Contents, MAX_BINS};
use self::filling::Filling;
pub(super) use self::page::JobPage;
use self::stored::ExactText;
use self::uhi::{Exact, Job, Metadata, Stored};
use super::axis::{Axis, AxisParams, Variable};
use super::selection::{Bounds, Selection};
use super::weight::{Weight, WeightParams};

/// The most bins in all the histograms of one output.
const MAX_TOTAL_BINS: usize = 1 << 28;

/// Fills histograms from the columns of tables, and writes them as UHI JSON, which `hist` and
/// `boost-histogram` load. Sums are exact, so they do not depend on threads, streams or shards.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The file to write.
    file: PathBuf,
    /// A page of HTML to write too, with a plot of each histogram. A shard writes none.
    page: Option<PathBuf>,
    /// The histograms, by name.
    histograms: BTreeMap<String, HistogramParams>,
    /// The event's weight, such as `{ src = "source:weights" }`. The default is 1.
    weight: Option<WeightParams>,
}

#[derive(Deserialize, JsonSchema)]
struct HistogramParams {
    /// The table.
    src: Tag,
    /// The axes. There is an entry for each row if one has a `column`, and otherwise for each event.
    axes: Vec<AxisParams>,
    /// What a row must meet, as for `Cut`.
    #[serde(default, rename = "where")]
    conditions: Vec<Bounds>,
    /// Takes only so many of those rows, from the first: 1 is the leading jet.
    first: Option<usize>,
}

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

/// What all threads read.
pub(super) struct Definitions {
    weight: Option<Weight>,
    histograms: Vec<(String, Histogram)>,
}

struct Histogram {
    src: Optional<TableToken>,
    selection: Selection,
    first: usize,
    axes: Vec<Axis>,
    /// How many of them have a value in each row.
    row_axes: usize,
}

impl Module for Histograms {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        // UHI tells a file of one histogram by the second of these keys.
        let reserved = ["", "uhi_schema"].iter().any(|name| params.histograms.contains_key(*name));
        if params.histograms.is_empty() || reserved {
            let problem = "needs at least one histogram, and none named `` or `uhi_schema`";
            return Err(Error::parameter("histograms", problem));
        }
        let weight = params.weight.as_ref().map(|weight| Weight::new(weight, setup)).transpose()?;
        let (mut histograms, mut totals) = (Vec::new(), Vec::new());
        for (name, params) in &params.histograms {
            let key = format!("histograms.{name}");
            let histogram = Histogram::new(&key, params, setup)?;
            totals.push(Contents::new(shape(&histogram.axes), weight.is_some()));
            histograms.push((name.clone(), histogram));
        }
        let total: usize = totals.iter().map(|it| bins::count(&it.shape)).sum();
        if total > MAX_TOTAL_BINS {
            let problem = format_args!("have {total} bins, over the limit of {MAX_TOTAL_BINS}");
            return Err(Error::parameter("histograms", problem));
        }
        let target = setup.output_file(&params.file)?;
        let page = params.page.as_ref().map(|name| JobPage::new(name, &target, setup));
        let page = page.transpose()?.flatten();
        setup.can_resume();
        let JobInfo { version, fingerprint, .. } = setup.job();
        let (version, fingerprint) = ((*version).into(), fingerprint.clone());
        let job = Job { version, fingerprint, inputs: None, part: None };
        let (definitions, filling) =
            (Arc::new(Definitions { weight, histograms }), Some(Filling::new(&totals)));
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
        for ((name, Histogram { axes, .. }), contents) in
            self.definitions.histograms.iter().zip(totals)
        {
            let metadata = Metadata { name: name.clone(), interrupted: hook.interrupted() };
            let axes = axes.iter().map(Axis::to_uhi).collect();
            all.insert(name.clone(), Stored { job: self.job.clone(), metadata, axes, contents });
        }
        self.page.iter().try_for_each(|page| page.end(&all, &self.job, hook))?;
        let written = uhi::write(self.file.take().expect("begin_job has run"), &all);
        written.context(|| format!("cannot write {}", self.target.path().display()))
    }
}

impl UnorderedOutput for Histograms {
    type Partial = (Arc<Definitions>, Filling);

    fn partial(&self) -> Self::Partial {
        (self.definitions.clone(), self.filling.clone().expect("the job has not ended"))
    }

    fn add((definitions, filling): &mut Self::Partial, event: &Written) -> Result {
        let Definitions { weight, histograms } = &**definitions;
        // Only the weight can be bad, since every value has a bin. So a bad event fills nothing.
        let weight = weight.as_ref().map_or(Ok(1.0), |it| it.of(&event.get(&it.src)?))?;
        for (index, (_, histogram)) in histograms.iter().enumerate() {
            // By reference, which spares a copy of the view.
            match &event.get(&histogram.src) {
                Ok(Some(table)) => {
                    histogram.find_bins(table, |bin| filling.fill(index, bin, weight))
                }
                Ok(None) => {}
                Err(error) => return Err(error.clone()),
            }
        }
        Ok(())
    }

    fn merge(&mut self, (_, filling): Self::Partial) -> Result {
        filling.finish(&mut self.totals);
        Ok(())
    }
}

fn shape(axes: &[Axis]) -> Vec<usize> {
    axes.iter().map(Axis::extent).collect()
}

impl Histogram {
    fn new(key: &str, params: &HistogramParams, setup: &mut Setup) -> Result<Self> {
        let mut columns = setup.pick_columns(&params.src)?;
        let selection = Selection::new(&format!("{key}.where"), &params.conditions, &mut columns)?;
        let mut axes: Vec<Axis> = Vec::new();
        for (at, params) in params.axes.iter().enumerate() {
            let mut axis = Axis::new(&format!("{key}.axes.{at}"), params, &mut columns)?;
            // `hist` refuses two axes of one name.
            if axes.iter().any(|other| other.name == axis.name) {
                axis.name += &format!("_{at}");
            }
            axes.push(axis);
        }
        if axes.is_empty() || bins::count(&shape(&axes)) > MAX_BINS {
            let problem = format_args!("must be one or more, with at most {MAX_BINS} bins in all");
            return Err(Error::parameter(&format!("{key}.axes"), problem));
        }
        let first = params.first.unwrap_or(usize::MAX);
        let row_axes = axes.iter().filter(|axis| matches!(axis.variable, Variable::Row(_))).count();
        Ok(Self {
            src: setup.consumes_columns(columns).optional(),
            selection,
            first,
            axes,
            row_axes,
        })
    }

    /// Calls `fill` with the bin of each entry.
    fn find_bins(&self, table: &TableView, mut fill: impl FnMut(usize)) {
        let rows = self.selection.rows(table).take(self.first);
        let of_event = |axis: &Axis| match axis.variable {
            Variable::Row(_) => 0,
            Variable::Sum(quantity) => axis.bin(quantity.sum(table.columns(), rows.clone())),
            Variable::Count => axis.bin(rows.clone().count() as f64),
        };
        let of_row = |axis: &Axis, row| match axis.variable {
            Variable::Row(quantity) => axis.bin(quantity.at(table.columns(), row)),
            Variable::Sum(_) | Variable::Count => 0,
        };
        // An index is linear in the axes' bins, so the event's share is found once.
        let base = match self.row_axes == self.axes.len() {
            true => 0,
            false => self.axes.iter().fold(0, |index, axis| index * axis.extent() + of_event(axis)),
        };
        if self.row_axes == 0 {
            return fill(base);
        }
        for row in rows {
            let index = self.axes.iter().fold(0, |index, it| index * it.extent() + of_row(it, row));
            fill(base + index);
        }
    }
}
