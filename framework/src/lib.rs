//! Runs a graph of modules over a stream of independent events, on CPU threads and GPUs.
//!
//! | To | Start at |
//! |---|---|
//! | Write a module | [`Module`], then [`Producer`], [`Filter`], [`Analyzer`], [`ExternalWork`] or [`AsyncProducer`] |
//! | Declare its inputs, products and kernels | [`Setup`] |
//! | Write events out | [`Output`], or on all threads [`ParallelOutput`] and [`UnorderedOutput`] |
//! | Take many events in one call | [`bulk`], or [`Setup::batches`] for an engine or a service |
//! | Record GPU work | [`device::Queue`] |
//! | Define a product | [`table!`], or [`Product`] |
//! | Test it, with or without a GPU | [`testing::Harness`] |
//! | Run a job from Rust | [`Job`], or [`embed::Pipeline`] to feed it your own values |
//!
//! `use beamfence::prelude::*;` brings in what most modules need.

// What only the command line reads is checked in builds that have it.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod backend;
#[cfg(feature = "cli")]
pub mod cli;
mod config;
pub mod device;
mod digest;
pub mod embed;
mod error;
mod host;
mod id;
mod markup;
mod module;
mod own_lines;
mod plan;
pub mod plot;
mod plugin;
mod product;
#[cfg(feature = "cli")]
mod report;
mod run;
#[cfg(feature = "cli")]
mod scan;
mod sync;
pub mod testing;

pub use backend::Backend;
pub use config::Config;
pub use error::{Context, Error, ErrorKind, Result};
pub use id::{EventId, LumiId};
pub use module::{
    Acquire, Analyzer, Conditions, Counter, Event, ExternalFilter, ExternalWork, Filter, Hook,
    Instances, JobInfo, Merged, Module, NoParams, Output, OutputFile, Producer, Promise, Record,
    Registry, Rng, Setup, Source, Written,
};
pub use module::{AsyncEvent, AsyncFilter, AsyncProducer};
pub use module::{Batch, BatchLimits, Batches, Implementation};
pub use module::{Chunks, ParallelOutput, UnorderedOutput};
pub use module::{ColumnPicker, Consumed, Origin, Part, PartFormat, tally};
pub use module::{InputNames, TableNames};
pub use module::{NextPiece, Piece, Split};
pub use module::{bulk, inspect};
pub use product::{
    AnyToken, DeviceTableToken, Download, Forms, Input, Optional, Product, PutToken, RowsToken,
    TableToken, Tag, Token, Upload, table,
};
pub use product::{Shareable, spare};

pub use run::ahead;
pub use run::{Control, Job, Summary};

/// The parts of a [`Summary`].
pub mod summary {
    pub use crate::module::SkippedFile;
    pub use crate::run::{
        Choice, CutCounts, DeviceFigures, EventCounts, Latency, ModuleFigures, PathCounts,
        SteadyState,
    };
}

/// What most modules need: `use beamfence::prelude::*;`.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::Deserialize;

    pub use crate::device::{
        Buffer, Done, Grid, HostBuffer, In, Kernel, Out, Pending, Queue, Rows, Value,
    };
    pub use crate::{
        Acquire, Analyzer, Conditions, Context, Error, Event, EventId, ExternalFilter,
        ExternalWork, Filter, Hook, Instances, LumiId, Module, NoParams, Optional, Output,
        Producer, Product, PutToken, Record, Registry, Result, Setup, Source, Tag, Token, Written,
        bail, cuda, ensure,
    };
    pub use crate::{AsyncEvent, AsyncFilter, AsyncProducer};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/writing-modules.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/resuming.md")]
#[doc = include_str!("../../docs/waiting.md")]
#[doc = include_str!("../../docs/tables.md")]
#[doc = include_str!("../../docs/bulk.md")]
#[doc = include_str!("../../docs/batches.md")]
#[doc = include_str!("../../docs/datasets.md")]
struct Manual;
