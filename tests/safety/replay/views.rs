//! Fills and copies of parts of buffers, and lengths that only the device knows.

use std::mem::offset_of;

use beamfence::prelude::*;
use bytemuck::{Pod, Zeroable};

use super::Cases;
use crate::kernels::Kernels;
use crate::pipeline::{Dice, tag};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Triple {
    first: u32,
    second: [u16; 2],
    third: u32,
}

beamfence::table! {
    struct Lists / DeviceLists { key: u32, values: [u32] }
}

type Signature = (In<u32>, u32, Out<u32>, Out<u32>, Out<u32>, Out<u32>, Out<u32>);

fn lists(
    x: &[u32],
    n: u32,
    keys: &mut [u32],
    offsets: &mut [u32],
    values: &mut [u32],
    rows: &mut [u32],
    total: &mut [u32],
) {
    (rows[0], offsets[0]) = (x.first().map_or(0, |x| x % (n + 1)), 0);
    let mut end = 0;
    for i in 0..rows[0] as usize {
        for j in 0..i as u32 % 3 {
            values[end] = x[i].wrapping_add(j);
            end += 1;
        }
        (keys[i], offsets[i + 1]) = (!x[i], end as u32);
    }
    total[0] = end as u32;
}

/// A start and a length within `len`, at any alignment.
fn span(dice: &mut Dice, len: usize) -> std::ops::Range<usize> {
    let start = dice.below(len.min(40) + 1);
    start..start + dice.below(len - start + 1)
}

pub fn add(cases: &mut Cases) {
    cases.add(
        "odd_fills",
        |_| (),
        |(), queue, x, event| {
            let (mut y, dice) = (queue.zeros::<u32>(x.len())?, &mut Dice(event));
            queue.fill(y.slice_mut(span(dice, x.len())), 0x0102_0304)?;
            let halves = y.view_mut().cast::<u16>()?;
            queue.fill(halves.slice(span(dice, x.len())), 0x0506)?;
            let bytes = y.view_mut().cast::<u8>()?;
            let start = dice.below(x.len().min(9) + 1);
            let pairs = bytes.slice(start..start + x.len() / 4 * 2).cast()?;
            queue.fill(pairs, [7u8, 8])?;
            let bytes = y.view_mut().cast::<u8>()?;
            queue.fill(bytes.slice(span(dice, x.len() / 8)), 9).map(|()| y)
        },
    );
    cases.add(
        "odd_copies",
        |_| (),
        |(), queue, x, event| {
            let (mut y, dice) = (queue.zeros::<u32>(x.len())?, &mut Dice(event));
            for bytes in [4 * x.len(), x.len()] {
                let from = span(dice, bytes);
                let to = dice.below((bytes - from.len()).min(40) + 1);
                let to = y.view_mut().cast::<u8>()?.slice(to..to + from.len());
                queue.copy(x.view().cast::<u8>()?.slice(from), to)?;
            }
            let part = span(dice, x.len() / 2);
            let values = Vec::from_iter(part.clone().map(|at| at as u8));
            queue.upload_to(&values, y.view_mut().cast::<u8>()?.slice(part)).map(|()| y)
        },
    );
    cases.add("halves", Kernels::new, |kernels, queue, x, _| {
        let (mut y, half) = (queue.zeros(x.len())?, x.len() / 2);
        let (mut low, high) = y.split_mut(half);
        kernels.mix_into(queue, x.slice(x.len() - half..), low.view_mut(), 1)?;
        kernels.mix_into(queue, low.view(), high.slice(..half), 2).map(|()| y)
    });
    cases.add(
        "fields",
        |_| (),
        |(), queue, x, event| {
            let mut y = queue.alloc::<u32>(30)?;
            let (mut triples, index) = (y.view_mut().cast::<Triple>()?, event as usize % 10);
            queue.fill(&mut triples, Triple { first: 1, second: [2, 3], third: event as u32 })?;
            queue
                .fill(triples.view_mut().field::<u16>(index, offset_of!(Triple, second) + 2)?, 4)?;
            let third = triples.field::<u32>(9 - index, offset_of!(Triple, third))?;
            let len = x.len().min(1);
            queue.copy(x.slice(..len), third.slice(..len)).map(|()| y)
        },
    );

    cases.pipeline.producer("lists", |setup| {
        // SAFETY: there is a thread for each of `n + 1` offsets, and `n` rows have `n` values at most.
        let kernel: Kernel<Signature> = unsafe { setup.kernel(cuda!("lists.cu"), "lists", lists) };
        let (src, out) = (setup.consumes::<Buffer<u32>>(&tag("input")), setup.produces());
        move |event| {
            let (x, queue) = (event.get(&src)?, event.queue());
            let n = x.len();
            let mut table = DeviceLists::alloc(queue, Rows::exactly(n))?;
            let (mut values, mut rows, mut total) =
                (queue.alloc(n)?, queue.alloc(1)?, queue.alloc(1)?);
            let args = (
                x,
                n as u32,
                &mut table.key,
                &mut table.values.offsets,
                &mut values,
                &mut rows,
                &mut total,
            );
            queue.launch(&kernel, Grid::covering(n + 1), args)?;
            (table.rows, table.values.total) =
                (Rows::on_device(rows, n), Rows::on_device(total, n));
            table.values.values = values;
            event.put(&out, table)
        }
    });
    let results = cases.results.clone();
    cases.pipeline.analyzer("read_lists", move |setup| {
        let (src, results) = (setup.consumes::<Lists>(&tag("lists")), results.clone());
        move |event| {
            let (table, number) = (event.get(&src)?, event.id().event);
            ensure!(
                table.values.iter().map(<[u32]>::len).eq((0..table.len()).map(|i| i % 3)),
                "wrong lists"
            );
            results.push(("lists", number, Some([&table.key, table.values.values()].concat())));
            Ok(())
        }
    });
}
