//! Which log lines are shown, and how.

use std::fmt;
use std::io::Write;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::terminal::say;
use crate::run::{SPAN_TARGET, log_origin};

/// Writes each line to a new `log`, unless the program has a subscriber of its own.
pub(super) fn start<W: Write + 'static>(level: Level, log: fn() -> W) {
    let wishes = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
    // A later directive replaces an earlier one for the same target. Spans slow a job down, and these
    // lines do not need them, so they are made only for a filter that names one.
    let usual = format!("{level},{SPAN_TARGET}=off");
    let filter = EnvFilter::try_new(format!("{usual},{wishes}")).unwrap_or_else(|error| {
        say(format_args!("warning: RUST_LOG is ignored, since `{wishes}` is no filter: {error}"));
        EnvFilter::new(usual)
    });
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false);
    _ = logger.with_writer(log).event_format(Line).try_init();
}

/// `warning: text`, as compilers write it. Information has no prefix.
struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        out.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        })?;
        // The framework's own lines name the module and the event where that matters.
        if !event.metadata().target().starts_with("beamfence::")
            && let Some(origin) = log_origin()
        {
            write!(out, "{origin}: ")?;
        }
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
