//! Cuts a HepMC file into the texts of its events. This is the serial part, so within an event it
//! looks at little more than the first letter of each line.
//!
//! An error from here ends the job. What is wrong with one event is left for its parser to find.

use std::sync::Arc;

use beamfence::{Error, Result, spare};

use super::extent::Extent;
use super::line::{Format, Kind, Marker, is_text};
use super::parse::is_whole;
use super::words::Words;
use crate::io::input::{Text, excerpt};

/// The longest text of one event, in bytes. A central lead-lead collision has about 30 MiB.
const MAX_EVENT: usize = 256 << 20;
/// How far the end of a longer event is sought, in bytes, so that the job can go on after it.
const MAX_SKIPPED: usize = 1 << 30;
/// The longest line outside an event, in bytes.
pub(super) const MAX_LINE: usize = 16 << 20;
/// The most lines of other text, such as a generator's banner, before a file's first listing.
pub(super) const MAX_BANNER: u64 = 10_000;

/// One event, not yet parsed.
pub(crate) struct EventText {
    pub file: Arc<str>,
    pub first_line: u64,
    pub format: Format,
    /// `None` if its `E` line is lost or bad.
    pub number: Option<u64>,
    /// The unit that holds if the event states none.
    pub in_mev: bool,
    pub names: Option<NameLine>,
    /// Whole lines. Empty if the event is over the limit.
    pub text: Vec<u8>,
}

impl EventText {
    /// The lines with their numbers, and without white space at their ends.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', &self.text).map(move |end| {
            self.text[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end()
        });
        (self.first_line..).zip(lines)
    }

    pub fn error(&self, line: u64, problem: impl std::fmt::Display) -> Error {
        Error::new(format_args!("{}:{line}: {problem}", self.file))
    }
}

impl Drop for EventText {
    fn drop(&mut self) {
        spare::give(std::mem::take(&mut self.text));
    }
}

pub(super) fn too_long() -> String {
    format!("the event is over the limit of {} MiB", MAX_EVENT >> 20)
}

/// The line that names an event's weights.
#[derive(Clone)]
pub(crate) struct NameLine {
    pub number: u64,
    pub text: Arc<[u8]>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// A listing must follow: the file has just begun, or a version line has announced one.
    Before,
    Open,
    Closed,
}

/// What the events of one listing take from the lines before them.
struct Listing {
    format: Format,
    in_mev: bool,
    names: Option<NameLine>,
    has_events: bool,
    /// Whether its first event has a `W` line.
    has_weights: Option<bool>,
}

impl Listing {
    fn new(format: Format) -> Self {
        Self { format, in_mev: false, names: None, has_events: false, has_weights: None }
    }
}

pub(super) struct Splitter {
    text: Text,
    file: Arc<str>,
    state: State,
    /// The latest one.
    listing: Option<Listing>,
    /// Whether a listing may end after any whole event.
    may_lack_end: bool,
    /// The error for the first line of a banner, in case no listing follows.
    banner: Option<Error>,
    has_warned_of_text: bool,
    has_warned_of_end: bool,
    has_warned_of_weights: bool,
}

impl Splitter {
    pub fn new(text: Text, accept_unfinished: bool) -> Self {
        Self {
            file: text.name().into(),
            // Real samples lack the end line. Only in a plain file could that hide a cut between events.
            may_lack_end: accept_unfinished || text.is_compressed(),
            text,
            state: State::Before,
            listing: None,
            banner: None,
            has_warned_of_text: false,
            has_warned_of_end: false,
            has_warned_of_weights: false,
        }
    }

    /// For a first look at a file that is going to be read again.
    pub fn without_warnings(self) -> Self {
        Self {
            has_warned_of_text: true,
            has_warned_of_end: true,
            has_warned_of_weights: true,
            ..self
        }
    }

