//! A program's own subscriber sees which event and module each log line comes from.

use std::io::Write;

use tracing::Level;

use crate::harness::isolated;
use crate::pipeline::{Log, Pipeline, then};

struct Lines(Log<String>);

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).trim().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn spans_name_the_event_and_the_module_and_are_not_made_above_debug_level() {
    isolated(&["debug", "info"], |level| {
        let (level, lines): (Level, _) = (level.parse().unwrap(), Log::new());
        let log = lines.clone();
        let logger =
            tracing_subscriber::fmt().with_max_level(level).with_writer(move || Lines(log.clone()));
        logger.without_time().with_level(false).with_target(false).with_ansi(false).init();
        let say = |event: u64, what: &str| {
            // Not one of the first, which are timed in any case.
            if event == 9 {
                tracing::info!("{what}");
            }
            Ok(())
        };
        let mut pipeline = Pipeline::new("sim");
        pipeline.analyzer("plain", move |_| move |event| say(event.id().event, "analyze"));
        pipeline.external("work", move |_| {
            move |event| {
                event.queue().zeros::<u32>(1)?;
                then(move |event, _| say(event.id().event, "produce"))
            }
        });
        pipeline.output("out", move |_| move |event| say(event.id().event, "write"));
        pipeline.set("process.events=20 process.streams=1").run();
        let expected = [("outputs.out", "write"), ("plain", "analyze"), ("work", "produce")].map(
            |(label, what)| match level {
                Level::DEBUG => format!(
                    "event{{run=1 lumi=1 number=9 stream=0}}:module{{label={label}}}: {what}"
                ),
                _ => what.to_owned(),
            },
        );
        let mut expected = expected.to_vec();
        expected.sort();
        assert_eq!(lines.sorted(), expected);
    });
}
