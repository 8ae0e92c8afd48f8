//! The log of all jobs in the process, kept until Python passes it to `logging`.

use std::io::{self, Write};
use std::sync::Once;

use beamfence::cli::hosted;
use parking_lot::Mutex;
use pyo3::prelude::*;

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// It gets each message in one write.
struct Log;

impl Write for Log {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        MESSAGES.lock().push(String::from_utf8_lossy(message).trim_end().to_owned());
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn capture() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| hosted::log_to(|| Log));
}

#[pyfunction]
pub fn take_log() -> Vec<String> {
    std::mem::take(&mut MESSAGES.lock())
}
