//! The one error type, and the place in a file that an error points at.

mod suggest;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::suggest::suggest;

/// The result of anything that can fail in beamfence.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The configuration or the command line is wrong, and no event was run.
    Config,
    /// A module, an input or an output failed.
    Module,
    /// A device faulted. This always ends the job.
    Device,
    /// A module, a promise or a kernel ran past `process.timeout`.
    Timeout,
    /// The job was asked to stop.
    Interrupted,
}

/// An error with a message for the user. `?` makes one from any standard error.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    parameter: Option<String>,
    /// The parameter's text, and the bytes of it that are wrong.
    marked: Option<(String, Range<usize>)>,
    place: Option<Place>,
    is_bad_event: bool,
    ends_job: bool,
}

impl Error {
    /// An error with this message. See also [`bail!`](crate::bail) and [`ensure!`](crate::ensure).
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind: ErrorKind::Module,
            message: message.to_string(),
            parameter: None,
            marked: None,
            place: None,
            is_bad_event: false,
            ends_job: false,
        }))
    }

    /// An error from [`Output::write`](crate::Output::write) about one event's own values, of which
    /// the output has kept nothing. Under `on_error = "skip"` it fails that event, and not the job.
    pub fn bad_event(problem: impl fmt::Display) -> Self {
        let mut error = Self::new(problem);
        error.0.is_bad_event = true;
        error
    }

    /// An error about one of a module's parameters. From `new`, it points at that key in the file.
    pub fn parameter(key: &str, problem: impl fmt::Display) -> Self {
        let mut error = Self::new(format_args!("`{key}` {problem}"));
        error.0.parameter = Some(key.to_owned());
        error
    }

    /// For an error about a [`parameter`](Self::parameter) that is a string: has it point at these
    /// `bytes` of the string's `text`.
    #[must_use]
    pub fn marking(mut self, text: &str, bytes: Range<usize>) -> Self {
        self.0.marked = Some((text.to_owned(), bytes));
        self
    }

    /// For a fault of the module itself, which `on_error = "skip"` must not pass over.
    #[doc(hidden)]
    #[must_use]
    pub fn ending_job(mut self) -> Self {
        self.0.ends_job = true;
        self
    }

    /// The message alone, without the place in a file.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Puts `context` before the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(message).with_kind(ErrorKind::Config)
    }

    pub(crate) fn device(message: impl fmt::Display) -> Self {
        Self::new(message).with_kind(ErrorKind::Device)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Points the error at `place`, unless it points somewhere already.
    pub(crate) fn at(mut self, place: &Place) -> Self {
        self.0.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Points the error at what it has marked in its parameter, given where `find` says that a text
    /// stands. If no file spells the text out, as with escapes or `--set`, it is shown below the place.
    pub(crate) fn at_mark<'p>(mut self, find: impl FnOnce(&str) -> Option<&'p Place>) -> Self {
        let Some((text, span)) = &self.0.marked else { return self };
        let Some(place) = find(text).and_then(|string| string.of_part(text, span)) else {
            return self;
        };
        self.0.marked = None;
        self.at(&place)
    }

    /// Marks the error as being about the parameter at the dotted `key`.
    pub(crate) fn about(mut self, key: String) -> Self {
        self.0.parameter = Some(key);
        self
    }

    pub(crate) fn is_bad_event(&self) -> bool {
        self.0.is_bad_event
    }

    pub(crate) fn ends_job(&self) -> bool {
        self.0.ends_job
    }

    pub(crate) fn parameter_key(&self) -> Option<&str> {
        self.0.parameter.as_deref()
    }

    /// Runs `work`, and turns a panic in it into an error.
    #[inline]
    pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
            .unwrap_or_else(|payload| Err(Self::from_panic(&*payload)))
    }

    /// Like [`catch`](Self::catch), for work that can only fail by panicking.
    #[inline]
    pub(crate) fn catch_panic(work: impl FnOnce()) -> Result {
        Self::catch(|| {
            work();
            Ok(())
        })
    }

    #[cold]
    fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::new(format_args!("panicked: {text}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.place.iter().try_for_each(|place| place.fmt(f))?;
        self.0.marked.iter().try_for_each(|(text, span)| show_line(f, text, span))
    }
}

// `unwrap` and a `main` that returns an error print with `Debug`, so it is the readable form too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

impl From<Error> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

/// Adds to an error what was being done when it happened.
pub trait Context<T>: sealed::Sealed {
    /// Puts `context()` before the error's message.
    fn context<C: fmt::Display>(self, context: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<C: fmt::Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().context(context()))
    }
}

mod sealed {
    pub trait Sealed {}
    impl<T, E> Sealed for Result<T, E> {}
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return ::core::result::Result::Err($crate::Error::new(::std::format!($($message)+)))
    };
}

/// Returns an [`Error`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($message)+),
        }
    };
}

/// A text that settings come from: a file, or an argument on the command line.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub name: String,
    pub text: String,
    /// What the relative paths in the text are relative to.
    pub directory: PathBuf,
    /// Files have lines; an argument is shown whole.
    pub is_file: bool,
}

/// A range of bytes in an [`Origin`]. The default is nowhere, and prints nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    pub origin: Option<Arc<Origin>>,
    pub span: Range<usize>,
}

impl Place {
    pub fn directory(&self) -> &Path {
        self.origin.as_ref().map_or(Path::new(""), |origin| &origin.directory)
    }

    /// Whether it begins at `other`, or later in the same text.
    pub fn follows(&self, other: &Self) -> bool {
        let both = self.origin.as_ref().zip(other.origin.as_ref());
        both.is_some_and(|(a, b)| Arc::ptr_eq(a, b)) && self.span.start >= other.span.start
    }

    /// For the place of a string: that of a `part` of its `text`, if the file has that line as it is.
    fn of_part(&self, text: &str, part: &Range<usize>) -> Option<Self> {
        let origin = self.origin.as_ref().filter(|origin| origin.is_file)?;
        let start = text.get(..part.start)?.rfind('\n').map_or(0, |at| at + 1);
        let line = text[start..].lines().next()?;
        let mut found = origin.text.get(self.span.clone())?.match_indices(line);
        let (Some((at, _)), None) = (found.next(), found.next()) else { return None };
        let first = self.span.start + at + part.start - start;
        Some(Self { origin: self.origin.clone(), span: first..first + part.len() })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(origin) = &self.origin else { return Ok(()) };
        write!(f, "\n --> {}", origin.name)?;
        let before = origin.text.get(..self.span.start).filter(|_| origin.is_file);
        let Some(before) = before else { return Ok(()) };
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        write!(f, ":{}:{column}", before.matches('\n').count() + 1)?;
        show_line(f, &origin.text, &self.span)
    }
}

/// Writes the line of `text` in which `span` begins, and marks under that.
fn show_line(f: &mut fmt::Formatter<'_>, text: &str, span: &Range<usize>) -> fmt::Result {
    const WIDTH: usize = 100;
    let Some((before, after)) = text.split_at_checked(span.start) else { return Ok(()) };
    let left = before.rsplit('\n').next().unwrap_or_default();
    let column = left.chars().count() + 1;
    let left: String = left.chars().skip(column.saturating_sub(WIDTH)).collect();
    let right: String = after.lines().next().unwrap_or_default().chars().take(WIDTH).collect();
    let marked = right.char_indices().take_while(|(at, _)| *at < span.len()).count();
    let shown = format!("{left}{right}").replace(char::is_control, " ");
    let (indent, marks) = (" ".repeat(left.chars().count()), "^".repeat(marked.max(1)));
    write!(f, "\n  | {shown}\n  | {indent}{marks}")
}
