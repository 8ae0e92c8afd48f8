//! An executable graph with its argument table.
//!
//! The table is written in pinned memory. The graph's first node reads its own rows from there: one
//! copies the rest of the table to the device, and the others are the leading uploads and fills.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::super::recording::{Command, Op};
use super::super::stream_pool::OwnedRegion;
use super::super::{Memory, Recording};
use super::Work;
use super::stamps::{Fences, Stamps};
use super::steps::Kind;
use super::tracks::Router;
use crate::backend::{GraphHandle, GraphNode, Move, ROW_HEADER, RowTable, Space};
use crate::error::Result;

const MOVE_BYTES: u32 = size_of::<Move>() as u32;

/// The blocks that each step has, or needs, for one row.
pub(super) type GridSizes = SmallVec<[u32; 64]>;

/// The same run of replayable steps in each of some events.
pub(super) struct Segment<'a> {
    pub members: &'a [&'a mut Work],
    pub steps: Range<usize>,
}

impl<'a> Segment<'a> {
    pub fn kinds(&self) -> &'a [Kind] {
        &self.members[0].steps.kinds[self.steps.clone()]
    }

    pub fn commands(&self, member: usize) -> &'a [Command] {
        let work = &self.members[member];
        &work.recording.commands[work.steps.commands(self.steps.clone())]
    }

    /// Where each step's commands are among a member's.
    pub fn places(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        self.kinds().iter().map(move |kind| {
            let end = start + kind.rows().max(1) as usize;
            std::mem::replace(&mut start, end)..end
        })
    }

    /// The launches and moves that each member has.
    pub fn rows(&self) -> u32 {
        self.kinds().iter().map(Kind::rows).sum()
    }

    pub fn needs(&self) -> GridSizes {
        let mut needs: GridSizes = smallvec::smallvec![1; self.steps.len()];
        for work in self.members {
            let blocks = work.steps.blocks(self.steps.clone());
            needs.iter_mut().zip(blocks).for_each(|(need, blocks)| *need = blocks.max(*need));
        }
        needs
    }
}

/// Where a command's row is in the staging memory, and which node reads it.
#[derive(Clone, Copy)]
struct Row {
    /// For the first member.
    offset: usize,
    /// From one member's to the next's.
    pitch: usize,
    /// Zero if the command has no row.
    bytes: usize,
    node: usize,
}

pub(super) struct Graph {
    pub handle: GraphHandle,
    /// The events that it has room for.
    pub members: u32,
    pub blocks: GridSizes,
    /// The places of its time stamps, and their fences.
    pub stamps: Option<(Vec<usize>, Arc<Fences>)>,
    /// For each command.
    rows: Vec<Row>,
    /// The members whose rows hold a launch.
    filled: usize,
    staging: OwnedRegion,
    _table: OwnedRegion,
}

