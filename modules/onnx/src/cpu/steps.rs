//! One step after another, on the slots of a tile or of an event.

use super::{LANES, Workspace, dense};
use crate::function::{Function, WithBody, position};
use crate::program::{Action, Place, Program, Step};

/// The operands of a function are brought together in blocks of this many floats.
const BLOCK: usize = 256;

/// Lets the compiler use vectors and fused multiplications in `work`, which must be inlined.
#[inline(always)]
fn with_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if super::x86::has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: this processor has the features.
        return unsafe { with_avx2(work) };
    }
    work();
}

pub fn run_on_tile(
    program: &Program,
    steps: &[(Action, Step)],
    (own, lanes): (&mut [f32], usize),
    event: &[f32],
) {
    let (image, event) = (program.image(), Some(event));
    match lanes {
        1 => Slots::<1> { image, own: own.as_chunks_mut().0, event }.run(steps),
        8 => Slots::<8> { image, own: own.as_chunks_mut().0, event }.run(steps),
        _ => Slots::<LANES> { image, own: own.as_chunks_mut().0, event }.run(steps),
    }
}

pub fn run_on_event(steps: &[(Action, Step)], workspace: &mut Workspace<'_>) {
    let image = workspace.program.image();
    for both @ (action, step) in steps {
        if !matches!(action, Action::Pool(_) | Action::First) {
            Slots::<1> { image, own: workspace.event.as_chunks_mut().0, event: None }.run(&[*both]);
            continue;
        }
        for (at, &place) in
            image[step.operands as usize..][..step.width as usize].iter().enumerate()
        {
            let result = if let Action::Pool(fold) = *action {
                let mut folded = fold.start();
                workspace.view().for_each_row(place, |value| folded = fold.step(folded, value));
                folded as f32
            } else {
                let mut first = None;
                workspace.view().for_each_row(place, |value| first = first.or(Some(value)));
                first.unwrap_or(f32::NAN)
            };
            workspace.event[step.first_slot as usize + at] = result;
        }
    }
}

/// What the steps of a tile with `L` lanes read and write. An event is like a tile with one.
struct Slots<'a, const L: usize> {
    image: &'a [u32],
    own: &'a mut [[f32; L]],
    /// `None` if those are its own.
    event: Option<&'a [f32]>,
}

impl<const L: usize> Slots<'_, L> {
    #[inline(always)]
    fn read(&self, place: u32) -> [f32; L] {
        match (Place::decode(place), self.event) {
            (Place::Row(slot), _) | (Place::Event(slot), None) => self.own[slot],
            (Place::Event(slot), Some(event)) => [event[slot]; L],
            (Place::Constant(word), _) => [f32::from_bits(self.image[word]); L],
        }
    }

    fn run(mut self, steps: &[(Action, Step)]) {
        for (action, step) in steps {
            match *action {
                Action::Dense { has_relu } => dense::run(self.image, step, has_relu, self.own),
                action => with_vectors(
                    #[inline(always)]
                    || self.run_small(action, step),
                ),
            }
        }
    }

    #[inline(always)]
    fn run_small(&mut self, action: Action, step: &Step) {
        let (first, width, depth) =
            (step.first_slot as usize, step.width as usize, step.depth as usize);
        let places = &self.image[step.operands as usize..][..width * depth];
        if let Action::Map(function) = action {
            return self.map(function, places, first);
        }
        for (at, places) in places.chunks_exact(depth).enumerate() {
            let mut results = [f32::NAN; L];
            if let Action::Reduce(fold) = action {
                let mut folded = [fold.start(); L];
                for &place in places {
                    for (folded, value) in folded.iter_mut().zip(self.read(place)) {
                        *folded = fold.step(*folded, value);
                    }
                }
                results = folded.map(|it| it as f32);
            } else {
                for (lane, index) in self.read(places[0]).into_iter().enumerate() {
                    if let Some(position) = position(index, depth - 1) {
                        results[lane] = self.read(places[1 + position])[lane];
                    }
                }
            }
            self.own[first + at] = results;
        }
    }

    #[inline(always)]
    fn map(&mut self, function: Function, places: &[u32], first: usize) {
        let (width, mut blocks) = (places.len() / function.arity(), [[0.0; BLOCK]; 3]);
        for start in (0..width).step_by(BLOCK / L) {
            let end = width.min(start + BLOCK / L);
            for (block, places) in blocks.iter_mut().zip(places.chunks_exact(width)) {
                for (lanes, &place) in block.as_chunks_mut().0.iter_mut().zip(&places[start..end]) {
                    *lanes = self.read(place);
                }
            }
            apply(function, &blocks, self.own[first + start..first + end].as_flattened_mut());
        }
    }
}

/// It is apart from the tiles, so that each function is compiled once.
#[inline(never)]
fn apply(function: Function, blocks: &[[f32; BLOCK]; 3], results: &mut [f32]) {
    struct Loop<'a>(&'a [[f32; BLOCK]; 3], &'a mut [f32]);

    impl WithBody for Loop<'_> {
        type Output = ();

        #[inline(always)]
        fn call(self, body: impl Fn(f32, f32, f32) -> f32) {
            let Self([a, b, c], results) = self;
            for at in 0..results.len().min(BLOCK) {
                results[at] = body(a[at], b[at], c[at]);
            }
        }
    }
    with_vectors(
        #[inline(always)]
        || function.with_body(Loop(blocks, results)),
    );
}
