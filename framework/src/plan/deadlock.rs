//! Showing at load that every path ends, whatever its filters decide and whichever modules fail.
//!
//! A step is *cleared* once it is known that a path which gets there also gets away from it. For that,
//! the step before it is cleared, and each module on a path that it needs, directly or through
//! producers on no path, is certain to run or be skipped without it. That is so
//!
//! - if all of that module's steps are cleared, since each path then reaches it or stops; or
//! - if one is cleared that a path reaches whenever this one is reached: an earlier step of this path,
//!   or the next step of a path that branches off from it.
//!
//! A module's *guarantor* is a step such that the module is certain to run or be skipped once a path has
//! got past it: the source's in the first case, and the one before the cleared step in the second.
//!
//! Paths that do not begin alike are taken to stop independently of each other.

use std::collections::{HashMap, VecDeque};

use super::Action;
use super::build::Parts;
use super::cycles::{Link, explain};
use super::paths::{Origin, Paths};
use crate::error::Error;

/// What the check knows of the modules. They consume each other in no cycle.
#[derive(Clone, Copy)]
pub(super) struct Dependencies<'a> {
    pub parts: &'a Parts<'a>,
    pub paths: &'a Paths,
    /// For each module, those whose products it consumes.
    pub producers: &'a [Vec<u32>],
    /// For each module: its steps, or if it puts decisions, the last steps of those paths.
    pub steps: &'a [Vec<u32>],
}

struct Simulation<'a> {
    given: Dependencies<'a>,
    is_cleared: Vec<bool>,
    /// For each module, those of its steps that are cleared.
    cleared: Vec<Vec<u32>>,
    /// For each module, a guarantor of all of its producers. It spares later steps the same search.
    guarantors: Vec<Option<u32>>,
}

/// Why a step is not cleared.
struct Obstacle {
    /// The step's module, then each one that the last consumes.
    chain: Vec<u32>,
    /// A step that the last of these waits for.
    step: u32,
}

/// Returns for each module on a path its rank in an order in which all can run.
pub(super) fn check(given: Dependencies<'_>, origins: &[Origin<'_>]) -> Result<Vec<u32>, Error> {
    let (paths, modules) = (given.paths, given.producers.len());
    let mut simulation = Simulation {
        given,
        is_cleared: vec![false; paths.steps.len()],
        cleared: vec![Vec::new(); modules],
        guarantors: vec![None; modules],
    };
    let (mut ranks, mut count) = (vec![u32::MAX; modules], 0);
    let (mut queue, mut held_up) = (VecDeque::from([0]), vec![Vec::new(); modules]);
    while let Some(step) = queue.pop_front() {
        if let Some(obstacle) = simulation.obstacle(step) {
            held_up[paths.steps[obstacle.step as usize].module as usize].push(step);
            continue;
        }
        let module = paths.steps[step as usize].module as usize;
        simulation.is_cleared[step as usize] = true;
        simulation.cleared[module].push(step);
        (ranks[module], count) = (ranks[module].min(count), count + 1);
        let mut next = step + 1;
        while paths.leads_to(step, next) {
            queue.push_front(next);
            next = paths.steps[next as usize].end;
        }
        // Last, so that a step is not tried again for each of a module's many steps.
        queue.extend(held_up[module].drain(..));
    }
    match simulation.is_cleared.iter().position(|is_cleared| !is_cleared) {
        None => Ok(ranks),
        Some(stuck) => Err(simulation.deadlock(stuck as u32, origins)),
    }
}

impl Simulation<'_> {
    fn obstacle(&mut self, step: u32) -> Option<Obstacle> {
        let Dependencies { parts, paths, producers, steps } = self.given;
        let module = paths.steps[step as usize].module;
        // An output waits for nothing: it writes after the event's end.
        if matches!(parts.modules[module as usize].action, Action::Select(_))
            || self.known_guarantor(module, step).is_some()
        {
            return None;
        }
        // Each module with the producers that are left, and the latest guarantor of the others.
        let mut stack = vec![(module, producers[module as usize].iter(), 0)];
        while let Some((consumer, unvisited, latest)) = stack.last_mut() {
            let guarantor = match unvisited.next() {
                None => {
                    let guarantor = *latest;
                    self.guarantors[*consumer as usize] = Some(guarantor);
                    stack.pop();
                    guarantor
                }
                Some(&producer) if steps[producer as usize].is_empty() => {
                    self.known_guarantor(producer, step).unwrap_or_else(|| {
                        stack.push((producer, producers[producer as usize].iter(), 0));
                        0
                    })
                }
                Some(&producer) => match self.guarantor_on_path(producer, step) {
                    Ok(guarantor) => guarantor,
                    Err(awaited) => {
                        let chain = stack.iter().map(|it| it.0).chain([producer]).collect();
                        return Some(Obstacle { chain, step: awaited });
                    }
                },
            };
            if let Some((_, _, latest)) = stack.last_mut() {
                *latest = guarantor.max(*latest);
            }
        }
        None
    }

    /// The guarantor of `module`'s inputs, if the one that was last found holds for `step`.
    fn known_guarantor(&self, module: u32, step: u32) -> Option<u32> {
        self.guarantors[module as usize].filter(|&it| self.given.paths.leads_to(it, step))
    }

    /// A guarantor of `producer` that comes before `step`, or else a step that has to be cleared first.
    fn guarantor_on_path(&self, producer: u32, step: u32) -> Result<u32, u32> {
        let paths = self.given.paths;
        let (steps, cleared) =
            (&self.given.steps[producer as usize], &self.cleared[producer as usize]);
        if cleared.len() == steps.len() {
            return Ok(0);
        }
        let mut before = cleared.iter().rev().map(|&other| paths.parents[other as usize]);
        if let Some(guarantor) = before.find(|&it| paths.leads_to(it, step)) {
            return Ok(guarantor);
        }
        // The steps of a decision are those of other modules, and so are never in `cleared`.
        steps.iter().find(|&&other| !self.is_cleared[other as usize]).map_or(Ok(0), |&it| Err(it))
    }

    /// Follows what holds up `step` until that comes round.
    fn deadlock(&mut self, mut step: u32, origins: &[Origin<'_>]) -> Error {
        let (paths, mut links, mut visited) = (self.given.paths, Vec::new(), HashMap::new());
        while !visited.contains_key(&step) {
            visited.insert(step, links.len());
            let Obstacle { chain, step: awaited } = self.obstacle(step).expect("it is stuck");
            let consumes = |pair: &[u32]| Link { later: pair[0], earlier: pair[1], path: None };
            links.extend(chain.windows(2).map(consumes));
            let stuck = paths.back_from(awaited).take_while(|&it| !self.is_cleared[it as usize]);
            step = stuck.last().expect("the awaited step is not cleared");
            let (later, earlier) = (chain[chain.len() - 1], paths.steps[step as usize].module);
            if later != earlier {
                links.push(Link { later, earlier, path: Some(origins[awaited as usize]) });
            }
        }
        let mut ring = links.split_off(visited[&step]);
        ring.reverse();
        explain(ring, self.given.parts)
    }
}
