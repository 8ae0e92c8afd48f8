//! Getting the `Arrays` source its columns from Python.

use std::sync::Arc;

use beamfence::Result;
use beamfence::table::ColumnData;
use beamfence_modules::hosted::{ArrayColumn, ArrayListing, ArrayValues, Arrays};
use serde::Deserialize;

use crate::bridge::Bridge;

pub struct PythonArrays(pub Arc<Bridge>);

#[derive(Deserialize)]
struct Listed {
    events: u64,
    columns: Vec<(Vec<String>, String, bool)>,
    left_out: Vec<(String, String)>,
}

impl Arrays for PythonArrays {
    fn list(&self) -> Result<ArrayListing> {
        let reply = self.0.ask("listing", ().into())?;
        let Listed { events, columns, left_out } = serde_json::from_str(&reply.text)?;
        let column = |(path, kind, is_list): (_, String, _)| {
            Ok(ArrayColumn { path, kind: kind.parse()?, is_list })
        };
        Ok(ArrayListing {
            events,
            columns: columns.into_iter().map(column).collect::<Result<_>>()?,
            left_out,
        })
    }

    fn copy(&self, positions: &[usize]) -> Result<ArrayValues> {
        let mut columns = self.0.ask("columns", positions.into())?.columns;
        let offsets = match columns.split_off(positions.len()).pop() {
            Some(ColumnData::U64(offsets)) => Some(offsets),
            _ => None,
        };
        Ok(ArrayValues { columns, offsets })
    }
}
