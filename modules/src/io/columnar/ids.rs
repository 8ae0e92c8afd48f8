//! The run, the block and the number that a file gives an event.

use std::ops::Range;

use beamfence::{Error, LumiId, Record, Result};

/// Each is `None` if the file has no such column.
pub struct Ids {
    pub run: Option<Result<u32>>,
    pub lumi: Option<Result<u32>>,
    pub event: Option<Result<u64>>,
}

impl Ids {
    pub const FIRST_LUMI: LumiId = LumiId { run: 1, lumi: 1 };

    /// A bad one fails only its own event, so `item` gets the error to keep for `produce`. An event
    /// whose run or block is bad stays in the `last`, so that none is made up for it.
    #[inline(always)]
    pub fn record<T>(self, last: &mut LumiId, item: impl FnOnce(Option<Error>) -> T) -> Record<T> {
        let (has_lumi, mut error) = (self.run.is_some() || self.lumi.is_some(), None);
        match (self.run.unwrap_or(Ok(1)), self.lumi.unwrap_or(Ok(1))) {
            (Ok(run), Ok(lumi)) => *last = LumiId { run, lumi },
            (Err(bad), _) | (_, Err(bad)) => error = Some(bad),
        }
        let event = self.event.transpose().unwrap_or_else(|bad| {
            error.get_or_insert(bad);
            None
        });
        let mut record = Record::new(item(error));
        if has_lumi {
            record = record.with_lumi(*last);
        }
        match event {
            Some(event) => record.with_number(event),
            None => record,
        }
    }

    /// Like [`record`](Self::record), for several `events` of these columns.
    pub fn add_records(
        [runs, lumis]: [Option<&[u32]>; 2],
        numbers: Option<&[u64]>,
        events: Range<usize>,
        last: &mut LumiId,
        records: &mut Vec<Record<()>>,
    ) {
        let lumi = move |event: usize| LumiId {
            run: runs.map_or(1, |runs| runs[event]),
            lumi: lumis.map_or(1, |lumis| lumis[event]),
        };
        *last = events.clone().next_back().map_or(*last, lumi);
        records.extend(events.map(move |event| {
            let mut record = Record::new(());
            if runs.is_some() || lumis.is_some() {
                record = record.with_lumi(lumi(event));
            }
            match numbers {
                Some(numbers) => record.with_number(numbers[event]),
                None => record,
            }
        }));
    }
}
