//! Building an executable CUDA graph, whose nodes are kernels and time stamps.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode};

use super::MOVE_THREADS;
use super::kernels::{Entry, Function};
use super::status::cu;
use crate::backend::{GraphNode, Route, RowTable};
use crate::error::Result;

/// The context must be current.
pub(super) fn build(
    nodes: &[GraphNode],
    kernels: &boxcar::Vec<Entry>,
    moves: Function,
) -> Result<CUgraphExec> {
    let (mut graph, mut executable) = (null_mut(), null_mut());
    // SAFETY: the graph is made, filled, instantiated and destroyed in that order, on one thread.
    unsafe {
        cu!(cuGraphCreate(&mut graph, 0))?;
        let built = add_nodes(graph, nodes, kernels, moves)
            .and_then(|()| cu!(cuGraphInstantiateWithFlags(&mut executable, graph, 0)));
        let _ = cu!(cuGraphDestroy(graph));
        built.map(|()| executable)
    }
}

/// # Safety
/// The graph is live, and the functions belong to the current context.
unsafe fn add_nodes(
    graph: CUgraph,
    nodes: &[GraphNode],
    kernels: &boxcar::Vec<Entry>,
    moves: Function,
) -> Result {
    // For each track and each signal, the nodes that whatever comes next there has to follow.
    let mut tracks: Vec<Vec<CUgraphNode>> = vec![Vec::new(); 1 << u8::BITS];
    let (mut signals, mut on) = (tracks.clone(), 0);
    for node in nodes {
        let after = &tracks[on];
        let (first, mut added) = (after.first().map_or(null(), |_| after.as_ptr()), null_mut());
        let (function, threads, shared_bytes, table) = match *node {
            GraphNode::Kernel { kernel, threads, shared_bytes, table } => {
                (kernels[kernel as usize].wrapped, threads, shared_bytes, table)
            }
            GraphNode::Moves(table) => (moves, [MOVE_THREADS, 1, 1], 0, table),
            GraphNode::Stamp(fence) => {
                // SAFETY: `after` are nodes of this graph, and a fence lives as long as the driver.
                unsafe {
                    cu!(cuGraphAddEventRecordNode(
                        &mut added,
                        graph,
                        first,
                        after.len(),
                        fence.raw()
                    ))?
                };
                tracks[on] = vec![added];
                continue;
            }
            GraphNode::Route(route) => {
                let mut more = Vec::new();
                match route {
                    Route::On(track) => on = track.into(),
                    Route::Signal(signal) => signals[usize::from(signal)].clone_from(after),
                    Route::Await(signal) => more.clone_from(&signals[usize::from(signal)]),
                    Route::Join(track) => more.append(&mut tracks[usize::from(track)]),
                }
                // The driver refuses an edge that is given twice.
                more.retain(|node| !tracks[on].contains(node));
                tracks[on].append(&mut more);
                continue;
            }
        };
        let RowTable { mut address, mut stride, rows, blocks } = table;
        let mut args: [*mut c_void; 2] = [(&raw mut address).cast(), (&raw mut stride).cast()];
        let params = sys::CUDA_KERNEL_NODE_PARAMS {
            func: function.raw(),
            gridDimX: blocks,
            gridDimY: rows,
            gridDimZ: 1,
            blockDimX: threads[0],
            blockDimY: threads[1],
            blockDimZ: threads[2],
            sharedMemBytes: shared_bytes,
            kernelParams: args.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        };
        // SAFETY: table kernels take these two arguments, which the driver copies.
        unsafe { cu!(cuGraphAddKernelNode_v2(&mut added, graph, first, after.len(), &params))? };
        tracks[on] = vec![added];
    }
    Ok(())
}
