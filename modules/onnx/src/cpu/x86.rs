//! The inner loops of dense layers for AVX2 and AVX-512. Each keeps at least eight sums in registers,
//! which hides the time that one multiplication takes.

use std::arch::asm;
use std::arch::x86_64::{__m256, _mm256_fmadd_ps, _mm256_set1_ps, _mm256_setzero_ps};

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::LANES;
use super::dense::Product;
use crate::program::PANEL;

const VECTOR: usize = 8;

#[inline]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

#[target_feature(enable = "avx2,fma")]
pub fn run<const L: usize>(product: &mut Product<'_, L>) {
    if L == 1 {
        return run_one_row(product);
    }
    let (has_avx512, mut sums) = (is_x86_feature_detected!("avx512f"), [[0.0; L]; PANEL]);
    for panel in 0..product.panels() {
        if L == VECTOR {
            block::<L, PANEL, 1>(product, panel, (0, 0), &mut sums);
        } else if has_avx512 {
            // SAFETY: this processor has the feature.
            unsafe { whole_panel(product, panel, &mut sums) };
        } else {
            for output in (0..product.outputs_of(panel)).step_by(4) {
                for lane in (0..L).step_by(2 * VECTOR) {
                    block::<L, 4, 2>(product, panel, (output, lane), &mut sums);
                }
            }
        }
        product.finish(panel, &sums);
    }
}

/// Some outputs of a panel, for some vectors of lanes.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn block<const L: usize, const OUTPUTS: usize, const VECTORS: usize>(
    product: &Product<'_, L>,
    panel: usize,
    (first_output, first_lane): (usize, usize),
    results: &mut [[f32; L]; PANEL],
) {
    assert!(first_output + OUTPUTS <= PANEL && first_lane + VECTORS * VECTOR <= L);
    let ((own, slots), mut sums) = (product.operands(), [[_mm256_setzero_ps(); VECTORS]; OUTPUTS]);
    for (&slot, weights) in slots.iter().zip(product.weights(panel)) {
        // SAFETY: `operands` gives no slot that is out of bounds, and the assertion covers the lanes.
        let x = unsafe {
            own.as_ptr()
                .add(slot as usize)
                .cast::<f32>()
                .add(first_lane)
                .cast::<[__m256; VECTORS]>()
                .read_unaligned()
        };
        for output in 0..OUTPUTS {
            let weight = _mm256_set1_ps(weights[first_output + output]);
            for vector in 0..VECTORS {
                sums[output][vector] = _mm256_fmadd_ps(x[vector], weight, sums[output][vector]);
            }
        }
    }
    for (results, sums) in results[first_output..].iter_mut().zip(&sums) {
        results[first_lane..][..VECTORS * VECTOR].copy_from_slice(cast_slice(sums));
    }
}

/// With one row, a vector holds a panel's outputs instead.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn run_one_row<const L: usize>(product: &mut Product<'_, L>) {
    let mut panel = 0;
    while panel < product.panels() {
        panel += match product.panels() - panel {
            8.. => panels_of_one_row::<L, 8>(product, panel),
            4.. => panels_of_one_row::<L, 4>(product, panel),
            2.. => panels_of_one_row::<L, 2>(product, panel),
            _ => panels_of_one_row::<L, 1>(product, panel),
        };
    }
}

/// Returns how many it has done.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn panels_of_one_row<const L: usize, const PANELS: usize>(
    product: &mut Product<'_, L>,
    first: usize,
) -> usize {
    let ((own, slots), mut sums) = (product.operands(), [_mm256_setzero_ps(); PANELS]);
    let mut weights = [&[][..]; PANELS];
    for (panel, weights) in weights.iter_mut().enumerate() {
        *weights = product.weights(first + panel);
    }
    for (term, &slot) in slots.iter().enumerate() {
        let x = _mm256_set1_ps(own[slot as usize][0]);
        for panel in 0..PANELS {
            sums[panel] = _mm256_fmadd_ps(x, cast(weights[panel][term]), sums[panel]);
        }
    }
    for (panel, sums) in sums.iter().enumerate() {
        let mut results = [[0.0; L]; PANEL];
        cast_slice_mut::<_, f32>(&mut results)[..PANEL]
            .copy_from_slice(cast_slice(std::slice::from_ref(sums)));
        product.finish(first + panel, &results);
    }
    PANELS
}

/// A panel for a whole tile, in 16 registers of AVX-512. It is assembly, since the intrinsics need a
/// later Rust than the crate does.
///
/// # Safety
/// The processor has AVX-512F.
#[inline]
unsafe fn whole_panel<const L: usize>(
    product: &Product<'_, L>,
    panel: usize,
    results: &mut [[f32; L]; PANEL],
) {
    let ((own, slots), weights) = (product.operands(), product.weights(panel));
    assert!(L == LANES && !slots.is_empty());
    macro_rules! with_sums {
        ($($output:literal: $low:literal $high:literal,)*) => {
            asm!(
                $(
                    concat!("vpxord ", $low, ", ", $low, ", ", $low),
                    concat!("vpxord ", $high, ", ", $high, ", ", $high),
                )*
                "2:",
                "mov eax, dword ptr [rsi]",
                "shl rax, 7",
                "vmovups zmm0, [rdi + rax]",
                "vmovups zmm1, [rdi + rax + 64]",
                $(
                    concat!("vbroadcastss zmm2, dword ptr [rdx + 4 * ", $output, "]"),
                    concat!("vfmadd231ps ", $low, ", zmm0, zmm2"),
                    concat!("vfmadd231ps ", $high, ", zmm1, zmm2"),
                )*
                "add rsi, 4",
                "add rdx, 32",
                "dec rcx",
                "jnz 2b",
                $(
                    concat!("vmovups [r8 + 128 * ", $output, "], ", $low),
                    concat!("vmovups [r8 + 128 * ", $output, " + 64], ", $high),
                )*
                "vzeroupper",
                in("rdi") own.as_ptr(),
                in("rsi") slots.as_ptr(),
                in("rdx") weights.as_ptr(),
                in("rcx") slots.len(),
                in("r8") results.as_mut_ptr(),
                clobber_abi("sysv64"),
                options(nostack),
            )
        };
    }
    // SAFETY: for each of the operands, of which there is at least one, it reads the 128 bytes of a slot
    // that is in bounds, and the 32 of its weights. It writes the 8 times 128 bytes of `results`, and
    // only registers that a call may change.
    unsafe {
        with_sums! {
            0: "zmm16" "zmm17",
            1: "zmm18" "zmm19",
            2: "zmm20" "zmm21",
            3: "zmm22" "zmm23",
            4: "zmm24" "zmm25",
            5: "zmm26" "zmm27",
            6: "zmm28" "zmm29",
            7: "zmm30" "zmm31",
        }
    }
}
