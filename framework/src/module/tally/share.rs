//! Making a tally: what each event adds to it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::book::Book;
use super::cells::Cells;
use super::declare::Tally;
use crate::error::Result;
use crate::module::{Event, Setup};
use crate::product::{Product, PutToken, Tag};

/// A share is added up in its event once it has this many entries for each of the tally's rows. So
/// the work that is left for the job's one writing task does not grow with the event.
const ENTRIES_PER_ROW: usize = 4;

/// The right to add to one tally, from [`Setup::produces_tally`].
#[derive(Clone, Debug)]
pub struct PutTally {
    tally: Tally,
    pub(crate) tag: Tag,
    out: PutToken<TallyShare>,
}

/// What one event adds to a tally. None of it counts before [`put`](Self::put).
#[derive(Debug)]
#[must_use = "a share counts only once it is put"]
pub struct Share<'t> {
    pub(crate) token: &'t PutTally,
    pub(crate) product: TallyShare,
}

/// The product that carries a share to the event's end.
#[derive(Debug, Default)]
pub(crate) struct TallyShare {
    /// The entries that have not been added up: a row for each, and a value for each column.
    rows: SmallVec<[usize; 2]>,
    values: SmallVec<[f64; 8]>,
    added: Option<Cells>,
}

impl Product for TallyShare {}

impl TallyShare {
    pub(super) fn add_to(&self, cells: &mut Cells, tally: &Tally) {
        for (&row, values) in self.rows.iter().zip(self.values.chunks(tally.columns.len())) {
            cells.add_row(tally, row, values);
        }
        if let Some(added) = &self.added {
            cells.merge(tally, added);
        }
    }
}

impl PutTally {
    /// An empty share, for one event.
    pub fn share(&self) -> Share<'_> {
        Share { token: self, product: TallyShare::default() }
    }
}

impl Share<'_> {
    /// Adds one value to each column of `row`, which is 0 unless the tally has several. To leave a
    /// column as it is, give 0 for a count or a sum, infinity for a minimum, and minus infinity for a
    /// maximum. Any other value must be a number within ±1e200. After an error, nothing is added.
    pub fn add(&mut self, row: usize, values: &[f64]) -> Result {
        let (tally, product) = (&self.token.tally, &mut self.product);
        tally.check_values(row, values)?;
        if product.added.is_none() && product.rows.len() == ENTRIES_PER_ROW * tally.rows {
            product.added = Some(Cells::new(tally));
        }
        match &mut product.added {
            Some(added) => added.add_row(tally, row, values),
            None => {
                product.rows.push(row);
                product.values.extend_from_slice(values);
            }
        }
        Ok(())
    }

    /// Hands it over. It counts unless the module then fails. An event puts at most one.
    ///
    /// An async module passes [`event.as_event()`](crate::AsyncEvent::as_event).
    pub fn put(self, event: &mut Event<'_>) -> Result {
        event.put(&self.token.out, self.product)
    }
}

impl Setup<'_> {
    /// Declares the tally `label:instance`, a product of each run or luminosity block. `instance` is
    /// empty for the unnamed one. It is made of the events that the module runs for.
    pub fn produces_tally(&mut self, instance: &str, tally: Tally) -> Result<PutTally> {
        tally.check()?;
        let tag = Tag::from(self.label()).with_instance(instance);
        match self.common.books.iter().find(|book| book.tag == tag) {
            Some(book) => crate::ensure!(
                book.tally == tally,
                "it declares the tally `{tag}` in two different ways"
            ),
            None => self.common.books.push(Arc::new(Book::new(tag.clone(), tally.clone()))),
        }
        Ok(PutTally { tally, tag, out: self.produces_as(instance) })
    }
}
