//! What `inspect` says of a HepMC file.

use std::path::Path;

use beamfence::inspect::{Description, Inspect};
use beamfence::{Result, bail};

use super::line::Marker;
use super::split::{MAX_BANNER, MAX_LINE, Splitter};
use super::weights::Rows;
use super::{HepMc, Item};
use crate::io::input::Text;
use crate::io::weights::instance;

impl Inspect for HepMc {
    fn recognize(path: &Path) -> Result {
        let mut text = Text::open(path)?;
        while text.line() <= MAX_BANNER + 1
            && let Some(line) = text.peek_line(MAX_LINE)?
        {
            if Marker::of(line.trim_ascii_end()).is_some() {
                return Ok(());
            }
            let length = line.len();
            text.consume_line(length);
        }
        bail!("no line near its start begins a HepMC listing")
    }

    fn describe(path: &Path, _: Option<&str>) -> Result<Description> {
        let mut description = Description::default();
        let (mut splitter, mut rows) = (Splitter::new(Text::open(path)?, false), Rows::default());
        let mut count = 0;
        while let Some(event) = splitter.next_event()? {
            let format = event.format.name();
            let item = Item::new(event, &mut rows)?;
            let (parsed, layout) = item.parsed()?;
            if count == 0 {
                description.fact("Format", format).fact("Weights", parsed.weights.len());
                if let Some(Some(name)) = layout.by_row.get(layout.nominal) {
                    description.fact("Nominal weight", name);
                }
            }
            count += 1;
        }
        description.parameter("files", [path])?.events(count);
        description.single_row(instance::NOMINAL).single_row(instance::NAMED);
        Ok(description)
    }
}