    pub fn next_event(&mut self) -> Result<Option<EventText>> {
        let mut in_comment = false;
        loop {
            let Some(whole) = self.text.peek_line(MAX_LINE)? else { return self.end() };
            let (length, line) = (whole.len(), whole.trim_ascii_end());
            let format = self.listing.as_ref().map_or(Format::Asciiv3, |listing| listing.format);
            match (Kind::of(line, format), self.state) {
                (Kind::Marker, _) => {
                    let Some(marker) = Marker::of(line) else {
                        return Err(self.unexpected(length));
                    };
                    in_comment = marker == Marker::Comment && self.state != State::Open;
                    self.marker(marker)?;
                }
                (Kind::Unused, _) => {}
                _ if in_comment => {}
                (Kind::Unknown, State::Open) => self.skip_text(0..length),
                (Kind::Weights | Kind::Names, State::Open) => {
                    let (text, number) = (line.into(), self.text.line());
                    self.listing().names = Some(NameLine { number, text });
                }
                // HepMC3 reads on after an end line.
                (_, State::Open) | (Kind::Event | Kind::Particle | Kind::Vertex, State::Closed) => {
                    self.state = State::Open;
                    match self.cut(format)? {
                        Some(event) => return Ok(Some(event)),
                        None => continue,
                    }
                }
                (Kind::Event, State::Before) => return Err(self.unexpected(length)),
                _ if !is_text(line) => return Err(self.unexpected(length)),
                _ if self.listing.is_some() => self.skip_text(0..length),
                _ => {
                    let error = self.unexpected(length);
                    if self.text.line() > MAX_BANNER {
                        return Err(error);
                    }
                    self.banner = Some(error);
                }
            }
            self.text.consume_line(length);
        }
    }

    fn listing(&mut self) -> &mut Listing {
        self.listing.as_mut().expect("a listing has started")
    }

    fn marker(&mut self, marker: Marker) -> Result {
        match (marker, self.state) {
            (Marker::Start(format), _) => {
                if self.state == State::Open && self.listing().has_events {
                    self.accept_missing_end(self.text.line())?;
                }
                (self.state, self.listing) = (State::Open, Some(Listing::new(format)));
                self.banner = None;
            }
            (Marker::End, State::Open) => self.state = State::Closed,
            (Marker::Version, State::Closed) => self.state = State::Before,
            _ => {}
        }
        Ok(())
    }

    /// The error for the window's first line, or for the banner that led to it.
    fn unexpected(&mut self, length: usize) -> Error {
        let found = excerpt(self.text.window()[..length].trim_ascii_end());
        let problem = match self.state {
            State::Open => format!(
                "expected an event or the end of the listing, but found {found}; \
                 the file is truncated or corrupt here"
            ),
            _ => format!("expected a HepMC listing (Asciiv3 or IO_GenEvent), but found {found}"),
        };
        self.banner.take().unwrap_or_else(|| self.text.error(self.text.line(), problem))
    }

    /// Warns, once in a file, of the line that has these bytes of the window.
    fn skip_text(&mut self, place: std::ops::Range<usize>) {
        if !std::mem::replace(&mut self.has_warned_of_text, true) {
            let (file, line) = (&self.file, self.text.line_at(place.start));
            let found = excerpt(self.text.window()[place].trim_ascii_end());
            tracing::warn!("{file}:{line}: skipping {found}, and any other line that is not HepMC");
        }
    }

    fn end(&mut self) -> Result<Option<EventText>> {
        let line = self.text.last_line();
        let has_events = self.listing.as_ref().is_some_and(|listing| listing.has_events);
        let problem = match self.state {
            State::Closed => return Ok(None),
            State::Open if has_events => {
                self.accept_missing_end(line)?;
                self.state = State::Closed;
                return Ok(None);
            }
            State::Open => "the file ends without an END_EVENT_LISTING line; it is truncated",
            State::Before => "the file ends before its listing starts; it is empty or truncated",
        };
        Err(self.banner.take().unwrap_or_else(|| self.text.error(line, problem)))
    }

    fn accept_missing_end(&mut self, line: u64) -> Result {
        if !self.may_lack_end {
            let problem = "no END_EVENT_LISTING line follows the last event, so the listing looks \
                           truncated; if no event is missing, set source.accept_unfinished = true";
            return Err(self.text.error(line, problem));
        }
        if !std::mem::replace(&mut self.has_warned_of_end, true) {
            tracing::warn!("{}:{line}: a listing ends with no END_EVENT_LISTING line", self.file);
        }
        Ok(())
    }

    /// Takes the event that starts the window. `None` if it was only a line of units.
    fn cut(&mut self, format: Format) -> Result<Option<EventText>> {
        let first_line = self.text.line();
        let Listing { in_mev, names, .. } = self.listing();
        let (in_mev, names, file) = (*in_mev, names.clone(), self.file.clone());
        let mut event =
            EventText { file, first_line, format, number: None, in_mev, names, text: Vec::new() };
        let window = self.text.window();
        if window.starts_with(b"E") {
            let length = memchr::memchr2(b'\n', b'\r', window).unwrap_or(window.len());
            event.number = Words::new(&window[..length], format).event_number().ok();
        }
        let mut extent = Extent::new(format);
        let scan = self.scan(&mut extent, &event)?;
        let length = extent.end.saturating_sub(scan.dropped);
        if scan.dropped == 0 && length <= MAX_EVENT {
            event.text = spare::take(length);
            event.text.extend_from_slice(&self.text.window()[..length]);
            self.note_header(&extent, &mut event);
        }
        if extent.is_only_units() && !event.text.is_empty() {
            let words = &mut Words::new(event.text.trim_ascii_end(), format);
            words.is_mev().map_err(|error| event.error(first_line, error))?;
            self.text.consume(length);
            return Ok(None);
        }
        self.text.consume(length);
        if scan.may_be_cut && !is_whole(&event) {
            return Err(self.truncated(&event, self.text.line()));
        }
        self.listing().has_events = true;
        if event.number.is_some() {
            self.note_weights(extent.has_weights, first_line);
        }
        Ok(Some(event))
    }

