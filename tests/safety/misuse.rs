//! Misuses that compile, and are errors that name both sides.

use std::sync::Arc;

use beamfence::prelude::*;

use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Log, Pipeline, assert_mentions, tag, then};

#[track_caller]
fn refused(pipeline: &Pipeline, parts: &[&str]) {
    for backend in crate::support::backends() {
        let settings = format!("device.backend={backend} process.events=2 process.streams=1");
        assert_mentions(&pipeline.with(&settings).fail().1, parts);
    }
}

type Give<T> = Box<dyn FnMut(&mut Event<'_>) -> T + Send>;

/// `giver` leaves something in a side channel, and `taker`, which runs after it, uses that.
fn smuggling<T: Send + 'static>(
    give: fn(&mut Setup<'_>) -> Give<T>,
    take: fn(T, &mut Event<'_>) -> Result,
) -> Pipeline {
    let (mut pipeline, channel) = (Pipeline::new("sim"), Log::new());
    let sender = channel.clone();
    pipeline.producer("giver", move |setup| {
        let (mut give, sender) = (give(setup), sender.clone());
        move |event| sender.note(give(event))
    });
    pipeline.set("paths.both=['giver','taker']").producer("taker", move |_| {
        let channel = channel.clone();
        move |event| take(channel.take().remove(0), event)
    });
    pipeline
}

#[test]
fn a_buffer_in_another_event() {
    let mut pipeline = Pipeline::new("sim");
    pipeline.producer("hoarder", |_| {
        let mut kept = None;
        move |event| match kept.replace(event.queue().zeros::<u8>(1)?) {
            Some(mut old) => event.queue().fill(&mut old, 1),
            None => Ok(()),
        }
    });
    refused(&pipeline, &["module `hoarder` from event 1 ", "module `hoarder` in event 2 "]);
}

#[test]
fn a_buffer_in_another_module() {
    let pipeline = smuggling(
        |_| Box::new(|event| event.queue().zeros::<u8>(1).unwrap()),
        |buffer, event| event.queue().download(&buffer).map(drop),
    );
    refused(&pipeline, &["a buffer of module `giver`", "used by module `taker`"]);
}

#[test]
fn a_buffer_in_another_job() {
    let (mut pipeline, kept) = (Pipeline::new("sim"), Log::new());
    pipeline.set("process.events=1").producer("hoarder", move |_| {
        let kept = kept.clone();
        move |event| match kept.take().pop() {
            Some(mut old) => event.queue().fill(&mut old, 1),
            None => kept.note(event.queue().zeros::<u8>(1)?),
        }
    });
    pipeline.run();
    assert_mentions(&pipeline.fail().1, &["a buffer of module `hoarder`"]);
}

#[test]
fn tokens_and_kernels_in_another_module() {
    let get = smuggling(
        |setup| {
            let token = setup.consumes::<u64>(&tag("source"));
            Box::new(move |_| token.clone())
        },
        |token, event| event.get(&token).map(drop),
    );
    refused(&get, &["a token of module `giver` was used by module `taker`"]);
    let put = smuggling(
        |setup| {
            let token = setup.produces::<u8>();
            Box::new(move |_| token.clone())
        },
        |token, event| event.put(&token, 1),
    );
    refused(&put, &["a token of module `giver` was used by module `taker`"]);
    let launch = smuggling(
        |setup| {
            let kernels = Kernels::new(setup);
            Box::new(move |_| kernels.clone())
        },
        |kernels, event| kernels.delay(event.queue(), 0),
    );
    refused(&launch, &["a kernel of module `giver` was launched by module `taker`"]);
}

#[test]
fn a_pending_copy_in_another_event_or_module() {
    for (labels, parts) in [
        (&["one"][..], ["module `one` in event 1 ", "taken by module `one` in event 2 "]),
        (&["one", "two"], ["module `one` in event 1 ", "taken by module `two` in event 1 "]),
    ] {
        let (mut pipeline, channel) = (Pipeline::new("sim"), Log::new());
        for label in labels {
            let channel = channel.clone();
            pipeline.external(label, move |_| {
                let channel = channel.clone();
                move |event| {
                    let (values, older) = (event.queue().zeros::<u8>(1)?, channel.take().pop());
                    if older.is_none() {
                        channel.push(event.download(&values)?);
                    }
                    then(|_, done| older.map_or(Ok(()), |copy| done.take(copy).map(drop)))
                }
            });
        }
        pipeline.config.set("paths.all", labels).unwrap();
        refused(&pipeline, &parts);
    }
}

#[test]
fn a_copy_that_was_asked_for_after_the_wait() {
    let mut pipeline = Pipeline::new("sim");
    pipeline.external("late", |_| {
        |_| {
            then(|event, done| {
                let values = event.queue().zeros::<u8>(1)?;
                done.take(event.queue().download(&values)?).map(drop)
            })
        }
    });
    refused(&pipeline, &["`late`", "asked for in `acquire`"]);
}

#[test]
fn writing_an_input_through_a_lock_or_a_shared_handle() {
    let mut locked = Pipeline::new("sim");
    locked.producer("owner", |setup| {
        let out = setup.produces();
        move |event| {
            let values = event.queue().zeros::<u32>(1)?;
            event.put(&out, Arc::new(std::sync::Mutex::new(values)))
        }
    });
    locked.producer("writer", |setup| {
        let src = setup.consumes::<Arc<std::sync::Mutex<Buffer<u32>>>>(&tag("owner"));
        move |event| {
            let mut values = event.get(&src)?.lock().unwrap();
            event.queue().fill(&mut *values, 1)
        }
    });
    refused(&locked, &["module `writer` cannot write a buffer of module `owner`"]);

    let mut shared = Pipeline::new("sim");
    shared.series("owner", 1).producer("writer", |setup| {
        let src = setup.consumes::<Buffer<u32>>(&tag("owner"));
        move |event| {
            let mut values = event.get(&src)?.share();
            event.queue().fill(&mut values, 1)
        }
    });
    refused(&shared, &["module `writer` cannot write a shared buffer of module `owner`"]);
}

#[test]
fn a_shared_buffer_outlives_its_product() {
    let mut pipeline = Pipeline::new("sim");
    pipeline.set("process.events=20").series("owner", 50).producer("relay", |setup| {
        let (src, out) = (setup.consumes::<Buffer<u32>>(&tag("owner")), setup.produces());
        move |event| event.put(&out, event.get(&src)?.share())
    });
    pipeline
        .mix("reader", "relay", 1)
        .expect("check", "reader", |id| mixed(&series(50, id.event), 1))
        .run();
}

#[test]
fn putting_twice() {
    let mut pipeline = Pipeline::new("sim");
    pipeline.producer("twice", |setup| {
        let out = setup.produces();
        move |event| event.put(&out, vec![1]).and_then(|()| event.put(&out, vec![2]))
    });
    refused(&pipeline, &["`twice`", "put twice"]);
}

#[test]
fn sizes_that_cannot_be() {
    type Attempt = fn(&mut Queue<'_>) -> Result;
    let attempts: [(Attempt, &str); 4] = [
        (|queue| queue.alloc::<u64>(usize::MAX).map(drop), "cannot allocate"),
        (|queue| queue.host_alloc::<u64>(usize::MAX / 4).map(drop), "cannot allocate"),
        (
            |queue| queue.zeros(3).and_then(|mut to| queue.upload_to(&[1, 2], &mut to)),
            "cannot copy 2 elements to a place for 3",
        ),
        (|queue| queue.zeros::<u8>(3).map(|all| _ = all.slice(2..4)), "range 2..4 of 3 elements"),
    ];
    for (attempt, message) in attempts {
        let mut pipeline = Pipeline::new("sim");
        pipeline.producer("greedy", move |_| move |event| attempt(event.queue()));
        refused(&pipeline, &["`greedy`", message]);
    }
}

#[test]
fn a_device_side_length_beyond_the_capacity() {
    let mut pipeline = Pipeline::new("sim");
    pipeline.external("overflow", |_| {
        |event| {
            let queue = event.queue();
            let (values, rows) = (queue.zeros::<u32>(4)?, Rows::on_device(queue.upload(&[9])?, 4));
            let copy = queue.download_rows(&values, &rows)?;
            then(|_, done| done.take(copy).map(drop))
        }
    });
    refused(&pipeline, &["`overflow`", "counted 9 rows", "room for 4"]);
}

#[test]
fn a_failed_modules_commands_are_dropped_and_those_before_it_drained() {
    let (mut pipeline, ran) = (Pipeline::new("sim"), Log::new());
    for (label, panics) in [("before", false), ("failing", true)] {
        let ran = ran.clone();
        pipeline.producer(label, move |setup| {
            let (kernels, ran) = (Kernels::new(setup), ran.clone());
            move |event| {
                let ran = ran.clone();
                kernels.delay(event.queue(), 20_000)?;
                // SAFETY: it does no device work.
                unsafe { event.queue().raw(move |_| ran.note(label)) };
                assert!(!panics, "as planned");
                Ok(())
            }
        });
    }
    let (summary, _) = pipeline.with("paths.both=['before','failing']").fail();
    assert_eq!(ran.take(), vec!["before"; summary.events.read as usize]);
}
