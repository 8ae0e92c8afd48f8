//! A module of each kind.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use beamfence::device::{Accumulator, Atomic};
use beamfence::prelude::*;
use beamfence::{Counter, Download, Forms, Merged, OutputFile, TableToken};

beamfence::table! {
    pub struct Cells / DeviceCells {
        adc: i32,
        noisy: bool = false,
        neighbours: [u16],
    }
}

pub fn registry() -> Registry {
    let mut registry = Registry::new();
    beamfence_modules::register(&mut registry);
    registry
        .source::<Digitizer>("Digitizer")
        .conditions::<Pedestal>("Pedestal")
        .producer::<Calibrate>("Calibrate")
        .external_work::<Total>("Total")
        .external_filter::<Remote>("Remote")
        .filter::<Above>("Above")
        .analyzer::<Census>("Census")
        .output::<Log>("Log");
    registry
}

#[derive(Deserialize, JsonSchema)]
pub struct Src {
    src: Tag,
}

pub struct Digitizer {
    read: u64,
    out: PutToken<Cells>,
}

impl Module for Digitizer {
    type Params = NoParams;
    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self { read: 0, out: setup.produces() })
    }
}

impl Source for Digitizer {
    type Item = i32;
    fn read(&mut self) -> Result<Option<Record<i32>>> {
        self.read += 1;
        Ok((self.read <= 8).then(|| Record::new(self.read as i32).with_number(100 + self.read)))
    }
    fn produce(&mut self, count: &i32, event: &mut Event) -> Result {
        let mut cells = Cells::default();
        for index in 0..*count {
            cells.adc.push(10 + index);
            cells.noisy.push(index == 1);
            cells.neighbours.push(0..index as u16);
        }
        event.put(&self.out, cells)
    }
}

pub struct Pedestal;

impl Conditions for Pedestal {
    type Params = NoParams;
    type Value = Vec<i32>;
    fn new(_: &NoParams, _: &mut Setup) -> Result<Self> {
        Ok(Self)
    }
    fn interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        Ok(LumiId { run: at.run, lumi: 0 }..=LumiId { run: at.run, lumi: u32::MAX })
    }
    fn produce(&self, at: LumiId) -> Result<Vec<i32>> {
        Ok(vec![at.run as i32])
    }
}

pub struct DeviceEnergies {
    energy: Buffer<i32>,
    adc: Buffer<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Energies(pub Vec<(i32, i32)>);

impl Product for Energies {}

impl Product for DeviceEnergies {
    fn forms(forms: &mut Forms<Self>) {
        forms.download();
    }
}

impl Download for DeviceEnergies {
    type Host = Energies;
    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<Energies>> {
        let (adc, energy) = (queue.download(&self.adc)?, queue.download(&self.energy)?);
        Ok(queue.later(|done| Ok(Energies(done.take(adc)?.iter().copied().zip(done.take(energy)?.to_vec()).collect()))))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Affine {
    negate: bool,
    gain: i32,
}

#[derive(Deserialize, JsonSchema)]
pub struct CalibrateParams {
    src: Tag,
    pedestal: Tag,
    gain: i32,
}

pub struct Calibrate {
    cells: Token<DeviceCells>,
    pedestal: Token<Buffer<i32>>,
    out: PutToken<DeviceEnergies>,
    kernel: Kernel<(In<i32>, In<i32>, Out<i32>, u32, Value<Affine>, Atomic)>,
    gain: i32,
    seen: Option<Accumulator>,
    counter: Counter,
}

fn calibrate(adc: &[i32], pedestal: &[i32], energy: &mut [i32], n: u32, affine: Affine, seen: &[AtomicU64]) {
    for i in 0..n as usize {
        energy[i] = if affine.negate { -1 } else { 1 } * affine.gain * (adc[i] - pedestal[0]) + 1;
        seen[0].fetch_add(1, Ordering::Relaxed);
    }
}

impl Module for Calibrate {
    type Params = CalibrateParams;
    fn new(params: &CalibrateParams, setup: &mut Setup) -> Result<Self> {
        if params.gain == 0 {
            return Err(Error::parameter("gain", "must not be zero"));
        }
        // SAFETY: thread `i < n` touches element `i` of two buffers that long, and two single values.
        let kernel = unsafe { setup.kernel(cuda!("kernels.cu").define("UNUSED", 1), "calibrate<1>", calibrate) };
        let (cells, pedestal) = (setup.consumes(&params.src), setup.consumes(&params.pedestal));
        Ok(Self { cells, pedestal, out: setup.produces(), kernel, gain: params.gain, seen: None, counter: setup.counter("cells") })
    }
    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        self.seen = Some(hook.accumulator(1)?);
        Ok(())
    }
    fn end_job(&mut self, hook: &mut Hook) -> Result {
        self.counter.add(hook.totals(self.seen.as_ref().unwrap())?[0]);
        Ok(())
    }
}

impl Producer for Calibrate {
    fn produce(&mut self, event: &mut Event) -> Result {
        let (cells, pedestal) = (event.get(&self.cells)?, event.get(&self.pedestal)?);
        let (n, affine) = (cells.rows.capacity(), Affine { negate: false, gain: self.gain });
        let mut energy = event.queue().zeros(n)?;
        let (first, second) = energy.split_mut(n / 2);
        let halves = [(cells.adc.slice(..n / 2), first), (cells.adc.slice(n / 2..), second)];
        event.queue().fork(halves, |queue, (adc, energy)| {
            let args = (adc, pedestal, energy, adc.len() as u32, affine, self.seen.as_ref().unwrap());
            queue.launch(&self.kernel, Grid::covering(adc.len()), args)
        })?;
        event.put(&self.out, DeviceEnergies { energy, adc: cells.adc.share() })
    }
}

pub struct Total(Token<DeviceEnergies>, PutToken<i64>);

impl Module for Total {
    type Params = Src;
    fn new(params: &Src, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.consumes(&params.src), setup.produces_as("sum")))
    }
}