    /// No count shows that a `W` line is lost, and to HepMC3 its event then weighs 1.
    fn note_weights(&mut self, has_weights: bool, line: u64) {
        if *self.listing().has_weights.get_or_insert(has_weights) != has_weights
            && !std::mem::replace(&mut self.has_warned_of_weights, true)
        {
            tracing::warn!(
                "{}:{line}: only some events have a `W` line; the others weigh 1, or fail if \
                 several weights are named",
                self.file
            );
        }
    }

    /// Widens the window until it holds the line after the event.
    fn scan(&mut self, extent: &mut Extent, event: &EventText) -> Result<Scan> {
        // These count from the start of the event, of which `dropped` bytes have left the window.
        let (mut start, mut searched, mut dropped) = (0, 0, 0);
        loop {
            let window = self.text.window();
            let (mut unknown, mut next) = (None, None);
            for end in memchr::memchr_iter(b'\n', &window[searched - dropped..]) {
                let place = start..searched + end + 1;
                start = place.end;
                let Some(from) = place.start.checked_sub(dropped) else {
                    extent.reach(place.end);
                    continue;
                };
                let line = window[from..place.end - dropped].trim_ascii_end();
                let kind = Kind::of(line, event.format);
                if kind == Kind::Unknown {
                    unknown.get_or_insert(from..from + line.len());
                }
                if !extent.goes_on(kind, line, place) {
                    next = Some((kind, Marker::of(line)));
                    break;
                }
            }
            searched = dropped + window.len();
            if let Some(place) = unknown {
                self.skip_text(place);
            }
            if let Some((kind, marker)) = next {
                let may_be_cut = kind == Kind::Marker && marker != Some(Marker::End);
                return Ok(Scan { dropped, may_be_cut });
            }
            if searched > MAX_SKIPPED {
                return Err(event.error(event.first_line, too_long()));
            }
            if searched > MAX_EVENT + MAX_LINE {
                // The last lines stay, unless they are long, since they may name the next weights.
                let keep = extent.end.max(dropped);
                let keep = if searched - keep > MAX_LINE { searched } else { keep };
                self.text.consume(keep - dropped);
                dropped = keep;
            }
            if !self.text.read_more()? {
                let may_be_cut = self.is_last_event(event, start.saturating_sub(dropped))?;
                return Ok(Scan { dropped, may_be_cut });
            }
        }
    }

    /// At the end of the file: whether nothing follows the event. The window has no line end from
    /// `start` on.
    fn is_last_event(&self, event: &EventText, start: usize) -> Result<bool> {
        let last = self.text.window()[start..].trim_ascii_end();
        match Kind::of(last, event.format) {
            _ if last.is_empty() && start > 0 => Ok(true),
            Kind::Event | Kind::Marker if start > 0 => Ok(false),
            _ if last.contains(&b'\r') => {
                Err(event.error(event.first_line, "the lines end in CR alone; convert them to LF"))
            }
            _ => Err(self.truncated(event, self.text.last_line())),
        }
    }

    /// Takes an event's units and names, which hold until others come.
    fn note_header(&mut self, extent: &Extent, event: &mut EventText) {
        if let Some(place) = extent.units.clone()
            && let Ok(is_mev) =
                Words::new(event.text[place].trim_ascii_end(), event.format).is_mev()
        {
            self.listing().in_mev = is_mev;
        }
        if let Some(place) = extent.names.clone() {
            let number = self.text.line_at(place.start);
            event.names =
                Some(NameLine { number, text: event.text[place].trim_ascii_end().into() });
            self.listing().names.clone_from(&event.names);
        }
    }

    fn truncated(&self, event: &EventText, line: u64) -> Error {
        let which = event.number.map_or("an event".to_owned(), |number| format!("event {number}"));
        self.text.error(line, format_args!("the listing ends inside {which}; it is truncated"))
    }
}

struct Scan {
    /// The bytes of an event that is over the limit which have left the window.
    dropped: usize,
    /// Whether neither another event nor an end line follows.
    may_be_cut: bool,
}
