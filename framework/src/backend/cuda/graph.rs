//! Building an executable CUDA graph, all of whose nodes are kernels.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode};

use super::MOVE_THREADS;
use super::kernels::{Entry, Function};
use super::status::cu;
use crate::backend::{GraphNode, RowTable, SIDE_STREAMS};
use crate::error::Result;

/// The context must be current.
pub(super) fn build(
    nodes: &[GraphNode],
    kernels: &[Entry],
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
    kernels: &[Entry],
    moves: Function,
) -> Result {
    let mut trunk: Vec<CUgraphNode> = Vec::new();
    let mut tips = [None; SIDE_STREAMS];
    let mut side = None;
    for node in nodes {
        let (function, threads, shared_bytes, table) = match *node {
            GraphNode::Kernel { kernel, threads, shared_bytes, table } => {
                (kernels[kernel as usize].wrapped, threads, shared_bytes, table)
            }
            GraphNode::Moves(table) => (moves, [MOVE_THREADS, 1, 1], 0, table),
            GraphNode::Branch(index) => {
                side = Some(usize::from(index));
                continue;
            }
            GraphNode::Join => {
                let ends: Vec<_> = tips.iter_mut().filter_map(Option::take).collect();
                if !ends.is_empty() {
                    trunk = ends;
                }
                side = None;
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
        let tip = side.and_then(|side| tips[side]);
        let after = if tip.is_some() { tip.as_slice() } else { &trunk };
        let (first, mut added) =
            (after.first().map_or(std::ptr::null(), |_| after.as_ptr()), null_mut());
        // SAFETY: table kernels take these two arguments, which the driver copies.
        unsafe { cu!(cuGraphAddKernelNode_v2(&mut added, graph, first, after.len(), &params))? };
        match side {
            Some(side) => tips[side] = Some(added),
            None => trunk = vec![added],
        }
    }
    Ok(())
}
