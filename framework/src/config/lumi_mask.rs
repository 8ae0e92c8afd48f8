//! The luminosity blocks that a job is to run, from a file in CMS's format: `{"RUN": [[FIRST, LAST]]}`.

use std::fmt;
use std::path::PathBuf;

use serde::de::{Deserializer, Error as _, MapAccess, Visitor};

use crate::error::{Context, Result};
use crate::id::LumiId;
use crate::module::read_text;

#[derive(Debug)]
pub(crate) struct LumiMask {
    pub file: PathBuf,
    /// Each with its first and its last block. They are sorted, and do not overlap.
    pub ranges: Vec<(LumiId, LumiId)>,
}

impl LumiMask {
    pub fn read(file: PathBuf) -> Result<Self> {
        let text = read_text(&file)?;
        let mut json = serde_json::Deserializer::from_str(&text);
        let listed = json.deserialize_map(Runs).and_then(|listed| json.end().map(|()| listed));
        let mut ranges = listed.context(|| {
            format!("{} is no mask such as {{\"1\": [[1, 20], [25, 25]]}}", file.display())
        })?;
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps {
                kept.1 = kept.1.max(next.1);
            }
            overlaps
        });
        Ok(Self { file, ranges })
    }

    pub fn contains(&self, at: LumiId) -> bool {
        let begun = self.ranges.partition_point(|(first, _)| *first <= at);
        self.ranges[..begun].last().is_some_and(|(_, last)| at <= *last)
    }
}

/// Takes each entry as it comes: in a map, a run that is there twice would lose its first ranges.
struct Runs;

impl<'de> Visitor<'de> for Runs {
    type Value = Vec<(LumiId, LumiId)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a list of ranges for each run")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut runs: A) -> Result<Self::Value, A::Error> {
        let mut ranges = Vec::new();
        while let Some((run, blocks)) = runs.next_entry::<u32, Vec<(u32, u32)>>()? {
            for (first, last) in blocks {
                if first > last {
                    let problem = format_args!("[{first}, {last}] of run {run} is backwards");
                    return Err(A::Error::custom(problem));
                }
                ranges.push((LumiId { run, lumi: first }, LumiId { run, lumi: last }));
            }
        }
        Ok(ranges)
    }
}
