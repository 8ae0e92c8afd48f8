//! Reads the files that the `Histogram` output writes, one histogram at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use beamfence::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::bins::{self, Contents, MAX_BINS, Sums};
use super::uhi::{FORMAT, Job, Metadata, Stored};
use super::uhi_axis::extent;
use crate::io::compressed;

const CORRUPT: &str = "the histograms are truncated or corrupt";
/// No job reaches this sum, and no number of parts below it overflows.
const MAX_SUM: f64 = 1e250;

/// An editor may have saved it with a byte-order mark, and its owner may have compressed it.
fn open(path: &Path) -> Result<impl Read> {
    let (text, _) = compressed::on_demand(Box::new(File::open(path)?))?;
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(BufReader::new(decoder.utf8_passthru(true).strip_bom(true).build(text)))
}

/// What a file says of its job, and whether that was interrupted. `None` if it is not one of ours.
pub(super) fn job_of(path: &Path) -> Result<Option<(Identity, bool)>> {
    let mut start = Vec::new();
    open(path)?.take(4096).read_to_end(&mut start)?;
    if !start.starts_with(b"{") || memchr::memmem::find(&start, b"\"uhi_schema\"").is_none() {
        return Ok(None);
    }
    let heads = heads(path)?;
    for format in heads.values().map(|head| head.writer_info.beamfence.format) {
        ensure!(format == FORMAT, "the histograms have format {format}; update beamfence");
    }
    let interrupted = heads.values().any(|head| head.metadata.interrupted);
    Ok(heads.into_values().next().map(|head| (head.writer_info.beamfence, interrupted)))
}

fn heads(path: &Path) -> Result<BTreeMap<String, Head>> {
    serde_json::from_reader(open(path)?).context(|| CORRUPT)
}

/// Gives each histogram to `take` as soon as it has been read, and returns their names.
pub(super) fn for_each(
    path: &Path,
    take: impl FnMut(&str, Stored) -> Result,
) -> Result<BTreeSet<String>> {
    let mut file = serde_json::Deserializer::from_reader(open(path)?);
    let names = file.deserialize_map(Each(take)).context(|| CORRUPT)?;
    file.end().context(|| CORRUPT)?;
    names
}

