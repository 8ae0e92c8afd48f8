//! The command line, as a user meets it.

mod commands;
mod logging;
mod manual;
mod pipelines;
mod pipes;
mod run;
mod scaffold;
mod signals;
#[path = "../support/mod.rs"]
mod support;

use support::folder::{Folder, expect};

/// Ten events, of which the even ones are written.
const JOB: &str = r#"
process.events = 10
source.type = "Empty"
modules.even = { type = "Prescale", every = 2 }
modules.dice.type = "Random"
paths.half = ["even", "dice"]
outputs.rolls = { type = "Csv", file = "rolls.csv", products = ["dice"], select = ["half"] }
"#;
