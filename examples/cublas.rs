//! A module that lends its CUDA stream to cuBLAS: `cargo run --release --example cublas`.
//!
//! It squares one matrix in each event. Without a GPU the same command does that on the host.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use beamfence::Config;
use beamfence::embed::Pipeline;
use beamfence::prelude::*;
use libloading::Library;

const N: usize = 32;

type Handle = *mut c_void;
type Matrix = *mut f32;
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, &f32, Matrix, c_int, Matrix, c_int, &f32, Matrix, c_int,
) -> c_int;

struct Cublas {
    library: Library,
    handle: usize,
}

fn check(status: c_int) -> Result {
    ensure!(status == 0, "cuBLAS status {status}");
    Ok(())
}

impl Cublas {
    /// The device's context must be current.
    fn open() -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the library is NVIDIA's, and that is the function's type.
        unsafe {
            let library =
                Library::new("libcublas.so.13").or_else(|_| Library::new("libcublas.so.12"))?;
            check(library.get::<unsafe extern "C" fn(&mut Handle) -> c_int>("cublasCreate_v2")?(
                &mut handle,
            ))?;
            Ok(Self { library, handle: handle as usize })
        }
    }

    /// # Safety
    /// Both pointers are to `N * N` floats on the device of `stream`.
    unsafe fn square(&self, stream: *mut c_void, from: Matrix, to: Matrix) -> Result {
        let (handle, n) = (self.handle as Handle, N as c_int);
        // SAFETY: these are the functions' types, and the caller vouches for the matrices.
        unsafe {
            let set_stream = self
                .library
                .get::<unsafe extern "C" fn(Handle, *mut c_void) -> c_int>("cublasSetStream_v2")?;
            check(set_stream(handle, stream))?;
            let sgemm = self.library.get::<Sgemm>("cublasSgemm_v2")?;
            check(sgemm(handle, 0, 0, n, n, n, &1.0, from, n, from, n, &0.0, to, n))
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: that is the function's type, and the handle is not used again.
        unsafe {
            if let Ok(destroy) =
                self.library.get::<unsafe extern "C" fn(Handle) -> c_int>("cublasDestroy_v2")
            {
                destroy(self.handle as Handle);
            }
        }
    }
}

fn square_on_host(from: &[f32]) -> Vec<f32> {
    (0..N * N).map(|at| (0..N).map(|k| from[at / N * N + k] * from[k * N + at % N]).sum()).collect()
}

struct Square {
    src: Token<Buffer<f32>>,
    out: PutToken<Buffer<f32>>,
    /// Made by the first command, which runs with the right context current.
    cublas: Arc<Mutex<Option<Cublas>>>,
}

impl Module for Square {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            src: setup.consumes(&"source".into()),
            out: setup.produces(),
            cublas: Arc::default(),
        })
    }
}

impl Producer for Square {
    fn produce(&mut self, event: &mut Event) -> Result {
        let matrix = event.get(&self.src)?;
        ensure!(matrix.len() == N * N, "the matrix has {} elements", matrix.len());
        let (queue, cublas) = (event.queue(), self.cublas.clone());
        let mut square = queue.alloc(N * N)?;
        let (from, to) = (queue.address(matrix)?, queue.address_mut(&mut square)?);
        // SAFETY: the work goes to the lent stream, and touches only these two N × N matrices.
        unsafe {
            queue.raw(move |stream| {
                let Some(stream) = stream.cuda() else {
                    to.as_mut_slice(N * N).copy_from_slice(&square_on_host(from.as_slice(N * N)));
                    return Ok(());
                };
                let mut slot = cublas.lock()?;
                let cublas = slot.take().map_or_else(Cublas::open, Ok)?;
                slot.insert(cublas).square(stream, from.as_ptr(), to.as_ptr())
            });
        }
        event.put(&self.out, square)
    }
}

fn main() -> Result {
    let mut config = Config::new();
    config.set("modules.square.type", "Square")?.set("process.streams", 4)?;
    let mut pipeline = Pipeline::new(Registry::new().producer::<Square>("Square"), config);
    let (input, squares) = (pipeline.feed::<Vec<f32>>()?, pipeline.collect::<Vec<f32>>("square")?);
    // Small integers, so that every order of summation gives the same floats.
    let matrix =
        |event: u64| (0..N * N).map(|at| ((at as u64 * event) % 7) as f32).collect::<Vec<_>>();

    let running = pipeline.start()?;
    (1..=100).try_for_each(|event| input.send(matrix(event)))?;
    let summary = running.finish()?;
    let right = squares.filter(|(id, square)| *square == square_on_host(&matrix(id.event))).count();
    ensure!(right == 100, "only {right} of 100 squares are right");
    println!("100 matrices squared on {}", summary.backend);
    Ok(())
}

#[test]
fn it_squares_matrices() {
    main().unwrap();
}
