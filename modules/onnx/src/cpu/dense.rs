//! Dense layers on the CPU.
//!
//! Each sum begins at zero, takes its terms in order by fused multiplications, and gets its bias last.
//! Every way of doing it keeps to that, the GPU's too, so they all give the same bits.

use crate::function::relu;
use crate::program::{PANEL, Step};

/// One list of operands times the matrix of its group.
pub struct Product<'a, const L: usize> {
    own: &'a mut [[f32; L]],
    /// They are all within `own`.
    slots: &'a [u32],
    /// `[panel][padded depth]`.
    weights: &'a [[f32; PANEL]],
    padded_depth: usize,
    bias: &'a [f32],
    has_relu: bool,
    first_result: usize,
    outputs: usize,
}

impl<const L: usize> Product<'_, L> {
    #[inline(always)]
    pub fn panels(&self) -> usize {
        self.outputs.div_ceil(PANEL)
    }

    /// How many of a panel's outputs are real.
    #[inline(always)]
    pub fn outputs_of(&self, panel: usize) -> usize {
        (self.outputs - panel * PANEL).min(PANEL)
    }

    /// The slots, and the operands' positions among them, none of which is out of bounds.
    #[inline(always)]
    pub fn operands(&self) -> (&[[f32; L]], &[u32]) {
        (self.own, self.slots)
    }

    /// As many as there are operands.
    #[inline(always)]
    pub fn weights(&self, panel: usize) -> &[[f32; PANEL]] {
        &self.weights[panel * self.padded_depth..][..self.slots.len()]
    }

    #[inline(always)]
    pub fn finish(&mut self, panel: usize, sums: &[[f32; L]; PANEL]) {
        let (first, count, has_relu) = (panel * PANEL, self.outputs_of(panel), self.has_relu);
        let results = &mut self.own[self.first_result + first..][..count];
        for ((results, sums), bias) in results.iter_mut().zip(sums).zip(&self.bias[first..]) {
            for (result, sum) in results.iter_mut().zip(sums) {
                *result = if has_relu { relu(sum + bias) } else { sum + bias };
            }
        }
    }

    fn run_portably(&mut self) {
        for panel in 0..self.panels() {
            let mut sums = [[0.0_f32; L]; PANEL];
            for (&slot, weights) in self.slots.iter().zip(self.weights(panel)) {
                for (sums, &weight) in sums.iter_mut().zip(weights) {
                    for (sum, x) in sums.iter_mut().zip(self.own[slot as usize]) {
                        *sum = x.mul_add(weight, *sum);
                    }
                }
            }
            self.finish(panel, &sums);
        }
    }
}

pub fn run<const L: usize>(image: &[u32], step: &Step, has_relu: bool, own: &mut [[f32; L]]) {
    let [depth, padded_depth, outputs, positions] =
        [step.depth, step.padded_depth, step.outputs, step.positions].map(|it| it as usize);
    let (floats, panels): (&[f32], _) = (bytemuck::cast_slice(image), outputs.div_ceil(PANEL));
    for list in 0..step.groups as usize * positions {
        let slots = &image[step.operands as usize + list * padded_depth..][..depth];
        assert!((slots.iter().fold(0, |most, &it| most.max(it)) as usize) < own.len());
        let first_panel = list / positions * panels;
        let mut product = Product {
            own,
            slots,
            weights: &floats[step.weights as usize..].as_chunks().0[first_panel * padded_depth..],
            padded_depth,
            bias: &floats[step.bias as usize + first_panel * PANEL..],
            has_relu,
            first_result: step.first_slot as usize + list * outputs,
            outputs,
        };
        #[cfg(target_arch = "x86_64")]
        if super::x86::has_avx2() {
            // SAFETY: this processor has the features.
            unsafe { super::x86::run(&mut product) };
            continue;
        }
        product.run_portably();
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::super::x86;
    use super::*;

    fn compare<const L: usize>(depth: usize, outputs: usize) {
        let number = |at: usize| ((at * 7919 % 1013) as f32 - 500.0) / 77.0;
        let slots = Vec::from_iter((0..depth as u32).map(|at| at * 5 % depth as u32));
        let padded_depth = depth.next_multiple_of(8);
        let floats =
            Vec::from_iter((0..outputs.next_multiple_of(PANEL) * padded_depth).map(number));
        let results = |run: fn(&mut Product<'_, L>)| {
            let mut own = Vec::from_iter(
                (0..depth + outputs)
                    .map(|slot| std::array::from_fn(|lane| number(slot * L + lane + 3))),
            );
            let (weights, bias) = (floats.as_chunks().0, &floats[..]);
            let (own_slots, has_relu) = (&mut own[..], outputs.is_multiple_of(2));
            run(&mut Product {
                own: own_slots,
                slots: &slots,
                weights,
                padded_depth,
                bias,
                has_relu,
                first_result: depth,
                outputs,
            });
            own
        };
        // SAFETY: the caller has seen that this processor has the features.
        let found = results(|it| unsafe { x86::run(it) });
        assert_eq!(found, results(|it| it.run_portably()), "{depth} by {outputs}");
    }

    #[test]
    fn vector_code_gives_the_bits_of_the_portable_code() {
        if !x86::has_avx2() {
            return eprintln!("SKIPPED: needs AVX2");
        }
        for (depth, outputs) in [(1, 1), (3, 4), (14, 5), (9, 24), (33, 63), (100, 200)] {
            compare::<1>(depth, outputs);
            compare::<8>(depth, outputs);
            compare::<32>(depth, outputs);
        }
    }
}
