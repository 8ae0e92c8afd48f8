#![allow(dead_code)]
use beamfence::device::{Cuda, View};
use beamfence::prelude::*;

fn declare_a_kernel_safely(setup: &mut Setup, source: Cuda) -> Kernel<(u32,)> {
    setup.cuda_kernel(source, "kernel") //~ E0133
}

fn alias_safely(view: View<u32>) {
    view.aliased(); //~ E0133
}

fn borrow_the_stream_safely(queue: &mut Queue) {
    queue.raw(|_| Ok(())); //~ E0133
}

fn main() {}
