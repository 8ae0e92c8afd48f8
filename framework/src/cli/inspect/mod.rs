//! `inspect`: what a job would see of a file.

mod report;
mod text;

use std::io::IsTerminal;
use std::path::PathBuf;

use serde_json::json;

use self::report::{Choice, Report};
use self::text::{Length, escaped, escaped_lines};
use super::terminal::{print, say};
use crate::Registry;
use crate::error::{Error, Result};

/// The version of what `--json` prints.
const FORMAT: u32 = 1;

#[derive(clap::Args, Debug)]
pub(super) struct Inspect {
    /// Input files of any format, which is told by their content
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Shows this tree, and not the one that a job would choose
    #[arg(long, value_name = "NAME")]
    tree: Option<String>,
    /// Shows only these tables, in full, such as Jet or 'HLT*'; may be repeated
    #[arg(long = "table", value_name = "PATTERN")]
    tables: Vec<String>,
    /// Prints JSON, which also has the configuration of the job that wrote a file
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let choice = Choice { tree: self.tree.as_deref(), tables: &self.tables };
        // What goes through a pipe may be searched, so nothing is missing from it.
        let is_short = std::io::stdout().is_terminal() && self.tables.is_empty();
        let length = if is_short { Length::Short } else { Length::Full };
        let (mut documents, mut failures, mut gap) = (Vec::new(), Vec::new(), "");
        for path in &self.files {
            match Report::new(registry, path, &choice) {
                Ok(report) if self.json => documents.push(serde_json::to_value(report)?),
                Ok(report) => {
                    print(format_args!("{gap}{}", text::page(&report, length)))?;
                    gap = "\n";
                }
                Err(error) => {
                    // Most sources name the file themselves.
                    let (file, mut error) = (path.display().to_string(), error.to_string());
                    if !error.starts_with(&format!("{file}:")) {
                        error = format!("{}: {error}", escaped(&file));
                    }
                    failures.push(escaped_lines(&error));
                    documents.push(json!({ "file": file, "error": error }));
                }
            }
        }
        if self.json {
            let whole = json!({ "format": FORMAT, "files": documents });
            print(escaped_lines(&format!("{whole:#}\n")))?;
        }
        let last = failures.pop();
        failures.iter().for_each(|failure| say(format_args!("error: {failure}")));
        last.map_or(Ok(()), |failure| Err(Error::new(failure)))
    }
}
