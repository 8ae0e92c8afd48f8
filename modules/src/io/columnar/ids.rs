//! The run, the block and the number that a file gives an event.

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
}