/// A histogram without its bins.
#[derive(Deserialize)]
struct Head {
    writer_info: WriterInfo<Identity>,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct WriterInfo<T> {
    beamfence: T,
}

#[derive(Deserialize)]
pub(super) struct Identity {
    format: u32,
    pub fingerprint: String,
    pub inputs: Option<String>,
    pub part: Option<String>,
}

/// One histogram of a file.
#[derive(Deserialize)]
struct Share {
    writer_info: WriterInfo<Writer>,
    metadata: Metadata,
    axes: Value,
    storage: Storage,
}

#[derive(Deserialize)]
struct Writer {
    version: String,
    fingerprint: String,
    inputs: Option<String>,
    /// Only a part has these two.
    part: Option<String>,
    exact: Option<ExactText>,
}

/// Unrounded sums, from the string that [`uhi::Exact`](super::uhi::Exact) makes.
#[derive(Deserialize)]
pub(super) struct ExactText(#[serde(deserialize_with = "exact_from_string")] Exact);

impl From<ExactText> for Contents {
    fn from(ExactText(Exact { shape, weighted, sums: [sums, squares] }): ExactText) -> Self {
        Self { shape, sums, squares: weighted.then_some(squares) }
    }
}

#[derive(Deserialize)]
struct Exact {
    shape: Vec<usize>,
    weighted: bool,
    #[serde(deserialize_with = "sums_by_bin")]
    sums: [Sums; 2],
}

#[derive(Deserialize)]
struct Storage {
    #[serde(deserialize_with = "flattened")]
    values: Vec<f64>,
    #[serde(default, deserialize_with = "flattened")]
    variances: Vec<f64>,
}

impl Share {
    /// Exact sums must agree with the rounded ones, which shows a change to either.
    fn checked(self) -> Result<Stored> {
        let Writer { version, fingerprint, inputs, part, exact } = self.writer_info.beamfence;
        let axes = self.axes.as_array().map_or(&[][..], Vec::as_slice);
        let shape = axes.iter().map(extent).collect::<Option<Vec<usize>>>().unwrap_or_default();
        let contents = match exact {
            Some(exact) => exact.into(),
            None if part.is_some() => bail!("it lacks its exact sums"),
            None => self.storage.contents(shape.clone())?,
        };
        ensure!(contents.shape == shape && !shape.is_empty(), "its axes have been changed");
        let agree = |rounded: &[f64], exact: &Sums| {
            rounded.len() == bins::count(&shape)
                && rounded.iter().enumerate().all(|(bin, &value)| value == exact.value(bin))
        };
        let Storage { values, variances } = &self.storage;
        let variances_agree =
            contents.squares.as_ref().map_or(variances.is_empty(), |it| agree(variances, it));
        ensure!(agree(values, &contents.sums) && variances_agree, "its bins have been changed");
        let job = Job { version, fingerprint, inputs, part: None };
        Ok(Stored { job, metadata: self.metadata, axes: self.axes, contents })
    }
}

impl Storage {
    fn contents(&self, shape: Vec<usize>) -> Result<Contents> {
        let weighted = !self.variances.is_empty();
        let sums = |values: &[f64]| {
            let mut sums = Sums::default();
            for (bin, &value) in values.iter().enumerate().filter(|(_, value)| **value != 0.0) {
                let is_count = value.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&value);
                ensure!(is_count || weighted && value.abs() < MAX_SUM, "bin {bin} is out of range");
                sums.add(bin, value);
            }
            Ok(sums)
        };
        let squares = weighted.then(|| sums(&self.variances)).transpose()?;
        Ok(Contents { shape, sums: sums(&self.values)?, squares })
    }
}

struct Each<F>(F);

impl<'de, F: FnMut(&str, Stored) -> Result> Visitor<'de> for Each<F> {
    /// The names, or what is wrong with a file whose JSON is sound.
    type Value = Result<BTreeSet<String>>;

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("histograms by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut outcome, mut seen) = (Ok(()), BTreeSet::new());
        while let Some((name, share)) = map.next_entry::<String, Share>()? {
            let shown = name.escape_debug();
            if !seen.insert(name.clone()) {
                return Err(de::Error::custom(format_args!("`{shown}` is there twice")));
            }
            if outcome.is_ok() {
                let taken = share.checked().and_then(|stored| (self.0)(&name, stored));
                outcome = taken.context(|| format!("histogram `{shown}`"));
            }
        }
        Ok(outcome.map(|()| seen))
    }
}

/// Parses the JSON within a string, with no copy of the string.
fn exact_from_string<'de, D: Deserializer<'de>>(from: D) -> Result<Exact, D::Error> {
    struct Within;

    impl Visitor<'_> for Within {
        type Value = Exact;

        fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
            to.write_str("a string of exact sums")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Exact, E> {
            serde_json::from_str(text)
                .map_err(|error| E::custom(format_args!("in its sums: {error}")))
        }
    }

    from.deserialize_str(Within)
}

fn sums_by_bin<'de, D: Deserializer<'de>>(from: D) -> Result<[Sums; 2], D::Error> {
    struct ByBin;

    impl<'de> Visitor<'de> for ByBin {
        type Value = [Sums; 2];

        fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
            to.write_str("sums by bin")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<[Sums; 2], A::Error> {
            let mut both = <[Sums; 2]>::default();
            while let Some((bin, parts)) = map.next_entry::<usize, [Vec<f64>; 2]>()? {
                if bin >= MAX_BINS || parts.iter().flatten().any(|part| part.abs() > MAX_SUM) {
                    return Err(de::Error::custom(format_args!("bin {bin} is out of range")));
                }
                for (sums, parts) in both.iter_mut().zip(parts) {
                    parts.into_iter().for_each(|part| sums.add(bin, part));
                }
            }
            Ok(both)
        }
    }

    from.deserialize_map(ByBin)
}

/// The numbers of nested arrays, in order.
fn flattened<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f64>, D::Error> {
    let mut numbers = Vec::new();
    Flatten(&mut numbers).deserialize(from)?;
    Ok(numbers)
}

struct Flatten<'a>(&'a mut Vec<f64>);

impl<'de> DeserializeSeed<'de> for Flatten<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Flatten<'_> {
    type Value = ();

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("a number or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while array.next_element_seed(Flatten(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        if self.0.len() == MAX_BINS {
            return Err(E::custom(format_args!(
                "a histogram is over the limit of {MAX_BINS} bins"
            )));
        }
        self.0.push(number);
        Ok(())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }
}
