//! Reading a source whose files include a pipe, in a way that lets the job stop.
//!
//! Opening or reading a pipe waits for its writer, and nothing portable ends that wait. So such a
//! source reads on a thread of its own, and the job waits for that thread, which it can give up.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::error::{Context, Error, ErrorKind, Result};
use crate::module::{Hook, Instance, Item, NextPiece, Record, Transition};
use crate::run::pool::STACK_BYTES;
use crate::run::status::Status;

/// The thread reads for this long whenever it is asked, which spares small events a wake-up each,
/// and bounds the memory of those that wait.
const TURN: Duration = Duration::from_millis(1);
/// Between two looks at whether the job is stopping.
const TICK: Duration = Duration::from_millis(10);
/// Ctrl-C and batch systems signal the pipe's writer too, and its death may be seen first: as a
/// broken event, an error or a plain end. So at the input's end the job waits this long for a signal.
const SIGNAL_LAG: Duration = Duration::from_millis(100);
/// An event is held back for this long at most, to see whether the input's end follows it.
const PEEK: Duration = Duration::from_millis(1);

/// Whether reading `path` can wait for another program. A terminal or a socket counts too.
pub fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Whether a `read` that ended with `error` was given up because the job wants no more events.
pub(super) fn is_stop(error: &Error, status: &Status) -> bool {
    error.kind() == ErrorKind::Interrupted && status.refuses_input()
}

type Source = Box<dyn Instance>;
type Read = Result<Option<Record<Item>>>;

struct Reply {
    read: Read,
    /// It comes back with the last event of a turn.
    source: Option<Source>,
}

/// Stands in for the source's reading instance.
pub(super) struct PipeReader {
    /// `None` while the thread has it.
    source: Option<Source>,
    /// Started by the first `read`. It ends when these are dropped and its own `read` has returned.
    thread: Option<(Sender<Source>, Receiver<Reply>)>,
    /// What the next `read` returns, if that is known.
    peeked: Option<Read>,
    reads_left: u64,
    /// False while the source is in a piece that is an ordinary file.
    may_be_in_pipe: bool,
    status: Arc<Status>,
}

impl PipeReader {
    /// It never reads ahead past `most_reads`, where the source could be left waiting for nothing.
    pub fn new(source: Source, most_reads: u64, status: Arc<Status>) -> Self {
        Self {
            source: Some(source),
            thread: None,
            peeked: None,
            reads_left: most_reads,
            may_be_in_pipe: true,
            status,
        }
    }

    fn start_thread(&self) -> Result<(Sender<Source>, Receiver<Reply>)> {
        let (lend, lent) = crossbeam_channel::unbounded();
        let (reply, replies) = crossbeam_channel::unbounded();
        // The caller is in the source's span, and so should the lines be that the source logs.
        let (mut left, span) = (self.reads_left, tracing::Span::current());
        let serve = move || {
            let _inside = span.enter();
            lent.iter().for_each(|source| read_for_a_turn(source, &mut left, &reply));
        };
        let builder = std::thread::Builder::new().name("reader".into()).stack_size(STACK_BYTES);
        builder.spawn(serve).context(|| "cannot start a thread")?;
        Ok((lend, replies))
    }

    fn check_wanted(&self) -> Result {
        match self.status.refuses_input() {
            true => Err(Error::new("the job is stopping").with_kind(ErrorKind::Interrupted)),
            false => Ok(()),
        }
    }

    /// What the source reads next, if it does within `patience`.
    fn receive(&mut self, patience: Duration) -> Result<Option<Read>> {
        if self.thread.is_none() {
            self.thread = Some(self.start_thread()?);
        }
        let (lend, replies) = self.thread.as_ref().expect("it has been started");
        if let Some(source) = self.source.take() {
            // Should the thread be gone, the wait below says so.
            _ = lend.send(source);
        }
        let Reply { read, source } = match replies.recv_timeout(patience) {
            Ok(reply) => reply,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => crate::bail!("its thread has ended"),
        };
        self.source = source;
        if self.may_be_in_pipe && !matches!(read, Ok(Some(_))) {
            let since = Instant::now();
            while since.elapsed() < SIGNAL_LAG && !self.status.refuses_input() {
                std::thread::sleep(TICK);
            }
        }
        Ok(Some(read))
    }
}

fn read_for_a_turn(mut source: Source, left: &mut u64, replies: &Sender<Reply>) {
    let since = Instant::now();
    loop {
        let read = Error::catch(|| source.read());
        *left = left.saturating_sub(matches!(read, Ok(Some(_))).into());
        if !matches!(read, Ok(Some(_))) || *left == 0 || since.elapsed() >= TURN {
            _ = replies.send(Reply { read, source: Some(source) });
            return;
        }
        _ = replies.send(Reply { read, source: None });
    }
}

impl Instance for PipeReader {
    /// A source that is still waiting in `read` gets no `end_job`.
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        while self.source.is_none()
            && let Some((_, replies)) = &self.thread
            && let Ok(reply) = replies.recv_timeout(10 * TICK)
        {
            self.source = reply.source;
        }
        self.source.as_mut().map_or(Ok(()), |source| source.hook(transition, hook))
    }

    fn begin_piece(&mut self, piece: &mut NextPiece<'_>) -> Result {
        self.may_be_in_pipe = is_pipe(piece.file());
        let source = self.source.as_mut().expect("it has come back with the last piece's end");
        source.begin_piece(piece)
    }

    fn read(&mut self) -> Read {
        let read = loop {
            if let Some(read) = self.peeked.take() {
                break read;
            }
            self.check_wanted()?;
            self.peeked = self.receive(TICK)?;
        };
        self.reads_left = self.reads_left.saturating_sub(matches!(read, Ok(Some(_))).into());
        if self.reads_left > 0 && matches!(read, Ok(Some(_))) {
            self.peeked = self.receive(PEEK)?;
        }
        // An event too is dropped, since it may be one that its writer did not finish.
        self.check_wanted()?;
        read
    }
}
