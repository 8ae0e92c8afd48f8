#![allow(dead_code)]
use beamfence::prelude::*;

type Map = Kernel<(In<u32>, Out<u32>)>;

fn pass_an_input_as_an_output(queue: &mut Queue, kernel: &Map, x: &Buffer<u32>) -> Result {
    queue.launch(kernel, Grid::new(1, 1), (x, x)) //~ E0277
}

fn pass_another_element_type(queue: &mut Queue, kernel: &Map, x: &Buffer<f32>, y: &mut Buffer<u32>) -> Result {
    queue.launch(kernel, Grid::new(1, 1), (x, y)) //~ E0277
}

fn read_a_pending_copy(event: &mut Acquire, x: &Buffer<u32>) -> Result<u32> {
    Ok(event.download(x)?[0]) //~ E0608
}

fn forge_the_proof() -> Done<'static> {
    Done::new(panic!(), panic!(), panic!()) //~ E0624
}

fn put_in_acquire(event: &mut Acquire, out: &PutToken<u32>) -> Result {
    event.put(out, 1) //~ E0599
}

fn send_the_queue(queue: &mut Queue) {
    std::thread::scope(|scope| drop(scope.spawn(|| queue.zeros::<u32>(1)))); //~ E0277
}

fn share_the_event(event: &Event) {
    std::thread::scope(|scope| drop(scope.spawn(|| event.id()))); //~ E0277
}

fn main() {}
