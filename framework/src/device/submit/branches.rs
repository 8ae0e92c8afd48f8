//! Dealing the commands of an event's independent modules to tracks, so that they overlap.
//!
//! The calls of a submission fall into *regions*: all of a region come after all of the one before.
//! How a region is dealt follows from the plan alone. Whether it is depends on what its modules have
//! been measured to take, since a graph with branches costs more to launch than a straight one.

use std::ops::Range;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use super::super::recording::{Command, Op, Recording};
use super::Submitter;
use super::tracks::MOST_BRANCHES;
use crate::backend::{Route, Submit};

/// The calls that are looked at together, as the bits of a word.
const WINDOW: usize = u64::BITS as usize;
/// The signal at a region's start. A call's own signal is its position in the window.
const START: u8 = WINDOW as u8;
/// This much of a command's time is that of starting it, which overlapping does not save.
const START_OF_COMMAND: Duration = Duration::from_micros(8);
/// What a further track costs to fork and to join.
const COST_OF_TRACK: Duration = Duration::from_micros(10);

/// What goes between the calls of one submission.
#[derive(Default)]
pub(crate) struct Layout {
    /// Each comes before the call at this position, or after the last.
    marks: Vec<(usize, Op)>,
    calls: usize,
    has_independent_calls: bool,
}

impl Layout {
    /// Moves the commands of the calls, in their order, to the first of them.
    pub fn merge<'a>(self, all: &mut Recording, rest: impl Iterator<Item = &'a mut Recording>) {
        all.has_independent_calls = self.has_independent_calls;
        if self.marks.is_empty() {
            return rest.for_each(|next| all.append(next));
        }
        let mut marks = self.marks.into_iter().peekable();
        let mut add_marks = |position, all: &mut Recording| {
            let due = std::iter::from_fn(|| marks.next_if(|mark| mark.0 == position));
            all.add_marks(position == 0, due.map(|mark| mark.1));
        };
        add_marks(0, all);
        for (position, next) in (1..).zip(rest) {
            add_marks(position, all);
            all.append(next);
        }
        add_marks(self.calls, all);
    }
}

impl Submitter {
    /// Adds the calls of one segment to the layout. No graph goes on from those before.
    ///
    /// `follows(earlier, later)` holds for the positions of two calls if the later may use anything
    /// of the earlier: its products, or memory that it has used.
    pub fn lay_out(
        &self,
        layout: &mut Layout,
        calls: &[&Recording],
        follows: impl Fn(usize, usize) -> bool,
    ) {
        let first = layout.calls;
        layout.calls += calls.len();
        layout.marks.extend((first > 0).then_some((first, Op::Cut)));
        if self.settings.debug || (1..calls.len()).all(|call| follows(call - 1, call)) {
            return;
        }
        // A driver that checks accesses finds more in branches, and does not run for speed.
        let always = self.device.can.checks_accesses && self.settings.submit != Submit::Auto;
        layout.has_independent_calls = !always;
        for (start, calls) in (0..).step_by(WINDOW).zip(calls.chunks(WINDOW)) {
            let time = |call: usize| {
                let starts = START_OF_COMMAND * calls[call].commands.len() as u32;
                self.times.pace(calls[call].first_module()).saturating_sub(starts)
            };
            if !always && (0..calls.len()).filter(|&call| !time(call).is_zero()).count() < 2 {
                continue;
            }
            let sources: SmallVec<[_; 16]> =
                calls.iter().map(|it| self.sources_with_state(it)).collect();
            // A library can have memory that nothing declares, so nothing runs beside a raw command.
            let may_share = |a: usize, b: usize| {
                calls[a].has_raw_commands()
                    || calls[b].has_raw_commands()
                    || sources[a].iter().any(|source| sources[b].contains(source))
            };
            let order =
                Order::new(calls.len(), |a, b| follows(start + a, start + b) || may_share(a, b));
            for region in order.regions().filter(|region| region.len() > 1) {
                let saved = order.saved_time(region.clone(), time);
                if !always && saved.is_zero() {
                    continue;
                }
                let (routes, tracks) = order.deal(region);
                if always || saved > COST_OF_TRACK * (tracks - 1) {
                    let mark = |(call, route)| (first + start + call, Op::Route(route));
                    layout.marks.extend(routes.into_iter().map(mark));
                }
            }
        }
    }

    /// The sources whose `__device__` variables a call may use. A declared kernel that can be replayed
    /// uses none. A plug-in's modules are as independent as on CUDA streams of their own.
    fn sources_with_state(&self, call: &Recording) -> Vec<&str> {
        let source = |command: &Command| {
            let Op::Launch { kernel, .. } = command.op else { return None };
            let (code, loaded) = self.device.kernels.declared.get(kernel as usize)?;
            loaded.wrapped.is_err().then_some(&*code.unit.name)
        };
        call.commands.iter().filter_map(source).collect()
    }
}

/// For each call of a window, the set of all that it comes after.
struct Order(SmallVec<[u64; 16]>);

fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

impl Order {
    fn new(calls: usize, follows: impl Fn(usize, usize) -> bool) -> Self {
        let mut sets: SmallVec<[u64; 16]> = SmallVec::with_capacity(calls);
        for later in 0..calls {
            let mut set = 0;
            for earlier in (0..later).rev() {
                if set >> earlier & 1 == 0 && follows(earlier, later) {
                    set |= 1 << earlier | sets[earlier];
                }
            }
            sets.push(set);
        }
        Self(sets)
    }

    fn regions(&self) -> impl Iterator<Item = Range<usize>> {
        let is_border =
            |&at: &usize| self.0[at..].iter().all(|set| set.trailing_ones() as usize >= at);
        let mut start = 0;
        (1..=self.0.len()).filter(is_border).map(move |end| std::mem::replace(&mut start, end)..end)
    }

