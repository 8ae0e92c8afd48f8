#![allow(dead_code)]
use beamfence::prelude::*;

type Map = Kernel<(In<u32>, Out<u32>)>;

struct Keeper {
    src: Token<u32>,
    kept: &'static u32,
}

fn keep_a_product(module: &mut Keeper, event: &Event) {
    module.kept = event.get(&module.src).unwrap(); //~ error
}

fn write_a_host_input(event: &mut Event, src: &Token<Vec<u32>>) {
    event.get(src).unwrap().clear(); //~ E0596
}

fn write_a_device_input(event: &mut Event, src: &Token<Buffer<u32>>) -> Result {
    let x = event.get(src)?;
    event.queue().fill(x.view_mut(), 0) //~ E0596
}

fn alias_an_output(queue: &mut Queue, kernel: &Map, mut y: Buffer<u32>) -> Result {
    queue.launch(kernel, Grid::new(1, 1), (&y, &mut y)) //~ E0502
}

fn overlap_two_outputs(queue: &mut Queue, kernel: &Kernel<(Out<u32>, Out<u32>)>, mut y: Buffer<u32>) -> Result {
    queue.launch(kernel, Grid::new(1, 1), (y.slice_mut(..2), y.slice_mut(1..))) //~ E0499
}

fn write_after_put(event: &mut Event, out: &PutToken<Buffer<u32>>, mut y: Buffer<u32>) -> Result {
    event.put(out, y)?;
    event.queue().fill(&mut y, 0) //~ E0382
}

fn put_in_an_analyzer(event: &Event, out: &PutToken<u32>) -> Result {
    event.put(out, 1) //~ E0596
}

fn swap_queues(one: &mut Event, other: &mut Acquire) {
    std::mem::swap(one.queue(), other.queue()); //~ error
}

fn take_a_copy_twice(copy: Pending<u32>, done: &Done) -> Result<u32> {
    done.take(copy)?;
    done.take(copy) //~ E0382
}

fn keep_the_proof(done: &Done, kept: &mut Option<&'static Done<'static>>) {
    *kept = Some(done); //~ error
}

fn main() {}
