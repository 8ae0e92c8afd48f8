//! The kernels that one device can launch, by their index.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::FixedState;
use parking_lot::Mutex;

use crate::backend::{AdoptedKernel, Interop, KernelCode, Loaded};
use crate::error::Result;
use crate::id::fresh_stamps;

/// The declared kernels come first. Those of plug-ins follow, each from its first launch.
pub(crate) struct KernelTable {
    pub declared: Vec<(Arc<KernelCode>, Loaded)>,
    adopted: boxcar::Vec<Adopted>,
    /// The index of each adopted kernel by its key, or why it could not be adopted.
    keys: Mutex<HashMap<usize, Result<u32>>>,
    /// No other table in the process has it.
    stamp: u64,
}

pub(super) struct Adopted {
    pub name: String,
    pub loaded: Loaded,
    /// Where each argument is among the packed ones.
    pub params: Vec<Range<usize>>,
}

/// A kernel that is not declared, as the code that launches it knows it.
pub(crate) trait ForeignKernel {
    /// Equal in every launch of it, and in no other's.
    fn key(&self) -> usize;
    /// Its `CUkernel`, which stays loaded.
    fn handle(&self) -> Result<usize>;
    /// What messages call the kernel that has this symbol.
    fn name(&self, symbol: &str) -> String;
}

thread_local! {
    /// Indices by a table's stamp and a kernel's key. It spares launches the lock.
    static KNOWN: RefCell<HashMap<(u64, usize), u32, FixedState>> = RefCell::default();
}

impl KernelTable {
    pub fn new(declared: Vec<(Arc<KernelCode>, Loaded)>) -> Self {
        let (adopted, keys) = Default::default();
        Self { declared, adopted, keys, stamp: fresh_stamps(1) }
    }

    #[inline]
    fn adopted(&self, kernel: u32) -> &Adopted {
        &self.adopted[kernel as usize - self.declared.len()]
    }

    pub fn name(&self, kernel: u32) -> &str {
        self.declared
            .get(kernel as usize)
            .map_or_else(|| &self.adopted(kernel).name, |it| &it.0.name)
    }

    #[inline]
    pub fn loaded(&self, kernel: u32) -> &Loaded {
        self.declared.get(kernel as usize).map_or_else(|| &self.adopted(kernel).loaded, |it| &it.1)
    }

    /// The kernel with its index. `driver` is that of the table's device.
    #[inline]
    pub(super) fn find(
        &self,
        driver: &dyn Interop,
        kernel: &impl ForeignKernel,
    ) -> Result<(u32, &Adopted)> {
        let key = (self.stamp, kernel.key());
        let index = match KNOWN.with_borrow(|known| known.get(&key).copied()) {
            Some(index) => index,
            None => {
                let index = self.adopt(driver, kernel)?;
                KNOWN.with_borrow_mut(|known| known.insert(key, index));
                index
            }
        };
        Ok((index, self.adopted(index)))
    }

    #[cold]
    fn adopt(&self, driver: &dyn Interop, kernel: &dyn ForeignKernel) -> Result<u32> {
        let add = || {
            // SAFETY: a foreign kernel's handle stays loaded.
            let AdoptedKernel { symbol, loaded, params } =
                unsafe { driver.adopt(kernel.handle()?) }?;
            let position =
                self.adopted.push(Adopted { name: kernel.name(&symbol), loaded, params });
            Ok((self.declared.len() + position) as u32)
        };
        // Under the lock, this table and the driver's give a kernel the same index.
        self.keys.lock().entry(kernel.key()).or_insert_with(add).clone()
    }
}