impl Graph {
    pub fn build(
        memory: &Arc<Memory>,
        segment: &Segment<'_>,
        members: u32,
        blocks: GridSizes,
        stamps: Option<(&Stamps, Arc<Fences>)>,
    ) -> Result<Self> {
        let kinds = segment.kinds();
        let (mut rows, mut end) = (Vec::new(), MOVE_BYTES as usize);
        for (kind, place) in kinds.iter().zip(segment.places()) {
            let bytes = match &segment.commands(0)[place.start].op {
                Op::Launch { args, .. } => (ROW_HEADER + args.len()).next_multiple_of(16),
                Op::Move(_) => MOVE_BYTES as usize,
                _ => 0,
            };
            let pitch = kind.rows() as usize * bytes;
            let row = |index| Row { offset: end + index * bytes, pitch, bytes, node: 0 };
            rows.extend((0..place.len()).map(row));
            end += pitch * members as usize;
        }
        let row_count = |kind: &Kind| kind.rows() * members;
        let leading = usize::from(matches!(kinds[0], Kind::Moves(_)));
        let head_rows = 1 + kinds[..leading].iter().map(row_count).sum::<u32>();
        let head_bytes = u64::from(head_rows * MOVE_BYTES);
        let staging = OwnedRegion::new(memory, Space::Pinned, end as u64)?;
        let table = OwnedRegion::new(memory, Space::Device, end as u64 - head_bytes)?;
        let (host, device) = (staging.region.address, table.region.address);
        let table_copy =
            Move::new(Move::UPLOAD, device, host + head_bytes, end as u64 - head_bytes);
        let base = std::ptr::with_exposed_provenance_mut::<u8>(host as usize);
        // SAFETY: the region is fresh and aligned, and holds `end` bytes.
        unsafe {
            base.write_bytes(0, end);
            base.cast::<Move>().write(table_copy);
        }

        let head_blocks =
            blocks[..leading].iter().fold(table_copy.blocks().max(1), |most, &it| most.max(it));
        let head = GraphNode::Moves(RowTable {
            address: host,
            stride: MOVE_BYTES,
            rows: head_rows,
            blocks: move_blocks(head_blocks, members),
        });
        let stamps = stamps.map(|(stamps, fences)| (stamps.places.clone(), fences));
        let stamp_before = |command: usize| {
            let (places, fences) = stamps.as_ref()?;
            Some(GraphNode::Stamp(fences[places.binary_search(&command).ok()?]))
        };
        let mut nodes = Vec::from_iter((leading == 0).then_some(head));
        let mut router = Router::default();
        for (step, (kind, place)) in kinds.iter().zip(segment.places()).enumerate() {
            nodes.extend(stamp_before(place.start));
            let Row { offset, bytes, .. } = rows[place.start];
            rows[place].iter_mut().for_each(|row| row.node = nodes.len());
            let table = || RowTable {
                address: device + offset as u64 - head_bytes,
                stride: bytes as u32,
                rows: row_count(kind),
                blocks: blocks[step],
            };
            match *kind {
                Kind::Kernel { kernel, threads, shared_bytes } => {
                    nodes.push(GraphNode::Kernel { kernel, threads, shared_bytes, table: table() });
                }
                Kind::Moves(_) if step == 0 => nodes.push(head),
                Kind::Moves(_) => {
                    let blocks = move_blocks(blocks[step], members);
                    nodes.push(GraphNode::Moves(RowTable { blocks, ..table() }));
                }
                Kind::Flow(flow) => {
                    nodes.extend(router.routes(flow).into_iter().map(GraphNode::Route))
                }
                Kind::Cut | Kind::Eager(_) | Kind::EagerFlow(_) => {
                    unreachable!("these end a segment")
                }
            }
        }
        nodes.extend(stamp_before(rows.len()));
        let handle = memory.driver.build_graph(&nodes)?;
        Ok(Self { handle, members, blocks, stamps, rows, filled: 0, staging, _table: table })
    }

    /// The node of each command.
    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|row| row.node)
    }

    /// Writes the members' rows, and empties those that an earlier launch left.
    ///
    /// # Safety
    /// The graph is not running, and was built for this shape and at least this many members.
    pub unsafe fn fill(&mut self, segment: &Segment<'_>) {
        let base =
            std::ptr::with_exposed_provenance_mut::<u8>(self.staging.region.address as usize);
        let at = |row: &Row, member: usize| base.wrapping_add(row.offset + member * row.pitch);
        for (member, work) in segment.members.iter().enumerate() {
            for (row, command) in self.rows.iter().zip(segment.commands(member)) {
                // SAFETY: there is an aligned row for each launch or move of each of the graph's
                // members, and one kernel's arguments always have the length that its row was made for.
                unsafe { write_row(at(row, member), &command.op, &work.recording) };
            }
        }
        for member in segment.members.len()..self.filled {
            // SAFETY: these are the rows of a member that an earlier launch had.
            self.rows.iter().for_each(|row| unsafe { at(row, member).write_bytes(0, row.bytes) });
        }
        self.filled = segment.members.len();
    }
}

/// Any number of blocks can do a move. An event alone wants many, so that it waits for the bus only
/// once or twice. A batch shares that many: more would fill the bus, and slow every other kernel down.
fn move_blocks(alone: u32, members: u32) -> u32 {
    alone.div_ceil(members)
}

/// # Safety
/// If `op` is a launch or a move, `row` is aligned and has room for it.
#[inline]
unsafe fn write_row(row: *mut u8, op: &Op, recording: &Recording) {
    // SAFETY: the caller vouches for the row, and the other commands write nothing.
    unsafe {
        match op {
            Op::Launch { grid, args, .. } => {
                row.cast::<[u32; 3]>().write(grid.blocks);
                let args = recording.args(args);
                row.add(ROW_HEADER).copy_from_nonoverlapping(args.as_ptr().cast(), args.len());
            }
            Op::Move(what) => row.cast::<Move>().write(*what),
            _ => {}
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: a launched graph is held by its `Submitted`, which is kept until its work has ended.
        unsafe { self.staging.memory().driver.destroy_graph(self.handle) };
    }
}
