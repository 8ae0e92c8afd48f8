//! An event's independent modules run as branches on the device, and give the same results.

use beamfence::prelude::*;

use crate::harness::{SUBMIT_MODES, gpu_turn};
use crate::kernels::{Kernels, mixed, same, series};
use crate::pipeline::{Dice, Pipeline, tag, then};

on_sim_and_gpu!(
    random_graphs_keep_their_order,
    more_modules_than_are_dealt_at_once_keep_their_order,
    each_branch_keeps_its_own_lasting_buffer,
);

const HALF: usize = 64;

/// A module that mixes the first half of one earlier product and the second half of another.
#[derive(Clone, Copy)]
struct Node {
    inputs: Option<[usize; 2]>,
    /// A GPU gets branches only where they save time.
    micros: u32,
    forks: bool,
    /// It has a copy that no graph takes.
    is_partly_eager: bool,
}

fn expected(nodes: &[Node], event: u64) -> Vec<Vec<u32>> {
    let mut values: Vec<Vec<u32>> = Vec::new();
    for (key, node) in (0..).zip(nodes) {
        values.push(match node.inputs {
            None => series(2 * HALF, event + u64::from(key)),
            Some([a, b]) => {
                mixed(&mixed(&[&values[a][..HALF], &values[b][HALF..]].concat(), key), 1)
            }
        });
    }
    values
}

fn pipeline_of(backend: &str, nodes: Vec<Node>) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    let consume =
        |setup: &mut Setup<'_>, node| setup.consumes::<Buffer<u32>>(&tag(&format!("m{node}")));
    for (key, &node) in (0..).zip(&nodes) {
        pipeline.producer(&format!("m{key}"), move |setup| {
            let inputs = node.inputs.map(|inputs| inputs.map(|it| consume(setup, it)));
            let (kernels, out) = (Kernels::new(setup), setup.produces());
            move |event| {
                let number = event.id().event;
                kernels.delay(event.queue(), node.micros)?;
                if node.is_partly_eager {
                    drop(event.queue().upload(&vec![0u8; (1 << 20) + 1])?);
                }
                let Some([a, b]) = &inputs else {
                    let values =
                        kernels.series(event.queue(), 2 * HALF, number + u64::from(key))?;
                    return event.put(&out, values);
                };
                let halves = [event.get(a)?.slice(..HALF), event.get(b)?.slice(HALF..)];
                // It takes the memory of a product that is done with, and leaves it to a later module.
                let mut scratch = event.queue().alloc(2 * HALF)?;
                let parts = halves.into_iter().zip(scratch.view_mut().chunks(HALF));
                let mix =
                    |queue: &mut Queue<'_>, (from, to)| kernels.mix_into(queue, from, to, key);
                match node.forks {
                    true => event.queue().fork(parts, mix)?,
                    false => parts.into_iter().try_for_each(|part| mix(event.queue(), part))?,
                }
                let values = kernels.mix(event.queue(), &scratch, 1)?;
                event.put(&out, values)
            }
        });
    }
    let is_last =
        |node: &usize| !nodes.iter().flat_map(|it| it.inputs).flatten().any(|it| it == *node);
    let last: Vec<usize> = (0..nodes.len()).filter(is_last).collect();
    pipeline.external("check", move |setup| {
        let (tokens, nodes): (Vec<_>, _) =
            (last.iter().map(|&it| (it, consume(setup, it))).collect(), nodes.clone());
        move |event| {
            let (mut copies, values) = (Vec::new(), expected(&nodes, event.id().event));
            for (node, token) in &tokens {
                copies.push((*node, event.download(event.get(token)?)?));
            }
            then(move |_, done| {
                copies
                    .into_iter()
                    .try_for_each(|(node, copy)| same(&done.take(copy)?, &values[node]))
            })
        }
    });
    pipeline
}

