//! Which bytes of the device's memory hold no value yet, for checked kernels.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::backend::emulator::Reach;
use crate::backend::{Access, Move, host};

/// For each allocation, its size and the address of as many flags. A flag is used by whoever may use
/// its byte, so flags race no more than the memory does.
#[derive(Default)]
pub(super) struct Unwritten(Mutex<BTreeMap<u64, (u64, u64)>>);

impl Unwritten {
    /// Without memory for its flags, an allocation counts as written.
    pub fn add(&self, address: u64, bytes: u64) {
        self.0.lock().extend(host::allocate(bytes).map(|flags| (address, (bytes, flags))));
    }

    /// # Safety
    /// No command uses the allocation any more.
    pub unsafe fn remove(&self, address: u64) {
        if let Some((bytes, flags)) = self.0.lock().remove(&address) {
            // SAFETY: `add` allocated the flags, and they are used only with their memory.
            unsafe { host::free(flags, bytes) }
        }
    }

    fn flags(&self, address: u64, bytes: u64) -> Option<u64> {
        let (start, (size, flags)) =
            self.0.lock().range(..=address).next_back().map(|(at, it)| (*at, *it))?;
        (address + bytes <= start + size).then(|| flags + (address - start))
    }

    pub fn reach(&self, access: Access) -> Reach {
        Reach { access, unwritten: self.flags(access.address, access.bytes).unwrap_or(0) }
    }

    /// For a twin or a raw command, which may have written any of them.
    ///
    /// # Safety
    /// The memory is live, and not in use elsewhere.
    pub unsafe fn note_writes(&self, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.write) {
            // SAFETY: the caller vouches for the memory.
            unsafe { self.note_move(&Move::new(Move::FILL, access.address, 0, access.bytes)) }
        }
    }

    /// # Safety
    /// As for [`note_writes`](Self::note_writes).
    pub unsafe fn note_move(&self, what: &Move) {
        let Some(to) = self.flags(what.to, what.bytes) else { return };
        let from = (what.kind == Move::COPY).then(|| self.flags(what.from, what.bytes)).flatten();
        let on_flags = match from {
            Some(from) => Move::new(Move::COPY, to, from, what.bytes),
            None => Move::new(Move::FILL, to, if what.is_poison() { !0 } else { 0 }, what.bytes),
        };
        // SAFETY: the flags live as long as their memory, and are this command's alone as that is.
        unsafe { host::transfer(&on_flags) }
    }
}