    /// The calls of its region that `call` comes after, and not through another.
    fn direct(&self, call: usize, region: &Range<usize>) -> u64 {
        let all = self.0[call] >> region.start << region.start;
        members(all).fold(all, |direct, earlier| direct & !self.0[earlier])
    }

    /// The sum of the calls' times, less that of their longest chain.
    fn saved_time(&self, region: Range<usize>, time: impl Fn(usize) -> Duration) -> Duration {
        let mut ends: SmallVec<[Duration; 16]> = smallvec![Duration::ZERO; region.end];
        let mut sum = Duration::ZERO;
        for call in region {
            let (start, time) = (members(self.0[call]).map(|it| ends[it]).max(), time(call));
            (ends[call], sum) = (start.unwrap_or_default() + time, sum + time);
        }
        sum - ends.into_iter().max().unwrap_or_default()
    }

    /// The routes, each with the call that it comes before, and how many tracks they use.
    fn deal(&self, region: Range<usize>) -> (Vec<(usize, Route)>, u32) {
        // The last call on each track, and for each call its track and what it waits for on others.
        let (mut tips, mut dealt) = (Vec::<usize>::new(), Vec::new());
        for call in region.clone() {
            let direct = self.direct(call, &region);
            let behind = |set: u64| tips.iter().position(|&tip| set >> tip & 1 == 1);
            let track = behind(direct).or_else(|| behind(self.0[call])).unwrap_or_else(|| {
                let oldest = (0..tips.len()).min_by_key(|&track| tips[track]);
                oldest.filter(|_| tips.len() == usize::from(MOST_BRANCHES)).unwrap_or(tips.len())
            });
            let is_new = track == tips.len();
            let awaited = if is_new { direct } else { direct & !(1 << tips[track]) };
            tips.resize(tips.len().max(track + 1), 0);
            tips[track] = call;
            dealt.push((track as u8, awaited, is_new && track > 0 && direct == 0));
        }
        let signalled = dealt.iter().fold(0, |set, (_, awaited, _)| set | awaited);
        let (mut routes, mut current) = (vec![(region.start, Route::Signal(START))], 0);
        for (call, (track, awaited, awaits_start)) in region.clone().zip(dealt) {
            if std::mem::replace(&mut current, track) != track {
                routes.push((call, Route::On(track)));
            }
            routes.extend(awaits_start.then_some((call, Route::Await(START))));
            routes.extend(members(awaited).map(|earlier| (call, Route::Await(earlier as u8))));
            routes.extend(
                (signalled >> call & 1 == 1).then_some((call + 1, Route::Signal(call as u8))),
            );
        }
        routes.push((region.end, Route::On(0)));
        routes.extend((1..tips.len() as u8).map(|track| (region.end, Route::Join(track))));
        (routes, tips.len() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(calls: usize, edges: &[(usize, usize)]) -> Order {
        Order::new(calls, |earlier, later| edges.contains(&(earlier, later)))
    }

    /// For each call, and then for the end: all that the routes put before it. The top bit stands
    /// for what came before the region.
    fn followed(routes: &[(usize, Route)], region: Range<usize>) -> Vec<u64> {
        let (mut tracks, mut signals, mut on) = ([0; MOST_BRANCHES as usize], [0; 256], 0);
        tracks[0] = 1 << 63;
        let mut before = Vec::new();
        for call in region.start..=region.end {
            for (_, route) in routes.iter().filter(|it| it.0 == call) {
                match *route {
                    Route::On(track) => on = usize::from(track),
                    Route::Signal(signal) => signals[usize::from(signal)] = tracks[on],
                    Route::Await(signal) => tracks[on] |= signals[usize::from(signal)],
                    Route::Join(track) => tracks[on] |= tracks[usize::from(track)],
                }
            }
            before.push(tracks[on]);
            tracks[on] |= 1 << call;
        }
        assert_eq!(on, 0);
        before
    }

    #[test]
    fn routes_keep_every_order_and_add_none_while_there_are_tracks() {
        let mut seed = 1u64;
        for round in 0..2000 {
            let (calls, odds) = (2 + round % 40, 2 + round as u64 % 13);
            let mut edges = Vec::new();
            for pair in (0..calls).flat_map(|later| (0..later).map(move |it| (it, later))) {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                edges.extend((seed >> 33).is_multiple_of(odds).then_some(pair));
            }
            let order = order(calls, &edges);
            for region in order.regions() {
                let (routes, tracks) = order.deal(region.clone());
                assert!(routes.is_sorted_by_key(|it| it.0));
                let all = region.clone().fold(0, |set, call| set | 1 << call);
                let needed = region.clone().map(|call| order.0[call] & all).chain([all]);
                for (found, needed) in followed(&routes, region.clone()).into_iter().zip(needed) {
                    let needed = needed | 1 << 63;
                    assert_eq!(found & needed, needed, "{edges:?}");
                    assert!(found == needed || tracks == u32::from(MOST_BRANCHES), "{edges:?}");
                }
            }
        }
    }

    #[test]
    fn a_diamond_saves_its_shorter_side() {
        let diamond = order(5, &[(0, 1), (0, 2), (1, 3), (2, 4), (3, 4)]);
        assert_eq!(diamond.regions().collect::<Vec<_>>(), [0..1, 1..4, 4..5]);
        let time = |call: usize| Duration::from_micros([1000, 30, 100, 40, 1000][call]);
        assert_eq!(diamond.saved_time(1..4, time), Duration::from_micros(70));
    }
}
