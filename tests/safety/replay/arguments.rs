//! Arguments of every kind.

use std::cell::Cell;

use beamfence::device::{Aliased, DevicePtr, View};
use beamfence::prelude::*;
use bytemuck::{Pod, Zeroable};

use super::Cases;
use crate::pipeline::Dice;

#[derive(Clone, Copy)]
#[repr(C)]
struct Padded {
    small: u8,
    large: u64,
    flag: bool,
    middle: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pointers {
    from: DevicePtr<u32>,
    to: DevicePtr<u32>,
    len: u64,
}

/// The kernel `many` takes four of these.
type Group = (bool, u64, u8, f32, i16, f64, Padded, i32);

#[rustfmt::skip]
type Many = (
    In<u32>,
    bool, u64, u8, f32, i16, f64, Value<Padded>, i32,
    bool, u64, u8, f32, i16, f64, Value<Padded>, i32,
    bool, u64, u8, f32, i16, f64, Value<Padded>, i32,
    bool, u64, u8, f32, i16, f64, Value<Padded>, i32,
    Out<u32>, u32,
);

type InPlace = (Aliased<u32>, Aliased<u32>, In<u32>, u32);

struct Kernels {
    many: Kernel<Many>,
    words: Kernel<(In<u32>, Out<u32>, u32)>,
    halves: Kernel<(In<u16>, Out<u16>, u32)>,
    in_place: Kernel<InPlace>,
    follow: Kernel<(In<Pointers>,)>,
}

fn group(dice: &mut Dice) -> Group {
    let [a, b, c] = [dice.roll(), dice.roll(), dice.roll()];
    let padded = Padded { small: b as u8, large: c, flag: dice.one_in(2), middle: a as u16 };
    (dice.one_in(2), a, c as u8, (a % 999) as f32, b as i16, (b % 99_999) as f64, padded, c as i32)
}

fn absorb(code: u32, (a, b, c, d, e, f, g, h): Group) -> u32 {
    let plain = [a.into(), b >> 20, c.into(), d as u64, e as u64, f as u64];
    let rest = [g.small.into(), g.large >> 20, g.flag.into(), g.middle.into(), h as u64];
    plain
        .iter()
        .chain(&rest)
        .fold(code, |code, &part| code.wrapping_mul(31).wrapping_add(part as u32))
}

#[rustfmt::skip]
#[expect(clippy::too_many_arguments)]
fn many(
    x: &[u32],
    a0: bool, b0: u64, c0: u8, d0: f32, e0: i16, f0: f64, g0: Padded, h0: i32,
    a1: bool, b1: u64, c1: u8, d1: f32, e1: i16, f1: f64, g1: Padded, h1: i32,
    a2: bool, b2: u64, c2: u8, d2: f32, e2: i16, f2: f64, g2: Padded, h2: i32,
    a3: bool, b3: u64, c3: u8, d3: f32, e3: i16, f3: f64, g3: Padded, h3: i32,
    y: &mut [u32], _: u32,
) {
    let groups = [
        (a0, b0, c0, d0, e0, f0, g0, h0),
        (a1, b1, c1, d1, e1, f1, g1, h1),
        (a2, b2, c2, d2, e2, f2, g2, h2),
        (a3, b3, c3, d3, e3, f3, g3, h3),
    ];
    let code = groups.into_iter().fold(0, absorb);
    y.iter_mut().zip(x).for_each(|(y, x)| *y = x.wrapping_add(code));
}

fn words(x: &[u32], y: &mut [u32], _: u32) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = x.wrapping_mul(3));
}

fn halves(x: &[u16], y: &mut [u16], _: u32) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = x.wrapping_mul(5));
}

fn in_place(first: &[Cell<u32>], second: &[Cell<u32>], offsets: &[u32], n: u32) {
    for i in 0..n as usize {
        first[i].set(first[i].get().wrapping_add(offsets.get(i).copied().unwrap_or(1)));
        second[i].set(second[i].get().wrapping_mul(3));
    }
}

fn follow(pointers: &[Pointers]) {
    let Pointers { from, to, len } = pointers[0];
    // SAFETY: the argument retains both buffers, which differ and have this length.
    let (from, to) = unsafe { (from.as_slice(len as usize), to.as_mut_slice(len as usize)) };
    to.copy_from_slice(from);
    to.reverse();
}

impl Kernels {
    fn new(setup: &mut Setup<'_>) -> Self {
        let source = || cuda!("arguments.cu");
        // SAFETY: each thread has one element of buffers whose length the kernel is told.
        unsafe {
            Self {
                many: setup.kernel(source(), "many", many),
                words: setup.kernel(source(), "nested::scale<unsigned, 3>", words),
                halves: setup.kernel(source(), "nested::scale<unsigned short, 5>", halves),
                in_place: setup.kernel(source(), "in_place", in_place),
                follow: setup.kernel(source(), "follow", follow),
            }
        }
    }
}

pub fn add(cases: &mut Cases) {
    cases.add("many", Kernels::new, |k, queue, x, event| {
        let (mut y, dice) = (queue.alloc(x.len())?, &mut Dice(event));
        let [a, b, c, d] = [(); 4].map(|()| group(dice));
        #[rustfmt::skip]
        let args = (
            x,
            a.0, a.1, a.2, a.3, a.4, a.5, a.6, a.7,
            b.0, b.1, b.2, b.3, b.4, b.5, b.6, b.7,
            c.0, c.1, c.2, c.3, c.4, c.5, c.6, c.7,
            d.0, d.1, d.2, d.3, d.4, d.5, d.6, d.7,
            &mut y, x.len() as u32,
        );
        queue.launch(&k.many, Grid::covering(x.len()), args).map(|()| y)
    });
    cases.add("templates", Kernels::new, |k, queue, x, _| {
        let (n, mut y, mut z) = (x.len(), queue.alloc(x.len())?, queue.alloc(x.len())?);
        queue.launch(&k.words, Grid::covering(n), (x, &mut y, n as u32))?;
        let (from, to) = (y.view().cast::<u16>()?, z.view_mut().cast::<u16>()?);
        queue.launch(&k.halves, Grid::covering(2 * n), (from, to, 2 * n as u32)).map(|()| z)
    });
    cases.add("aliased_and_null", Kernels::new, |k, queue, x, event| {
        let mut y = queue.alloc(x.len())?;
        queue.copy(x, &mut y)?;
        // SAFETY: both overlapping arguments are aliased, and the kernel tests for null.
        let args = unsafe {
            let offsets = if event % 2 == 0 { x.view() } else { View::null() };
            (y.view().aliased(), y.view().aliased(), offsets, x.len() as u32)
        };
        queue.launch(&k.in_place, Grid::covering(x.len()), args).map(|()| y)
    });
    cases.add("retained", Kernels::new, |k, queue, x, _| {
        let (n, mut from, mut to) = (x.len(), queue.alloc(x.len())?, queue.alloc(x.len())?);
        queue.copy(x, &mut from)?;
        let mut pointers = queue.upload(&[Pointers {
            from: from.device_ptr(),
            to: to.device_ptr(),
            len: n as u64,
        }])?;
        pointers.retain(&from)?;
        pointers.retain_mut(&mut to)?;
        // Were it not retained, the next allocation would get its memory.
        drop(from);
        queue.zeros::<u32>(n)?;
        queue.launch(&k.follow, Grid::covering(n), (&pointers,)).map(|()| to)
    });
}
