//! Histograms in scikit-hep's UHI JSON. A shard's part also holds its unrounded sums.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use beamfence::{Context, Error, JobInfo, Part, PartFormat, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exact::ExactSum;
use super::histogram::Histograms;

/// The version of what is in `writer_info`.
const FORMAT: u32 = 1;

/// The bins of one histogram.
#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    shape: Vec<usize>,
    weighted: bool,
    /// For the bins that have entries, by their index in C order: the sums of weights and of their
    /// squares.
    sums: BTreeMap<usize, [ExactSum; 2]>,
}

impl Contents {
    pub fn new(shape: Vec<usize>, weighted: bool) -> Self {
        Self { shape, weighted, sums: BTreeMap::new() }
    }

    pub fn fill(&mut self, index: usize, weight: f64) {
        let [sum, squares] = self.sums.entry(index).or_default();
        sum.add(weight);
        squares.add(weight * weight);
    }

    fn storage(&self) -> Value {
        let value = |which: usize, bin| self.sums.get(&bin).map_or(0.0, |sums| sums[which].value());
        let array = |element: &dyn Fn(usize) -> Value| nested(&self.shape, 0, element);
        if !self.weighted {
            return json!({ "type": "int", "values": array(&|bin| (value(0, bin) as u64).into()) });
        }
        let [values, variances] = [0, 1].map(|which| array(&|bin| value(which, bin).into()));
        json!({ "type": "weighted", "values": values, "variances": variances })
    }
}

fn nested(shape: &[usize], index: usize, element: &dyn Fn(usize) -> Value) -> Value {
    let [extent, inner @ ..] = shape else { return element(index) };
    (0..*extent).map(|bin| nested(inner, index * extent + bin, element)).collect()
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    uhi_schema: u32,
    writer_info: WriterInfo,
    metadata: Value,
    axes: Value,
    storage: Value,
}

#[derive(Serialize, Deserialize)]
struct WriterInfo {
    beamfence: Writer,
}

/// What is recorded about the job. UHI allows only strings and numbers here.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Writer {
    format: u32,
    version: String,
    fingerprint: String,
    /// A [`Part`], as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<String>,
    /// A part's [`Contents`], as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    exact: Option<String>,
}

impl Writer {
    pub fn new(job: &JobInfo) -> Self {
        let (version, fingerprint) = (job.version.to_owned(), job.fingerprint.clone());
        Self { format: FORMAT, version, fingerprint, part: None, exact: None }
    }

    pub fn store(
        &self,
        name: &str,
        axes: Value,
        contents: &Contents,
        part: Option<&Part>,
    ) -> Result<Stored> {
        let exact = part.map(|_| serde_json::to_string(contents)).transpose()?;
        let part = part.map(serde_json::to_string).transpose()?;
        let writer_info = WriterInfo { beamfence: Self { part, exact, ..self.clone() } };
        let (metadata, storage) = (json!({ "name": name }), contents.storage());
        Ok(Stored { uhi_schema: 1, writer_info, metadata, axes, storage })
    }
}

pub(super) fn write(file: File, histograms: &BTreeMap<String, Stored>) -> Result {
    let mut file = BufWriter::new(file);
    serde_json::to_writer(&mut file, histograms)?;
    file.write_all(b"\n")?;
    Ok(file.flush()?)
}

fn read(path: &Path) -> Result<BTreeMap<String, Stored>> {
    let all: BTreeMap<String, Stored> = serde_json::from_reader(BufReader::new(File::open(path)?))
        .context(|| "the histograms are truncated or corrupt")?;
    for format in all.values().map(|stored| stored.writer_info.beamfence.format) {
        ensure!(format == FORMAT, "the histograms have format {format}; update beamfence");
    }
    Ok(all)
}

impl Stored {
    /// A part's exact sums. They must agree with the rounded ones, which shows a change to either.
    fn contents(&self) -> Result<Contents> {
        let exact = self.writer_info.beamfence.exact.as_deref().unwrap_or_default();
        let contents: Contents = serde_json::from_str(exact).context(|| "its sums are corrupt")?;
        let arrays = std::iter::successors(self.storage["values"].as_array(), |outer| {
            outer.first()?.as_array()
        });
        let has_shape = arrays.map(Vec::len).eq(contents.shape.iter().copied());
        ensure!(has_shape && contents.storage() == self.storage, "its bins have been changed");
        Ok(contents)
    }
}

impl PartFormat for Histograms {
    fn part(path: &Path) -> Result<Option<Part>> {
        let mut start = Vec::new();
        File::open(path)?.take(4096).read_to_end(&mut start)?;
        if !start.starts_with(b"{") || memchr::memmem::find(&start, b"\"uhi_schema\"").is_none() {
            return Ok(None);
        }
        let part = read(path)?.into_values().next().and_then(|it| it.writer_info.beamfence.part);
        Ok(part.as_deref().map(serde_json::from_str).transpose()?)
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        let mut merged = read(&parts[0]).context(|| parts[0].display())?;
        let mut totals: BTreeMap<String, Contents> = BTreeMap::new();
        for path in parts {
            let part = read(path).context(|| path.display())?;
            for (name, first) in &merged {
                let same = part.get(name).filter(|stored| stored.axes == first.axes);
                let contents = same.ok_or_else(|| Error::new("it is missing, or has other axes"));
                let contents = contents.and_then(Stored::contents);
                let Contents { shape, weighted, sums } =
                    contents.context(|| format!("{}: histogram `{name}`", path.display()))?;
                let total = totals.entry(name.clone()).or_insert(Contents::new(shape, weighted));
                for (bin, sums) in sums {
                    let both = total.sums.entry(bin).or_default().iter_mut().zip(&sums);
                    both.for_each(|(total, sum)| total.merge(sum));
                }
            }
        }
        for (stored, total) in merged.values_mut().zip(totals.values()) {
            stored.storage = total.storage();
            (stored.writer_info.beamfence.part, stored.writer_info.beamfence.exact) = (None, None);
        }
        write(out, &merged)
    }
}
