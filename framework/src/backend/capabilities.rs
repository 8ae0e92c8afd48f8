//! What a driver can do. The layers above ask this, and not which back end they are on.

use super::Backend;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capabilities {
    /// It runs kernels on a GPU. If not, it runs them on the host, from their source or through their
    /// Rust twins, which need the length of every buffer beside its address.
    pub runs_cuda: bool,
    /// A command has run by the time that the call which issues it returns. Such a driver has
    /// nothing to wait for, and gains nothing from graphs.
    pub runs_at_once: bool,
    /// It checks each command's accesses against those in flight, and so must be told them with
    /// [`Driver::announce`](super::Driver::announce). It finds more if fresh memory is poisoned and
    /// changes hands often.
    pub checks_accesses: bool,
    /// A memory checker can find an overrun, if each buffer is an allocation of its own.
    pub has_memory_checker: bool,
    /// It wants an event's memory back before the event's fence, to show what fences prevent. Its
    /// memory stays allocated, so the mistake is reported and harms nothing.
    pub ignores_fences: bool,
}

impl Backend {
    /// Those of every driver of this kind, for decisions that are made before one is open.
    pub(crate) fn capabilities(self) -> Capabilities {
        let none = Capabilities::default();
        match self {
            Self::Cuda => Capabilities { runs_cuda: true, has_memory_checker: true, ..none },
            Self::Cpu => Capabilities { runs_at_once: true, ..none },
            Self::Sim => Capabilities { checks_accesses: true, ..none },
        }
    }
}
