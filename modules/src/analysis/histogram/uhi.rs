//! Writes histograms in scikit-hep's UHI JSON, straight from their bins. A shard's part also holds
//! its unrounded sums.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufWriter, Write};

use beamfence::Result;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::bins::{self, Contents, Sums};

/// The version of what is in `writer_info`.
pub(super) const FORMAT: u32 = 1;

/// One histogram, as it is written.
pub(super) struct Stored {
    pub job: Job,
    pub metadata: Metadata,
    pub axes: Value,
    pub contents: Contents,
}

/// What is recorded about the job. UHI allows only strings and numbers here.
#[derive(Clone)]
pub(super) struct Job {
    pub version: String,
    pub fingerprint: String,
    /// The job's digest of them, if it has one.
    pub inputs: Option<String>,
    /// A [`Part`](beamfence::Part), as JSON.
    pub part: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    pub name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

pub(super) fn write(file: impl Write, histograms: &BTreeMap<String, Stored>) -> Result {
    let mut file = BufWriter::new(file);
    serde_json::to_writer(&mut file, histograms)?;
    file.write_all(b"\n")?;
    Ok(file.flush()?)
}

impl Serialize for Stored {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("uhi_schema", &1)?;
        map.serialize_entry("writer_info", &BTreeMap::from([("beamfence", WriterInfo(self))]))?;
        map.serialize_entry("metadata", &self.metadata)?;
        map.serialize_entry("axes", &self.axes)?;
        map.serialize_entry("storage", &Storage(&self.contents))?;
        map.end()
    }
}

struct WriterInfo<'a>(&'a Stored);

impl Serialize for WriterInfo<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Stored { job, contents, .. } = self.0;
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("format", &FORMAT)?;
        map.serialize_entry("version", &job.version)?;
        map.serialize_entry("fingerprint", &job.fingerprint)?;
        if let Some(inputs) = &job.inputs {
            map.serialize_entry("inputs", inputs)?;
        }
        if let Some(part) = &job.part {
            map.serialize_entry("part", part)?;
            map.serialize_entry("exact", &Exact(contents))?;
        }
        map.end()
    }
}

/// JSON to go within a string. For each bin that has entries, by its index, `sums` has the floats
/// that add up to its weights, and those that add up to their squares.
pub(super) struct Exact<'a>(pub &'a Contents);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl fmt::Display for Exact<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Contents { shape, sums, squares } = self.0;
        write!(to, r#"{{"shape":{shape:?},"weighted":{},"sums":{{"#, squares.is_some())?;
        let mut separator = "";
        for bin in 0..bins::count(shape) {
            let both = [sums.exact(bin), squares.as_ref().unwrap_or(sums).exact(bin)];
            if both.iter().any(|sum| !sum.parts().is_empty()) {
                let both = serde_json::to_string(&both).map_err(|_| fmt::Error)?;
                write!(to, r#"{separator}"{bin}":{both}"#)?;
                separator = ",";
            }
        }
        to.write_str("}}")
    }
}

struct Storage<'a>(&'a Contents);

impl Serialize for Storage<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Contents { shape, sums, squares } = self.0;
        let are_counts = squares.is_none();
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("type", if are_counts { "int" } else { "weighted" })?;
        map.serialize_entry("values", &Nested { sums, are_counts, shape, index: 0 })?;
        if let Some(sums) = squares {
            map.serialize_entry("variances", &Nested { sums, are_counts, shape, index: 0 })?;
        }
        map.end()
    }
}

/// The array at `index` among those of this `shape`.
#[derive(Clone, Copy)]
struct Nested<'a> {
    sums: &'a Sums,
    are_counts: bool,
    shape: &'a [usize],
    index: usize,
}

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.shape {
            [] if self.are_counts => to.serialize_u64(self.sums.value(self.index) as u64),
            [] => to.serialize_f64(self.sums.value(self.index)),
            [extent, shape @ ..] => {
                let indices = self.index * extent..(self.index + 1) * extent;
                to.collect_seq(indices.map(|index| Self { shape, index, ..*self }))
            }
        }
    }
}
