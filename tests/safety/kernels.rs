//! The small kernels that most tests use, and modules made of them.

use std::time::Duration;

use beamfence::device::{View, ViewMut, take_time};
use beamfence::prelude::*;

use crate::pipeline::{Pipeline, tag, then};

/// A module declares all of them, so that a GPU compiles the source once.
#[derive(Clone)]
pub struct Kernels {
    series: Kernel<(Out<u32>, u32, u32)>,
    mix: Kernel<(In<u32>, Out<u32>, u32, u32)>,
    take_ticket: Kernel<(Out<u32>, Out<u32>)>,
    delay: Kernel<(u32,)>,
    trap_if: Kernel<(bool,)>,
}

pub fn series(len: usize, seed: u64) -> Vec<u32> {
    (0..len as u32).map(|i| (seed as u32).wrapping_mul(2_654_435_761).wrapping_add(i)).collect()
}

pub fn mixed(values: &[u32], key: u32) -> Vec<u32> {
    values.iter().map(|x| x.wrapping_mul(31).wrapping_add(key)).collect()
}

fn series_twin(y: &mut [u32], n: u32, seed: u32) {
    y.copy_from_slice(&series(n as usize, seed.into()));
}

fn mix_twin(x: &[u32], y: &mut [u32], _: u32, key: u32) {
    y.copy_from_slice(&mixed(x, key));
}

fn take_ticket_twin(counter: &mut [u32], ticket: &mut [u32]) {
    ticket[0] = counter[0];
    std::thread::yield_now();
    counter[0] = ticket[0] + 1;
}

fn delay_twin(micros: u32) {
    take_time(Duration::from_micros(micros.into()));
}

fn trap_if_twin(fault: bool) {
    assert!(!fault, "trap");
}

impl Kernels {
    pub fn new(setup: &mut Setup<'_>) -> Self {
        let source = || cuda!("kernels.cu");
        // SAFETY: the methods below pass each kernel the length of its buffers, and give the
        // kernels that take none one thread.
        unsafe {
            Self {
                series: setup.kernel(source(), "series", series_twin),
                mix: setup.kernel(source(), "mix", mix_twin),
                take_ticket: setup.kernel(source(), "take_ticket", take_ticket_twin),
                delay: setup.kernel(source(), "delay", delay_twin),
                trap_if: setup.kernel(source(), "trap_if", trap_if_twin),
            }
        }
    }

    pub fn series(&self, queue: &mut Queue<'_>, len: usize, seed: u64) -> Result<Buffer<u32>> {
        let mut y = queue.alloc(len)?;
        queue.launch(&self.series, Grid::covering(len), (&mut y, len as u32, seed as u32))?;
        Ok(y)
    }

    pub fn mix_into(
        &self,
        queue: &mut Queue<'_>,
        x: View<'_, u32>,
        y: ViewMut<'_, u32>,
        key: u32,
    ) -> Result {
        assert_eq!(x.len(), y.len());
        queue.launch(&self.mix, Grid::covering(x.len()), (x, y, x.len() as u32, key))
    }

    pub fn mix(&self, queue: &mut Queue<'_>, x: &Buffer<u32>, key: u32) -> Result<Buffer<u32>> {
        let mut y = queue.alloc(x.len())?;
        self.mix_into(queue, x.view(), y.view_mut(), key).map(|()| y)
    }

    /// Counts one up, and returns the count before.
    pub fn take_ticket(
        &self,
        queue: &mut Queue<'_>,
        counter: &mut Buffer<u32>,
    ) -> Result<Buffer<u32>> {
        let mut ticket = queue.alloc(1)?;
        queue.launch(&self.take_ticket, Grid::new(1, 1), (counter.slice_mut(..1), &mut ticket))?;
        Ok(ticket)
    }

    pub fn delay(&self, queue: &mut Queue<'_>, micros: u32) -> Result {
        queue.launch(&self.delay, Grid::new(1, 1), (micros,))
    }

    pub fn trap_if(&self, queue: &mut Queue<'_>, fault: bool) -> Result {
        queue.launch(&self.trap_if, Grid::new(1, 1), (fault,))
    }
}

impl Pipeline {
    /// Puts `series(len, event)` on the device.
    pub fn series(&mut self, label: &str, len: usize) -> &mut Self {
        self.producer(label, move |setup| {
            let (kernels, out) = (Kernels::new(setup), setup.produces());
            move |event| {
                let number = event.id().event;
                let values = kernels.series(event.queue(), len, number)?;
                event.put(&out, values)
            }
        })
    }

    /// Puts `mixed(src, key)` on the device.
    pub fn mix(&mut self, label: &str, src: &str, key: u32) -> &mut Self {
        let src = tag(src);
        self.producer(label, move |setup| {
            let (kernels, src, out) = (Kernels::new(setup), setup.consumes(&src), setup.produces());
            move |event| {
                let values = event.get(&src)?;
                let values = kernels.mix(event.queue(), values, key)?;
                event.put(&out, values)
            }
        })
    }

    /// Fails an event in which the device product `src` is not `expected(event)`.
    pub fn expect(
        &mut self,
        label: &str,
        src: &str,
        expected: impl Fn(EventId) -> Vec<u32> + Copy + Send + Sync + 'static,
    ) -> &mut Self {
        let src = tag(src);
        self.external(label, move |setup| {
            let src = setup.consumes::<Buffer<u32>>(&src);
            move |event| {
                let copy = event.download(event.get(&src)?)?;
                then(move |event, done| same(&done.take(copy)?, &expected(event.id())))
            }
        })
    }
}

pub fn same(found: &[u32], expected: &[u32]) -> Result {
    ensure!(found.len() == expected.len(), "{} values, not {}", found.len(), expected.len());
    match (0..found.len()).find(|&at| found[at] != expected[at]) {
        Some(at) => bail!("value {at} is {:#x}, not {:#x}", found[at], expected[at]),
        None => Ok(()),
    }
}
