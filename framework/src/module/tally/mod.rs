//! Tallies: the products of a run or a luminosity block, made from its events.
//!
//! A tally is a small table of counts, sums, minima and maxima. Sums are exact and are rounded once,
//! so it has the same bits at any threads and streams, and after the parts of shards are merged.
//!
//! | To | Start at |
//! |---|---|
//! | Make one in a producer | [`Tally`], [`Setup::produces_tally`](crate::Setup::produces_tally) |
//! | Write one | [`Setup::consumes_tally`](crate::Setup::consumes_tally), [`Ledger`] |
//! | Use one in later events | [`Lagged`] |

mod book;
mod cells;
mod declare;
mod exact;
mod lagged;
mod ledger;
mod read;
mod share;
mod stored;

pub(crate) use book::Book;
#[cfg(feature = "cli")]
pub(crate) use book::SavedBook;
pub use declare::{Per, Tally};
// For the bundled histograms. They are no part of the stable API.
#[doc(hidden)]
pub use exact::{ExactSum, sum_and_error};
pub use lagged::{Earlier, Lagged, LaggedToken};
pub use ledger::{Ledger, Tallied};
pub use read::TallyToken;
pub(crate) use share::TallyShare;
pub use share::{PutTally, Share};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/runs-and-blocks.md")]
struct Manual;
