//! Happens-before checking: finds a race even where this run's order gave the right values.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::backend::Access;
use crate::error::{Error, Result};

const PAGE_BITS: u32 = 14;

/// For each stream, how many of its operations are known to have ended.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock(BTreeMap<usize, u64>);

impl Clock {
    pub fn advance(&mut self, stream: usize, count: u64) {
        let known = self.0.entry(stream).or_default();
        *known = count.max(*known);
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|(&stream, &count)| self.advance(stream, count));
    }

    fn covers(&self, record: &Record) -> bool {
        self.0.get(&record.stream).is_some_and(|&count| count > record.operation)
    }
}

struct Record {
    access: Access,
    stream: usize,
    operation: u64,
    module: Arc<str>,
}

/// The accesses that the host has not seen end. An older one precedes everything issued from now on.
#[derive(Default)]
pub(super) struct Races {
    pub host: Clock,
    pages: HashMap<u64, Vec<Record>>,
}

impl Races {
    /// `waited` is what the stream has waited for.
    pub fn check(
        &mut self,
        (stream, operation): (usize, u64),
        waited: &Clock,
        module: &str,
        accesses: &[Access],
    ) -> Result {
        let module: Arc<str> = module.into();
        for access in accesses.iter().filter(|access| access.bytes > 0) {
            for page in
                access.address >> PAGE_BITS..=(access.address + access.bytes - 1) >> PAGE_BITS
            {
                let records = self.pages.entry(page).or_default();
                records.retain(|record| !self.host.covers(record));
                let unordered =
                    |record: &&Record| record.stream != stream && !waited.covers(record);
                if let Some(other) =
                    records.iter().filter(unordered).rfind(|it| it.access.conflicts_with(access))
                {
                    let verb = |write| if write { "writes" } else { "reads" };
                    return Err(Error::device(format_args!(
                        "data race: module `{module}` {} memory that module `{}` {} on another \
                         stream, and nothing orders the two",
                        verb(access.write),
                        other.module,
                        verb(other.access.write)
                    )));
                }
                records.push(Record { access: *access, stream, operation, module: module.clone() });
            }
        }
        Ok(())
    }
}