impl ExternalWork for Total {
    type State = Pending<HostBuffer<i32>>;
    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        event.download(&event.get(&self.0)?.energy)
    }
    fn produce(&mut self, event: &mut Event, state: Self::State, done: &Done) -> Result {
        event.put(&self.1, done.take(state)?.iter().map(|&energy| i64::from(energy)).sum())
    }
}

/// Passes odd events, as another thread decides.
pub struct Remote;

impl Module for Remote {
    type Params = NoParams;
    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        setup.limit_concurrency(2);
        Ok(Self)
    }
}

impl ExternalFilter for Remote {
    type State = Pending<bool>;
    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        let ((promise, answer), id) = (event.promise(), event.id());
        std::thread::spawn(move || promise.fulfil(id.event % 2 == 1));
        Ok(answer)
    }
    fn filter(&mut self, _: &mut Event, answer: Self::State, done: &Done) -> Result<bool> {
        done.take(answer)
    }
}

pub struct Above(Token<i64>);

impl Module for Above {
    type Params = Src;
    const INSTANCES: Instances = Instances::Serial;
    fn new(params: &Src, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.consumes(&params.src)))
    }
}

impl Filter for Above {
    fn filter(&mut self, event: &mut Event) -> Result<bool> {
        Ok(*event.get(&self.0)? > 50)
    }
}

pub struct Census {
    table: TableToken,
    rows: u64,
    total: Merged<u64>,
}

impl Module for Census {
    type Params = Src;
    fn new(params: &Src, setup: &mut Setup) -> Result<Self> {
        let by_run = [setup.counter("run 5"), setup.counter("run 6")];
        let total = setup.per_run(move |run, rows: u64| Ok(by_run[run as usize - 5].add(rows)));
        Ok(Self { table: setup.consumes_table(&params.src)?, rows: 0, total })
    }
    fn end_lumi(&mut self, _: LumiId, hook: &mut Hook) -> Result {
        hook.merge(&self.total, |total| *total += std::mem::take(&mut self.rows))
    }
}

impl Analyzer for Census {
    fn analyze(&mut self, event: &Event) -> Result {
        let table = event.get(&self.table)?;
        ensure!(table.column("adc")?.get_f64(0) == Some(10.0), "the first cell is wrong");
        self.rows += table.len() as u64;
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct LogParams {
    src: Tag,
    file: PathBuf,
}

pub struct Log {
    src: Optional<Token<i64>>,
    target: OutputFile,
    text: String,
}

impl Module for Log {
    type Params = LogParams;
    fn new(params: &LogParams, setup: &mut Setup) -> Result<Self> {
        let target = setup.output_file(&params.file)?;
        Ok(Self { src: setup.consumes(&params.src).optional(), target, text: String::new() })
    }
    fn end_job(&mut self, _: &mut Hook) -> Result {
        self.target.create()?.write_all(self.text.as_bytes()).context(|| "cannot write the log")
    }
}

impl Output for Log {
    fn write(&mut self, event: &Written) -> Result {
        let EventId { run, lumi, event: number } = event.id();
        let Some(sum) = event.get(&self.src)? else { bail!("there is no sum") };
        self.text += &format!("{run}:{lumi}:{number}={sum} ");
        Ok(())
    }
}
