//! Every slice that the framework makes is aligned for its type.

use beamfence::prelude::*;
use bytemuck::{Pod, Zeroable};

use crate::harness::SUBMIT_MODES;
use crate::kernels::{same, series};
use crate::pipeline::{Pipeline, then};

on_every_back_end!(a_download_is_aligned_for_whatever_its_view_was_cast_to);

macro_rules! aligned {
    ($($name:ident $bytes:literal)*) => {$(
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C, align($bytes))]
        struct $name([u32; $bytes / 4]);
    )*};
}

aligned!(Pair 32 Line 64 Sector 256 Page 4096);

fn download_as<T: Pod + Send>(pipeline: &mut Pipeline, label: &str) {
    pipeline.external(label, |_| {
        |event| {
            // None, one or two elements, with a length on the host or on the device.
            let (words, number) = (size_of::<T>() / 4, event.id().event);
            let (len, is_counted) = (number as usize % 3, number % 2 == 0);
            let values = series(3 * words, number);
            let all = event.queue().upload(&values)?;
            let address = all.device_ptr().as_ptr().addr();
            ensure!(address % 256 == 0, "a buffer is less aligned than on a GPU");
            let start = address.wrapping_neg() % align_of::<T>() / 4;
            let view = all.slice(start..start + 2 * words).cast::<T>()?;
            let rows = match is_counted {
                true => Rows::on_device(event.queue().upload(&[len as u32])?, 2),
                false => Rows::exactly(len),
            };
            let copy = event.queue().download_rows(view, &rows)?;
            then(move |_, done| {
                let copy = done.take(copy)?;
                ensure!(copy.as_ptr().is_aligned(), "the copy is at {:?}", copy.as_ptr());
                same(bytemuck::cast_slice(&copy), &values[start..start + len * words])
            })
        }
    });
}

fn a_download_is_aligned_for_whatever_its_view_was_cast_to(backend: &str) {
    let mut pipeline = Pipeline::new(backend);
    download_as::<Pair>(&mut pipeline, "pair");
    download_as::<Line>(&mut pipeline, "line");
    download_as::<Sector>(&mut pipeline, "sector");
    download_as::<Page>(&mut pipeline, "page");
    for mode in SUBMIT_MODES.into_iter().chain(["device.debug=true", "device.memory_limit=1MiB"]) {
        pipeline.with("process.events=24").with(mode).run();
    }
}

/// Such a buffer has elements but no memory, and a slice may not start at the address zero.
#[test]
fn a_twin_gets_valid_slices_of_elements_that_have_no_size() {
    type Nothing = [u64; 0];
    fn twin(x: &[Nothing], y: &mut [Nothing]) {
        assert!(x.as_ptr().is_aligned() && x.as_ptr().addr() != 0 && y.as_ptr().addr() != 0);
        assert_eq!((x.len(), y.len()), (3, 5));
    }
    for backend in crate::support::backends() {
        let mut pipeline = Pipeline::new(backend);
        pipeline.producer("empty", |setup| {
            let source = beamfence::device::Cuda::new("unused.cu", "");
            // SAFETY: only the twin runs, and it touches no memory.
            let kernel: Kernel<(In<Nothing>, Out<Nothing>)> =
                unsafe { setup.kernel(source, "k", twin) };
            move |event| {
                let (x, mut y) = (event.queue().alloc(3)?, event.queue().alloc(5)?);
                event.queue().launch(&kernel, Grid::new(1, 1), (&x, &mut y))
            }
        });
        assert_eq!(pipeline.with("process.events=2").run().device.kernels, 2);
    }
}
