//! The `Arrays` output.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence::{ParallelOutput, TableToken};
use serde_json::Value;

use crate::buffers::{Buffers, describe, id_schema};
use crate::pieces::{Piece, Pieces};

/// The source's table of single values. Its columns stand beside the event's number, as in NanoAOD.
const OWN_COLUMNS: &str = "source:event";

/// Hands tables to the Python program that runs the job, as an Awkward array with a record for each event.
#[derive(Deserialize, JsonSchema)]
pub struct Params {
    /// The tags of the tables.
    products: Vec<Tag>,
}

pub struct ArraysOutput {
    pieces: Arc<Pieces>,
    label: String,
    layout: String,
    tables: Vec<Optional<TableToken>>,
    /// Those of the piece that is being filled.
    buffers: Vec<Vec<u8>>,
    events: usize,
}

/// `Muon` for `source:Muon`, and `vertices_assignment` for `vertices:assignment`.
fn field_of(tag: &Tag) -> String {
    tag.as_str().strip_prefix("source:").unwrap_or(tag.as_str()).replace(':', "_")
}

/// A wildcard passes over `source` if that only repeats columns of the source's other tables.
fn chosen(products: &[Tag], setup: &Setup) -> Result<Vec<Tag>> {
    let (mut tags, unnamed) = (setup.tables_matching(products)?, Tag::from("source"));
    let Some(names) = setup.input_names()?.filter(|_| !products.contains(&unnamed)) else {
        return Ok(tags);
    };
    let columns_of = |tag| names.tables.get(tag).into_iter().flat_map(|table| &table.columns);
    let others = tags.iter().filter(|tag| **tag != unnamed).flat_map(columns_of);
    let others: HashSet<_> = others.collect();
    if names.tables.contains_key(&unnamed) && columns_of(&unnamed).all(|it| others.contains(it)) {
        tags.retain(|tag| *tag != unnamed);
    }
    Ok(tags)
}

impl Module for ArraysOutput {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let Some(pieces) = setup.provided::<Pieces>() else {
            bail!("only a job that Python runs can take arrays; use a `Parquet` or `Root` output")
        };
        let mut owners = HashMap::<_, _>::from_iter(
            id_schema().iter().map(|it| (it.0.to_owned(), "the event's id".to_owned())),
        );
        let (mut layout, mut tables) = (vec![describe(None, &id_schema(), true)], Vec::new());
        for tag in chosen(&params.products, setup)? {
            let (table, is_one_row) =
                (setup.consumes_table(&tag)?, setup.has_one_row(&tag)? == Some(true));
            let name = (tag.as_str() != OWN_COLUMNS || !is_one_row).then(|| field_of(&tag));
            let columns = || table.schema().iter().map(|(name, _)| name.to_owned()).collect();
            for field in name.clone().map_or_else(columns, |name| vec![name]) {
                if let Some(other) = owners.insert(field.clone(), format!("`{tag}`")) {
                    let problem = format_args!(
                        "would give {other} and `{tag}` one name, `{field}`; leave one out, or give its module another label"
                    );
                    return Err(Error::parameter("products", problem));
                }
            }
            layout.push(describe(name.as_deref(), table.schema(), is_one_row));
            tables.push(table.optional());
        }
        let (label, layout) = (setup.label().to_owned(), Value::from(layout).to_string());
        pieces.labels.lock().insert(label.clone());
        Ok(Self { pieces, label, layout, tables, buffers: Vec::new(), events: 0 })
    }

    fn end_job(&mut self, _: &mut Hook) -> Result {
        // An output without events is an empty array, but no piece.
        if self.events > 0 || self.pieces.step.is_none() {
            self.end_piece();
        }
        self.pieces.wait_for_python();
        Ok(())
    }
}

impl ArraysOutput {
    fn end_piece(&mut self) {
        let (label, layout) = (self.label.clone(), self.layout.clone());
        self.pieces.add(Piece { label, layout, buffers: std::mem::take(&mut self.buffers) });
        self.events = 0;
    }
}

impl ParallelOutput for ArraysOutput {
    type Preparer = Vec<Optional<TableToken>>;
    type Prepared = Buffers;

    fn preparer(&self) -> Self::Preparer {
        self.tables.clone()
    }

    fn prepare(tables: &mut Self::Preparer, event: &Written) -> Result<Buffers> {
        let mut buffers = Buffers::new(1);
        buffers.add_numbers([event.position()].into_iter());
        buffers.add_ids([event.id()].into_iter());
        for token in &*tables {
            match event.get(token).map_err(Error::bad_event)? {
                Some(table) => buffers.add_whole_table(table)?,
                None => buffers.add_missing(token.required().schema()),
            }
        }
        Ok(buffers)
    }

    fn write(&mut self, event: Buffers) -> Result {
        if self.events == 0 {
            self.buffers = event.iter().map(<[u8]>::to_vec).collect();
        } else {
            self.buffers
                .iter_mut()
                .zip(event.iter())
                .for_each(|(all, own)| all.extend_from_slice(own));
        }
        self.events += 1;
        if Some(self.events) == self.pieces.step {
            self.end_piece();
        }
        Ok(())
    }
}
