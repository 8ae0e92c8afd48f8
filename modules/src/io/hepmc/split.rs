//! Cuts a HepMC file into the texts of its events. This is the serial part, so it looks only for
//! the lines that start an event or end a listing.

use std::sync::Arc;

use beamfence::Result;
use memchr::memmem::Finder;

use super::parse::parse;
use crate::io::input::{Text, excerpt};

/// The longest text of one event, in bytes. A central lead-lead collision has about 30 MiB.
const MAX_EVENT: usize = 256 << 20;
/// The longest line outside an event, in bytes.
const MAX_LINE: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Asciiv3,
    GenEvent,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Asciiv3 => "Asciiv3",
            Self::GenEvent => "IO_GenEvent",
        }
    }

    /// Whether `line` is this format's `START` or `END` line.
    fn has_marker(self, line: &[u8], which: &str) -> bool {
        line == format!("HepMC::{}-{which}_EVENT_LISTING", self.name()).as_bytes()
    }
}

/// One event, not yet parsed.
pub(crate) struct EventText {
    pub file: Arc<str>,
    pub first_line: u64,
    pub format: Format,
    pub number: u64,
    /// Whole lines, of which the first is the `E` line.
    pub text: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// A listing must follow: the file has just begun, or a version line has announced one.
    Before,
    Listing(Format),
    After,
}

pub(super) struct Splitter {
    text: Text,
    file: Arc<str>,
    state: State,
    /// Whether the file may end after any whole event.
    may_lack_end: bool,
    event_line: Finder<'static>,
    marker_line: Finder<'static>,
}

impl Splitter {
    pub fn new(text: Text, accept_unfinished: bool) -> Self {
        // Real samples lack the end line. Only in a plain file could that hide a cut between events.
        let may_lack_end = accept_unfinished || text.is_compressed();
        let (event_line, marker_line) = (Finder::new("\nE "), Finder::new("\nHepMC::"));
        Self {
            file: text.name().into(),
            text,
            state: State::Before,
            may_lack_end,
            event_line,
            marker_line,
        }
    }

    pub fn next_event(&mut self) -> Result<Option<EventText>> {
        let mut in_comment = false;
        loop {
            let at = self.text.line();
            let Some(whole) = self.text.peek_line(MAX_LINE)? else { return self.end() };
            let (line, length) = (whole.trim_ascii_end(), whole.len());
            let started = [Format::Asciiv3, Format::GenEvent].into_iter();
            let mut started = started.filter(|format| format.has_marker(line, "START"));
            let mut problem = None;
            match (self.state, line) {
                (State::Listing(format), [b'E', b' ', rest @ ..]) => {
                    let word = rest.trim_ascii().split(|&byte| byte == b' ').next();
                    let word = word.unwrap_or_default();
                    match str::from_utf8(word).ok().and_then(|word| word.parse().ok()) {
                        Some(number) => return self.cut(format, number).map(Some),
                        None => problem = Some(format!("{} is no event number", excerpt(word))),
                    }
                }
                // Weight names, tools and attributes of the run.
                (_, []) | (State::Listing(_), [b'W' | b'N' | b'T' | b'A', b' ', ..]) => {}
                (State::Listing(_), [b'W']) => {}
                (State::Listing(format), _) if format.has_marker(line, "END") => {
                    self.state = State::After;
                }
                (State::Listing(_), _) => {
                    problem = Some(format!(
                        "expected an event or the end of the listing, but found {}; \
                         the file is truncated or corrupt here",
                        excerpt(line)
                    ));
                }
                _ if line.starts_with(b"HepMC::Version") => self.state = State::Before,
                (_, b"HepMC::IO_GenEvent-COMMENT") => in_comment = true,
                _ => match started.next() {
                    Some(format) => self.state = State::Listing(format),
                    None if in_comment && !line.starts_with(b"HepMC::") => {}
                    None => {
                        problem = Some(format!(
                            "expected a HepMC listing (Asciiv3 or IO_GenEvent), but found {}",
                            excerpt(line)
                        ));
                    }
                },
            }
            if let Some(problem) = problem {
                return Err(self.text.error(at, problem));
            }
            self.text.consume_line(length);
        }
    }

    fn end(&self) -> Result<Option<EventText>> {
        let problem = match self.state {
            State::After => return Ok(None),
            State::Before => "the file ends before its listing starts; it is empty or truncated",
            State::Listing(_) => "the file ends without an END_EVENT_LISTING line; it is truncated",
        };
        Err(self.text.error(self.text.last_line(), problem))
    }

    /// Takes the event that starts the window.
    fn cut(&mut self, format: Format, number: u64) -> Result<EventText> {
        let first_line = self.text.line();
        let mut searched = 0;
        let length = loop {
            let window = self.text.window();
            let next = self.event_line.find(&window[searched..]).map(|at| searched + at);
            let event = &window[searched..next.unwrap_or(window.len())];
            let end = self.marker_line.find(event).map(|at| searched + at).or(next);
            if end.unwrap_or(window.len()) >= MAX_EVENT {
                let problem = format!("the event is over the limit of {} MiB", MAX_EVENT >> 20);
                return Err(self.text.error(first_line, problem));
            }
            if let Some(end) = end {
                break end + 1;
            }
            searched = window.len().saturating_sub(self.marker_line.needle().len());
            if !self.text.read_more()? {
                return self.cut_last(format, number);
            }
        };
        Ok(self.take(length, format, number))
    }

    /// Takes the event that ends a file with no end line, if it is whole.
    fn cut_last(&mut self, format: Format, number: u64) -> Result<EventText> {
        let last_line = self.text.last_line();
        let event = self.take(self.text.window().len(), format, number);
        let problem = if event.text.contains(&b'\r') && !event.text.contains(&b'\n') {
            "the lines end in CR alone; convert them to LF".to_owned()
        } else if !event.text.ends_with(b"\n") {
            format!("the file ends inside event {number}; it is truncated")
        } else if let Err(error) = parse(&event) {
            format!("the file ends inside event {number}; it is truncated or corrupt ({error})")
        } else if !self.may_lack_end {
            format!(
                "no END_EVENT_LISTING line follows event {number}, so the file looks truncated; \
                 if no event is missing, set source.accept_unfinished = true"
            )
        } else {
            tracing::warn!(
                "{} has no END_EVENT_LISTING line; it ends with event {number}",
                self.file
            );
            self.state = State::After;
            return Ok(event);
        };
        Err(self.text.error(last_line, problem))
    }

    fn take(&mut self, length: usize, format: Format, number: u64) -> EventText {
        let (first_line, text) = (self.text.line(), self.text.window()[..length].to_vec());
        self.text.consume(length);
        EventText { file: self.file.clone(), first_line, format, number, text }
    }
}
