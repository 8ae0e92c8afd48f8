//! Runs several independent clustering pipelines in one job, since a GPU job is slow to start.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use beamfence::prelude::*;
use beamfence::{Config, Job};
use beamfence_modules::calo::{ClusterLabels, Clusters, DeviceHits, Hits};
use serde_json::json;

/// ZeroSuppress if there is a threshold, then Clue and ClusterSums.
#[derive(Clone)]
pub struct Lane {
    pub name: String,
    /// The job cycles through them.
    pub events: Vec<Hits>,
    /// dc, rhoc and dm.
    pub cuts: [f64; 3],
    pub threshold: Option<f64>,
    /// The input has surplus rows, and a length that only the device knows.
    pub padded: bool,
}

impl Lane {
    pub fn new(name: &str, hits: Hits, cuts: [f64; 3]) -> Self {
        Self { name: name.into(), events: vec![hits], cuts, threshold: None, padded: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub hits: Hits,
    pub labels: ClusterLabels,
    pub clusters: Clusters,
}

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub backend: &'static str,
    pub submit: &'static str,
    pub batch: usize,
    pub threads: usize,
    pub streams: usize,
}

impl Mode {
    pub const PLAIN: Self =
        Self { backend: "cpu", submit: "eager", batch: 1, threads: 1, streams: 1 };

    /// Eager, graph and batch.
    pub fn submissions(backend: &'static str, threads: usize, streams: usize) -> [Self; 3] {
        [("eager", 1), ("graph", 1), ("graph", 4)].map(|(submit, batch)| Self {
            backend,
            submit,
            batch,
            threads,
            streams,
        })
    }

    /// Each way of submitting, at 1×1, 2×8 and 8×2.
    pub fn all(backend: &'static str) -> impl Iterator<Item = Self> {
        [(1, 1), (2, 8), (8, 2)]
            .into_iter()
            .flat_map(move |(t, s)| Self::submissions(backend, t, s))
    }
}

struct Exchange {
    lanes: Vec<Lane>,
    /// By event, then by lane.
    outcomes: Mutex<Vec<Vec<Outcome>>>,
}

static EXCHANGES: Mutex<Vec<(usize, Arc<Exchange>)>> = Mutex::new(Vec::new());

#[derive(Deserialize, JsonSchema)]
struct Key {
    key: usize,
}

impl Key {
    fn exchange(&self) -> Arc<Exchange> {
        EXCHANGES.lock().unwrap().iter().find(|(key, _)| *key == self.key).unwrap().1.clone()
    }
}

struct Feed(Arc<Exchange>, Vec<PutToken<DeviceHits>>);

impl Module for Feed {
    type Params = Key;

    fn new(key: &Key, setup: &mut Setup) -> Result<Self> {
        let exchange = key.exchange();
        let tokens = (0..exchange.lanes.len()).map(|k| setup.produces_as(&k.to_string())).collect();
        Ok(Self(exchange, tokens))
    }
}

impl Producer for Feed {
    fn produce(&mut self, event: &mut Event) -> Result {
        for (lane, token) in self.0.lanes.iter().zip(&self.1) {
            let mut hits = lane.events[(event.id().event - 1) as usize % lane.events.len()].clone();
            let len = hits.len() as u32;
            // Heavy hits in the thick of the event change any result that wrongly reads them.
            for i in 0..if lane.padded { 300 } else { 0 } {
                hits.x.push(hits.x.get(i).copied().unwrap_or(0.0));
                hits.y.push(hits.y.get(i).copied().unwrap_or(0.0));
                hits.weight.push(1000.0);
                hits.layer.push(0);
            }
            let mut device = <DeviceHits as beamfence::Upload<_>>::upload(&hits, event.queue())?;
            if lane.padded {
                device.rows = Rows::on_device(event.queue().upload(&[len])?, hits.len());
            }
            event.put(token, device)?;
        }
        Ok(())
    }
}

fn hits_tag(k: usize, lane: &Lane) -> String {
    if lane.threshold.is_some() { format!("kept{k}") } else { format!("feed:{k}") }
}

type Tokens = (Token<Hits>, Token<ClusterLabels>, Token<Clusters>);

struct Collect(Arc<Exchange>, Vec<Tokens>);

impl Module for Collect {
    type Params = Key;