fn random_nodes(dice: &mut Dice, count: usize, has_eager_steps: bool) -> Vec<Node> {
    let node = |index| Node {
        inputs: (index > 0 && !dice.one_in(4)).then(|| [dice.below(index), dice.below(index)]),
        micros: dice.pick(&[0, 100, 200]),
        forks: dice.one_in(3),
        is_partly_eager: has_eager_steps && index % 5 == 2,
    };
    (0..count).map(node).collect()
}

fn random_graphs_keep_their_order(backend: &str) {
    for seed in 0..8 {
        let nodes = random_nodes(&mut Dice(seed), 4 + 2 * seed as usize, seed % 4 == 1);
        let pipeline =
            pipeline_of(backend, nodes).with(&format!("process.events=16 process.seed={seed}"));
        for mode in SUBMIT_MODES.into_iter().chain(["device.submit=graph device.batch=4"]) {
            let device = pipeline.with(mode).run().device;
            assert_eq!(device.event_submissions, 16);
            if mode == "device.submit=graph" && seed % 4 != 1 {
                assert_eq!((device.graph_launches, device.eager_commands), (device.submissions, 0));
            }
        }
    }
}

fn more_modules_than_are_dealt_at_once_keep_their_order(backend: &str) {
    let pipeline = pipeline_of(backend, random_nodes(&mut Dice(1), 100, false));
    for mode in ["device.submit=eager", "device.submit=graph"] {
        pipeline.with("process.events=4 process.streams=1").with(mode).run();
    }
}

fn each_branch_keeps_its_own_lasting_buffer(backend: &str) {
    struct Tickets(Kernels, Option<Buffer<u32>>, PutToken<Buffer<u32>>);

    impl Module for Tickets {
        type Params = NoParams;

        fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
            Ok(Self(Kernels::new(setup), None, setup.produces()))
        }

        fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
            hook.queue().zeros(1).map(|counter| self.1 = Some(counter))
        }
    }

    impl Producer for Tickets {
        fn produce(&mut self, event: &mut Event<'_>) -> Result {
            self.0.delay(event.queue(), 100)?;
            let ticket = self.0.take_ticket(event.queue(), self.1.as_mut().unwrap())?;
            event.put(&self.2, ticket)
        }
    }

    let mut pipeline = Pipeline::new(backend);
    pipeline.registry.producer::<Tickets>("Tickets");
    pipeline
        .set("process.events=20 process.streams=1 modules.a.type=Tickets modules.b.type=Tickets");
    pipeline.analyzer("check", |setup| {
        let tickets = ["a", "b"].map(|label| setup.consumes::<Vec<u32>>(&tag(label)));
        move |event| {
            let before = [event.id().event as u32 - 1];
            tickets.iter().try_for_each(|ticket| same(event.get(ticket)?, &before))
        }
    });
    for mode in SUBMIT_MODES {
        assert_eq!(pipeline.with(mode).run().device.event_submissions, 20);
    }
}

/// No access to the variable is declared, and only a GPU's compiler sees it.
#[test]
fn gpu_modules_that_share_a_device_variable_do_not_overlap() {
    let Some(_turn) = gpu_turn() else { return };
    let mut pipeline = Pipeline::new("cuda");
    for label in ["a", "b"] {
        pipeline.producer(label, |setup| {
            let twin = |_: &mut [u32]| unreachable!("it runs on a GPU");
            // SAFETY: its one thread writes the one element that it is given.
            let kernel: Kernel<(Out<u32>,)> =
                unsafe { setup.kernel(cuda!("variable.cu"), "ticket_from_variable", twin) };
            let out = setup.produces();
            move |event| {
                let mut ticket = event.queue().alloc::<u32>(1)?;
                event.queue().launch(&kernel, Grid::new(1, 1), (&mut ticket,))?;
                event.put(&out, ticket)
            }
        });
    }
    pipeline.analyzer("check", |setup| {
        let [a, b] = ["a", "b"].map(|label| setup.consumes::<Vec<u32>>(&tag(label)));
        move |event| same(&[event.get(&a)?[0].abs_diff(event.get(&b)?[0])], &[1])
    });
    pipeline.with("process.events=20 process.streams=1").run();
}
