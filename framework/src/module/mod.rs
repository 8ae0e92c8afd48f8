//! What module authors see: the traits, the contexts that they are given, and the registry.

mod batches;
pub mod bulk;
mod catalog;
mod choice;
mod chunks;
mod columns;
mod commit;
mod cost;
mod draft;
mod event;
mod file_names;
mod foreign;
mod hook;
mod in_place;
mod input_files;
mod input_names;
pub mod inspect;
mod instance;
#[cfg(feature = "cli")]
mod leftovers;
mod output_file;
mod outputs;
mod params;
mod part;
mod pieces;
#[cfg(feature = "cli")]
mod probe;
mod promise;
mod registry;
mod resume;
mod rng;
mod setup;
pub mod tally;
mod task;
mod traits;
mod trips;

pub use batches::{Batch, BatchLimits, Batches};
pub(crate) use catalog::Catalog;
pub use choice::Implementation;
pub use chunks::Chunks;
pub(crate) use columns::Narrowed;
pub use columns::{ColumnPicker, Consumed};
pub(crate) use commit::Commit;
pub(crate) use cost::CostMeter;
#[cfg(feature = "cli")]
pub(crate) use draft::{Lock, folder_of, try_lock};
pub use event::{Acquire, Event, Written};
pub(crate) use event::{EventData, Header, Products};
pub(crate) use file_names::read_text;
pub use hook::{Counter, Hook, Merged};
pub(crate) use hook::{Level, Totals, Transition};
pub use input_files::SkippedFile;
pub(crate) use input_files::{FileRules, InputFiles};
pub use input_names::{InputNames, TableNames};
pub(crate) use instance::{
    Acquired, AnyConditions, Given, Instance, Item, OWN_TYPE, State, erase_item,
};
#[cfg(feature = "cli")]
pub(crate) use leftovers::Leftovers;
pub use output_file::OutputFile;
pub(crate) use outputs::{OutputKind, ThreadPart};
pub use outputs::{ParallelOutput, UnorderedOutput};
pub(crate) use params::unknown_parameter;
#[cfg(feature = "cli")]
pub(crate) use part::AnyPartFormat;
pub use part::{Origin, Part, PartFormat};
pub use pieces::{NextPiece, Piece, Split};
pub(crate) use promise::Latch;
pub use promise::Promise;
pub use registry::Registry;
pub(crate) use registry::{Built, ModuleType, Role};
pub use rng::Rng;
pub(crate) use rng::RunKey;
pub(crate) use setup::{Common, Declarations, Environment, Want};
pub use setup::{JobInfo, Setup};
pub(crate) use task::{Helpers, ModuleTask};
pub use traits::*;
pub use trips::AsyncEvent;
pub(crate) use trips::{AsyncCall, LentModule, Pause};
