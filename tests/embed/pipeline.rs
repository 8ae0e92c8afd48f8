use beamfence::embed::Pipeline;
use beamfence::{Config, ErrorKind};
use beamfence_modules::calo::{ClusterLabels, Hits};

use crate::registry;

const CLUE: &str = "[modules.clue]\ntype = 'Clue'\nsrc = 'source'\ndc = 1.5\nrhoc = 1\ndm = 1.5\n";

fn pipeline(text: &str, backend: &str, threads: usize) -> Pipeline {
    let mut config = Config::parse(text).unwrap();
    config.set("device.backend", backend).unwrap().set("process.threads", threads).unwrap();
    config.set("process.streams", 4).unwrap();
    Pipeline::new(&registry(), config)
}

/// Hits that are too far apart to share a cluster.
fn lone_hits(count: usize) -> Hits {
    let x: Vec<f64> = (0..count).map(|index| 10.0 * index as f64).collect();
    Hits { y: vec![0.0; count], weight: vec![2.0; count], layer: vec![0; count], x }
}

#[test]
fn each_answer_arrives_before_the_next_question_even_on_one_thread() {
    for backend in ["cpu", "sim"] {
        let mut pipeline = pipeline(CLUE, backend, 1);
        let input = pipeline.feed::<Hits>().unwrap();
        let mut labels = pipeline.collect::<ClusterLabels>("clue").unwrap();
        let running = pipeline.start().unwrap();
        for count in 0..50 {
            input.send(lone_hits(count)).unwrap();
            let (id, found) = labels.next().unwrap();
            assert_eq!((id.event, found.cluster), (count as u64 + 1, (0..count as i32).collect()));
        }
        drop(input);
        assert!(labels.next().is_none());
        assert_eq!(running.finish().unwrap().events.completed, 50);
    }
}

#[test]
fn more_events_than_the_feed_holds_come_out_in_order() {
    let mut pipeline =
        pipeline("[source]\ntype = 'Csv'\nfiles = ['none.csv']\nfirst_run = 7", "cpu", 3);
    let input = pipeline.feed::<u64>().unwrap();
    let echo = pipeline.collect::<u64>("source").unwrap();
    (0..300).for_each(|value| input.send(value).unwrap());
    let running = pipeline.start().unwrap();
    (300..5000).for_each(|value| input.send(value).unwrap());
    running.finish().unwrap();
    assert!(echo.map(|(id, value)| (id.run, value)).eq((0..5000).map(|value| (7, value))));
}

#[test]
fn a_failed_job_refuses_events_and_ends_its_results() {
    let mut pipeline = pipeline("[modules.bad]\ntype = 'Fail'\nevent = 3\nhow = 'error'", "cpu", 2);
    let input = pipeline.feed::<u64>().unwrap();
    let echo = pipeline.collect::<u64>("source").unwrap();
    let running = pipeline.start().unwrap();
    let refused = (0..).find_map(|value| input.send(value).err()).unwrap();
    assert!(refused.to_string().contains("has ended"), "{refused}");
    assert!(echo.count() <= 2);
    let error = running.finish().unwrap_err();
    assert!(
        error.to_string().contains("`bad`") && error.to_string().contains("event 3"),
        "{error}"
    );
}

#[test]
fn a_job_that_waits_for_input_can_be_stopped_or_dropped() {
    for stop in [true, false] {
        let mut pipeline = pipeline(CLUE, "sim", 2);
        let _input = pipeline.feed::<Hits>().unwrap();
        let mut labels = pipeline.collect::<ClusterLabels>("clue").unwrap();
        let running = pipeline.start().unwrap();
        if stop {
            running.control().stop();
            assert!(labels.next().is_none());
            assert_eq!(running.finish().unwrap_err().kind(), ErrorKind::Interrupted);
        } else {
            drop(running);
            assert!(labels.next().is_none());
        }
    }
}

#[test]
fn collecting_the_wrong_type_is_refused_at_the_start() {
    let mut pipeline = pipeline(CLUE, "cpu", 1);
    let _input = pipeline.feed::<Hits>().unwrap();
    let _wrong = pipeline.collect::<f64>("clue").unwrap();
    let error = pipeline.start().err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("as a `f64`"), "{error}");
}
