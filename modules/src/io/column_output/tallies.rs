//! The columns of a file with a row for each run or luminosity block.

use beamfence::prelude::*;
use beamfence::table::{Column, ColumnType, Table};
use beamfence::tally::{Ledger, Per, Tallied, TallyToken};
use serde_json::Value;

use super::metadata::{Metadata, key};
use super::names::{Field, Fields, Naming, owner, prefixed};

pub type Ledgers = Vec<(Tag, Ledger)>;

/// The tallies that an output writes.
pub struct Tallies(Vec<(Tag, TallyToken)>);

impl Tallies {
    pub fn consume(tags: &[Tag], setup: &mut Setup) -> Result<Self> {
        let consume = |tag: &Tag| Ok((tag.clone(), setup.consumes_tally(tag)?));
        tags.iter().map(consume).collect::<Result<_>>().map(Self)
    }

    /// The first that is of runs, or of blocks.
    pub fn first(&self, per: Per) -> Option<&Tag> {
        self.0.iter().find(|(_, token)| token.tally().per() == per).map(|(tag, _)| tag)
    }

    /// The fields for those of runs, or of blocks.
    pub fn fields(&self, per: Per, naming: Naming) -> Result<Vec<Field>> {
        let id = |name: &str| Field { name: name.into(), kind: ColumnType::U32, is_list: false };
        let mut fields = Fields::default();
        fields.add(id("run"), "the run")?;
        if per == Per::Lumi {
            fields.add(id(naming.lumi()), "the luminosity block")?;
        }
        for (tag, token) in self.0.iter().filter(|(_, token)| token.tally().per() == per) {
            for (column, kind) in token.tally().schema().iter() {
                let name = match naming.keeps_input && tag.label() == "source" {
                    true => naming.allowed(column),
                    false => naming.allowed(&prefixed(tag.as_str(), column)),
                };
                let field = Field { name, kind, is_list: token.tally().rows() > 1 };
                fields.add(field, owner(tag.as_str(), column))?;
            }
        }
        Ok(fields.all)
    }

    /// For each one's tag, the names of its columns, as JSON.
    pub fn listed(&self) -> String {
        let columns = |(tag, token): &(Tag, TallyToken)| {
            (tag.to_string(), token.tally().schema().iter().map(|(name, _)| name).collect())
        };
        Value::Object(self.0.iter().map(columns).collect()).to_string()
    }

    /// For `end_job`.
    pub fn ledgers(&self, hook: &Hook) -> Result<Ledgers> {
        self.0.iter().map(|(tag, token)| Ok((tag.clone(), hook.tally(token)?))).collect()
    }
}

/// Adds the ledgers themselves, for `merge`. A part must have them. Any other file does without if
/// they take over `most_bytes`, and cannot be added to others then.
pub fn add_exact_sums(metadata: &mut Metadata, ledgers: &Ledgers, most_bytes: usize) -> Result {
    let exact = serde_json::to_string(ledgers)?;
    if exact.len() <= most_bytes {
        metadata.push((key::EXACT, exact));
    } else if metadata.iter().any(|(key, _)| *key == key::PART) {
        let most = most_bytes >> 20;
        bail!(
            "the exact sums are over the {most} MiB that a part can hold; write each tally to a `Csv` output"
        );
    }
    Ok(())
}

/// Calls `write` for each run, or each block, with the values of [`Tallies::fields`].
pub fn for_each_period(
    ledgers: &Ledgers,
    per: Per,
    mut write: impl FnMut(&[Column]) -> Result,
) -> Result {
    let ledgers = ledgers.iter().map(|(_, ledger)| ledger).filter(|it| it.tally().per() == per);
    let mut padded = Vec::from_iter(ledgers.clone().cloned());
    for ledger in &mut padded {
        ledgers.clone().for_each(|other| ledger.pad_to(other));
    }
    let mut periods = Vec::from_iter(padded.iter().map(Ledger::iter));
    loop {
        let row: Vec<Tallied> =
            periods.iter_mut().filter_map(Iterator::next).collect::<Result<_>>()?;
        let Some(first) = row.first() else { return Ok(()) };
        let ids = Vec::from_iter([first.run()].into_iter().chain(first.lumi()));
        let values = row.iter().flat_map(|it| (0..).map_while(|index| it.table().column(index)));
        write(&Vec::from_iter(ids.chunks(1).map(Column::U32).chain(values)))?;
    }
}