    fn new(key: &Key, setup: &mut Setup) -> Result<Self> {
        let exchange = key.exchange();
        let tokens = exchange.lanes.iter().enumerate().map(|(k, lane)| {
            let [a, b, c] =
                [hits_tag(k, lane), format!("clue{k}"), format!("sums{k}")].map(Tag::from);
            (setup.consumes(&a), setup.consumes(&b), setup.consumes(&c))
        });
        let tokens = tokens.collect();
        Ok(Self(exchange, tokens))
    }
}

impl Output for Collect {
    fn write(&mut self, event: &Written) -> Result {
        let outcomes = self.1.iter().map(|(hits, labels, clusters)| {
            let (hits, labels) = (event.get(hits)?.clone(), event.get(labels)?.clone());
            Ok(Outcome { hits, labels, clusters: event.get(clusters)?.clone() })
        });
        self.0.outcomes.lock().unwrap().push(outcomes.collect::<Result<_>>()?);
        Ok(())
    }
}

/// The outcomes by event, then by lane.
pub fn run(lanes: &[Lane], events: usize, mode: Mode) -> Vec<Vec<Outcome>> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let key = NEXT.fetch_add(1, Ordering::Relaxed);
    let exchange = Arc::new(Exchange { lanes: lanes.to_vec(), outcomes: Mutex::default() });
    EXCHANGES.lock().unwrap().push((key, exchange.clone()));

    let Mode { backend, submit, batch, threads, streams } = mode;
    let mut config = Config::new();
    let mut set = |key: &str, value| _ = config.set(key, value).unwrap();
    set("process", json!({"threads": threads, "streams": streams, "events": events}));
    set("device", json!({"backend": backend, "submit": submit, "batch": batch}));
    set("source.type", json!("Empty"));
    set("modules.feed", json!({"type": "Feed", "key": key}));
    set("outputs.collect", json!({"type": "Collect", "key": key}));
    for (k, lane) in lanes.iter().enumerate() {
        let (hits, [dc, rhoc, dm]) = (hits_tag(k, lane), lane.cuts);
        if let Some(threshold) = lane.threshold {
            let kept =
                json!({"type": "ZeroSuppress", "src": format!("feed:{k}"), "threshold": threshold});
            set(&format!("modules.{hits}"), kept);
        }
        let clue = json!({"type": "Clue", "src": hits, "dc": dc, "rhoc": rhoc, "dm": dm});
        set(&format!("modules.clue{k}"), clue);
        let sums = json!({"type": "ClusterSums", "src": format!("clue{k}"), "hits": hits});
        set(&format!("modules.sums{k}"), sums);
    }

    let mut registry = Registry::new();
    beamfence_modules::register(&mut registry);
    registry.producer::<Feed>("Feed").output::<Collect>("Collect");
    let summary = Job::new(&registry, &config).unwrap().run();
    let summary = summary.unwrap_or_else(|error| panic!("{mode:?}: {error}"));
    if backend != "cpu" {
        let replayed = summary.device.replayed_commands > 0;
        assert_eq!(replayed, submit == "graph", "{mode:?}: {:?}", summary.device);
    }
    EXCHANGES.lock().unwrap().retain(|(other, _)| *other != key);
    let outcomes = std::mem::take(&mut *exchange.outcomes.lock().unwrap());
    assert_eq!(outcomes.len(), events);
    outcomes
}

/// Checks that each mode gives, bit for bit, what one thread gives on `cpu`.
pub fn assert_agree(lanes: &[Lane], events: usize, modes: impl IntoIterator<Item = Mode>) {
    let expected = run(lanes, events, Mode::PLAIN);
    for mode in modes {
        for (event, (found, expected)) in run(lanes, events, mode).iter().zip(&expected).enumerate()
        {
            for ((found, expected), Lane { name, .. }) in found.iter().zip(expected).zip(lanes) {
                assert!(found.hits == expected.hits, "hits of {name}, event {event}, {mode:?}");
                assert!(
                    found.labels == expected.labels,
                    "labels of {name}, event {event}, {mode:?}"
                );
                assert!(
                    found.clusters == expected.clusters,
                    "sums of {name}, event {event}, {mode:?}"
                );
            }
        }
    }
}
