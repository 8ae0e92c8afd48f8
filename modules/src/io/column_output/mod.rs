//! What an output of files with named columns needs, whatever their format: naming the columns,
//! getting their values from events and tallies, and saying which job wrote them.

mod batches;
mod events;
mod joined;
pub(super) mod metadata;
mod names;
mod tallies;

pub(super) use self::batches::{Batches, Encoder};
pub(super) use self::events::{EventColumns, Gatherer};
pub(super) use self::joined::{Joined, check_columns, starts_with};
pub(super) use self::metadata::{Metadata, Stored, key};
pub(super) use self::names::{Field, Naming, WrittenAs};
pub(super) use self::tallies::{Ledgers, Tallies, add_exact_sums, for_each_period};
