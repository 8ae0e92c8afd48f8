//! The two formats, and the kinds of line in them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Asciiv3,
    GenEvent,
}

impl Format {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Asciiv3 => "Asciiv3",
            Self::GenEvent => "IO_GenEvent",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Starts with `HepMC::`.
    Marker,
    Event,
    Units,
    /// Asciiv3's `W`: values within an event, and names between events.
    Weights,
    /// IO_GenEvent's `N`.
    Names,
    Vertex,
    Particle,
    /// A blank line, a comment, or a part of the format that no product needs.
    Unused,
    /// Other text, which HepMC3 skips with a warning.
    Unknown,
    /// Not text, or run together with its letter. Skipping it could lose a unit or a weight.
    Damaged,
}

const MARKER: &[u8] = b"HepMC::";

impl Kind {
    /// `line` has no white space at its end.
    #[inline]
    pub fn of(line: &[u8], format: Format) -> Self {
        let [letter, rest @ ..] = line else { return Self::Unused };
        let kind = match (letter, format) {
            (b'P', _) => Self::Particle,
            (b'V', _) => Self::Vertex,
            (b'E', _) => Self::Event,
            (b'U', _) => Self::Units,
            (b'W', Format::Asciiv3) => Self::Weights,
            (b'N', Format::GenEvent) => Self::Names,
            // A file may have been cut within the word.
            (b'H', _)
                if line.starts_with(MARKER) || (line.len() > 1 && MARKER.starts_with(line)) =>
            {
                return Self::Marker;
            }
            (b'#', _)
            | (b'A' | b'T' | b'N', Format::Asciiv3)
            | (b'C' | b'H' | b'F', Format::GenEvent) => return Self::Unused,
            _ if is_text(line) => return Self::Unknown,
            _ => return Self::Damaged,
        };
        match rest.first() {
            None | Some(b' ' | b'\t') => kind,
            Some(b'0'..=b'9' | b'-') if kind == Self::Event => kind,
            Some(_) => Self::Damaged,
        }
    }
}

pub(super) fn is_text(line: &[u8]) -> bool {
    // Escape starts the colours of a generator's banner.
    line.iter().all(|byte| !byte.is_ascii_control() || b"\t\r\x1b".contains(byte))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marker {
    Version,
    Start(Format),
    End,
    /// Free text follows, up to the next marker.
    Comment,
}

impl Marker {
    pub fn of(line: &[u8]) -> Option<Self> {
        let known = [
            ("Version", Self::Version),
            ("Asciiv3-START_EVENT_LISTING", Self::Start(Format::Asciiv3)),
            ("IO_GenEvent-START_EVENT_LISTING", Self::Start(Format::GenEvent)),
            ("Asciiv3-END_EVENT_LISTING", Self::End),
            ("IO_GenEvent-END_EVENT_LISTING", Self::End),
            ("IO_GenEvent-COMMENT", Self::Comment),
        ];
        let rest = line.strip_prefix(MARKER)?;
        let (word, marker) =
            known.into_iter().find(|(word, _)| rest.starts_with(word.as_bytes()))?;
        // What is run together with a start line would be the listing's first line.
        (rest.len() == word.len() || !matches!(marker, Self::Start(_))).then_some(marker)
    }
}
