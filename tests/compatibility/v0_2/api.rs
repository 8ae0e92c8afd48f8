//! The examples of release 0.2.0's manual that use what it added to the Rust API.

#[test]
fn one_trip() -> beamfence::Result {
    use beamfence::prelude::*;

    struct Peak(Token<Buffer<f32>>, PutToken<f32>);

    impl Module for Peak {
        type Params = NoParams;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            Ok(Self(setup.consumes(&"x".into()), setup.produces()))
        }
    }

    impl ExternalWork for Peak {
        type State = Pending<HostBuffer<f32>>;
        fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
            event.download(event.get(&self.0)?)
        }
        fn produce(&mut self, event: &mut Event, copy: Self::State, done: &Done) -> Result {
            event.put(&self.1, done.take(copy)?.iter().copied().fold(f32::MIN, f32::max))
        }
    }
    let harness = beamfence::testing::Harness::new(Registry::new().external_work::<Peak>("Peak"), "Peak", "")?;
    assert_eq!(harness.input("x", [vec![1.0f32, 7.0, 2.0]]).run::<f32>(beamfence::Backend::Sim, "")?, [7.0]);
    Ok::<(), Error>(())
}

#[test]
fn several_trips() -> beamfence::Result {
    use beamfence::{Promise, prelude::*, testing::Harness};

    /// Stands in for a client that answers from a thread of its own.
    fn ask_for_length(code: u32, promise: Promise<usize>) {
        std::thread::spawn(move || promise.fulfil(code as usize / 10));
    }

    struct Unpack(Token<Buffer<u32>>, PutToken<Vec<u32>>);

    impl Module for Unpack {
        type Params = NoParams;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            Ok(Self(setup.consumes(&"words".into()), setup.produces()))
        }
    }

    impl AsyncProducer for Unpack {
        async fn produce(&mut self, event: &mut AsyncEvent<'_>) -> Result {
            let words = event.get(&self.0)?;
            let header = event.fetch(words.slice(..1)).await?;

            let (promise, length) = event.promise();
            ask_for_length(header[0], promise);
            let length = event.wait(length).await?;

            let payload = event.fetch(words.slice(1..=length)).await?;
            event.put(&self.1, payload.to_vec())
        }
    }

    let payloads = Harness::new(Registry::new().async_producer::<Unpack>("Unpack"), "Unpack", "")?
        .input("words", [vec![20u32, 7, 8, 9], vec![10, 5, 6]])
        .agree::<Vec<u32>>("")?;
    assert_eq!(payloads, [vec![7, 8], vec![5]]);
    Ok::<(), Error>(())
}

/// It only has to compile.
fn tallies() {
    use beamfence::prelude::*;
    use beamfence::tally::{Earlier, Lagged, LaggedToken, Per, PutTally, Tally};

    struct SumVertices {
        z: Token<Vec<f64>>,
        out: PutTally,
    }

    impl Module for SumVertices {
        type Params = NoParams;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            let out = setup.produces_tally("", Tally::new(Per::Lumi).count("vertices").sum("z"))?;
            Ok(Self { z: setup.consumes(&"vertices".into()), out })
        }
    }

    impl Producer for SumVertices {
        fn produce(&mut self, event: &mut Event) -> Result {
            let mut share = self.out.share();
            for &z in event.get(&self.z)? {
                share.add(0, &[1.0, z])?;       // the row, and a value for each column
            }
            share.put(event)
        }
    }

    /// Goes under `[conditions]`. Its value can be any product, such as the result of a fit.
    struct BeamSpot(LaggedToken);

    impl Lagged for BeamSpot {
        type Params = NoParams;
        type Value = f64;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            Ok(Self(setup.consumes_lagged(&"sums".into(), 2, &["vertices", "z"])?))
        }
        fn produce(&self, earlier: &Earlier) -> Result<f64> {
            let Some(block) = earlier.get(&self.0)? else { return Ok(0.0) };
            Ok(block.value("z")? / block.value("vertices")?.max(1.0))
        }
    }

    Registry::new().producer::<SumVertices>("SumVertices").lagged::<BeamSpot>("BeamSpot");
}

/// It only has to compile.
fn resuming() {
    use std::{fs::File, io::Write};

    use beamfence::{OutputFile, prelude::*};

    struct Numbers {
        target: OutputFile,
        file: Option<File>,
        lines: u64,
    }

    impl Module for Numbers {
        type Params = NoParams;

        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            setup.can_resume();
            Ok(Self { target: setup.output_file("numbers.txt")?, file: None, lines: 0 })
        }

        fn begin_job(&mut self, _: &mut Hook) -> Result {
            let file = self.file.insert(self.target.create()?);
            if let Some(earlier) = self.target.earlier() {
                std::io::copy(&mut File::open(earlier)?, file)?;
            }
            self.lines = self.target.earlier_state()?.unwrap_or(0);
            Ok(())
        }

        fn end_job(&mut self, _: &mut Hook) -> Result {
            self.target.save_state(&self.lines)
        }
    }

    impl Output for Numbers {
        fn write(&mut self, event: &Written) -> Result {
            self.lines += 1;
            Ok(writeln!(self.file.as_ref().unwrap(), "{} {}", self.lines, event.id().event)?)
        }
    }
}

#[test]
fn lists() {
    beamfence::table! {
        /// Reconstructed tracks.
        pub struct Tracks / DeviceTracks {
            pt: f32,
            is_good: bool,
            /// A list in each row.
            hits: [u32],
        }
    }
    assert_eq!(Tracks::schema().len(), 3);
}

#[test]
fn columns_by_name() -> beamfence::Result {
    use beamfence::{prelude::*, testing::Harness};
    beamfence::table! { pub struct Tracks / DeviceTracks { pt: f32, is_good: bool, hits: [u32] } }

    beamfence::table! {
        struct Momenta / DeviceMomenta {
            pt: f64,
            /// Where the input has no such column, every row gets this value.
            weight: f64 = 1.0,
        }
    }

    struct SumPt(Token<Momenta>, PutToken<f64>);

    impl Module for SumPt {
        type Params = NoParams;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            Ok(Self(setup.consumes(&"tracks".into()), setup.produces()))
        }
    }

    impl Producer for SumPt {
        fn produce(&mut self, event: &mut Event) -> Result {
            let Momenta { pt, weight } = event.get(&self.0)?;
            event.put(&self.1, pt.iter().zip(weight).map(|(pt, weight)| pt * weight).sum())
        }
    }

    let mut tracks = Tracks { pt: vec![1.5, 2.0], is_good: vec![true; 2], ..Tracks::default() };
    tracks.hits.push([1, 2, 3]);
    tracks.hits.push([4, 5]);
    let sums = Harness::new(Registry::new().producer::<SumPt>("SumPt"), "SumPt", "")?
        .input("tracks", [tracks])
        .agree::<f64>("")?;
    assert_eq!(sums, [3.5]);
    Ok::<(), Error>(())
}

/// It only has to compile.
fn shared_tables() {
    use std::sync::Arc;
    use beamfence::{prelude::*, spare};

    beamfence::table! { struct Cells / DeviceCells { energy: f32 } }

    struct Pedestals { cells: Arc<Cells>, plain: PutToken<Cells>, doubled: PutToken<Cells> }

    impl Pedestals {
        fn put(&self, event: &mut Event) -> Result {
            event.put_shared(&self.plain, self.cells.clone())?;
            let mut energy = spare::take(self.cells.len());
            energy.extend(self.cells.energy.iter().map(|energy| 2.0 * energy));
            event.put(&self.doubled, Cells { energy })
        }
    }
}

/// It only has to compile.
fn picked_columns() {
    use beamfence::{TableToken, prelude::*};

    #[derive(Deserialize, JsonSchema)]
    struct Params { src: Tag, column: String }

    struct AnyPositive { table: TableToken, position: usize }

    impl Module for AnyPositive {
        type Params = Params;
        fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
            let mut columns = setup.pick_columns(&params.src)?;
            let (position, _) = columns.pick(&params.column)?;
            Ok(Self { table: setup.consumes_columns(columns), position })
        }
    }

    impl Filter for AnyPositive {
        fn filter(&mut self, event: &mut Event) -> Result<bool> {
            let values = event.get(&self.table)?.columns()[self.position].convert::<f64>()?;
            Ok(values.iter().any(|&value| value > 0.0))
        }
    }
}

#[test]
fn batches() -> beamfence::Result {
    use beamfence::{Batch, BatchLimits, Batches, prelude::*, testing::Harness};

    /// Stands in for your engine.
    fn infer(events: &[Vec<f32>]) -> Result<Vec<f32>> {
        Ok(events.iter().map(|values| values.iter().sum()).collect())
    }

    struct Score {
        src: Token<Vec<f32>>,
        out: PutToken<f32>,
        batches: Batches<Vec<f32>, f32>,
    }

    impl Module for Score {
        type Params = NoParams;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            let batches = setup.batches(BatchLimits::default().events(64), |batch: Batch<Vec<f32>, f32>| {
                let scores = infer(batch.requests());
                batch.answer(scores);
            })?;
            Ok(Self { src: setup.consumes(&"x".into()), out: setup.produces(), batches })
        }
    }

    impl ExternalWork for Score {
        type State = Pending<f32>;
        fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
            Ok(event.request(&self.batches, event.get(&self.src)?.clone()))
        }
        fn produce(&mut self, event: &mut Event, score: Self::State, done: &Done) -> Result {
            event.put(&self.out, done.take(score)?)
        }
    }

    let scores = Harness::new(Registry::new().external_work::<Score>("Score"), "Score", "")?
        .input("x", [vec![1.0f32, 2.0], vec![4.0]])
        .agree::<f32>("")?;
    assert_eq!(scores, [3.0, 4.0]);
    Ok::<(), Error>(())
}

/// It only has to compile.
fn choice() {
    use beamfence::{Implementation, prelude::*};
    #[derive(Deserialize, JsonSchema)]
    struct Params { is_remote: bool }
    struct Local;
    struct Remote;
    impl Module for Local { type Params = Params; fn new(_: &Params, _: &mut Setup) -> Result<Self> { Ok(Self) } }
    impl Module for Remote { type Params = Params; fn new(_: &Params, _: &mut Setup) -> Result<Self> { Ok(Self) } }
    impl Producer for Local { fn produce(&mut self, _: &mut Event) -> Result { Ok(()) } }
    impl ExternalWork for Remote {
        type State = ();
        fn acquire(&mut self, _: &mut Acquire) -> Result { Ok(()) }
        fn produce(&mut self, _: &mut Event, _: (), _: &Done) -> Result { Ok(()) }
    }

    Registry::new().choice("Score", |params: &Params, setup| {
        if params.is_remote {
            setup.explain("it asks the server"); // `check` shows this
            return Ok(Implementation::external_work::<Remote>());
        }
        Ok(Implementation::producer::<Local>())
    });
}

#[test]
fn bulk() -> beamfence::Result {
    use beamfence::bulk::{BulkProducer, Events};
    use beamfence::table::{ColumnType, DynTable, Schema};
    use beamfence::{TableToken, prelude::*};

    /// The scalar sum of the jets' pt.
    struct Ht { jets: TableToken, schema: Schema, out: PutToken<DynTable> }

    impl Module for Ht {
        type Params = NoParams;
        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            let mut columns = setup.pick_columns(&"jets".into())?;
            columns.pick("pt")?;
            let schema = Schema::from_iter([("ht", ColumnType::F64)]);
            let out = setup.produces_table("", &schema);
            Ok(Self { jets: setup.consumes_columns(columns), schema, out })
        }
    }

    impl BulkProducer for Ht {
        fn produce(&mut self, events: &mut Events) -> Result {
            let jets = events.get(&self.jets)?;
            let pt = jets.columns()[0].convert::<f64>()?;
            let sum = |rows: &std::ops::Range<u32>| rows.clone().map(|row| pt[row as usize]).sum();
            let sums: Vec<f64> = jets.rows().iter().map(sum).collect();
            let table = DynTable::new(&self.schema, vec![sums.into()])?;
            events.put(&self.out, table, &vec![1; events.len()])
        }
    }

    beamfence::table! { struct Jets / DeviceJets { pt: f32 } }
    let sums = beamfence::testing::Harness::new(Registry::new().bulk_producer::<Ht>("Ht"), "Ht", "")?
        .input("jets", [Jets { pt: vec![1.5, 2.0] }])
        .run::<DynTable>(beamfence::Backend::Cpu, "")?;
    assert_eq!(sums[0].values::<f64>("ht")?, [3.5]);
    Ok::<(), Error>(())
}

/// It only has to compile.
fn pieces() {
    use std::fs::File;
    use std::io::{BufRead, BufReader, Lines};
    use std::path::PathBuf;
    use std::sync::Arc;

    use beamfence::prelude::*;
    use beamfence::{NextPiece, Piece};

    #[derive(Deserialize, JsonSchema)]
    struct Params {
        files: Vec<PathBuf>,
    }

    /// Each line of a text file is an event.
    struct TextLines {
        files: Arc<[(PathBuf, ())]>,
        open: Option<Lines<BufReader<File>>>,
        out: PutToken<String>,
    }

    impl Module for TextLines {
        type Params = Params;
        fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
            // The closure can check each file's header, and keep what it says.
            let files = setup.input_files("files", &params.files, |_| Ok(()))?;
            Ok(Self { files, open: None, out: setup.produces() })
        }
    }

    impl Source for TextLines {
        type Item = String;
        fn pieces(&self) -> Vec<Piece<'_>> {
            self.files.iter().map(|(path, _)| Piece::uncounted(path)).collect()
        }
        fn begin_piece(&mut self, piece: &mut NextPiece) -> Result {
            let file = File::open(piece.file()).context(|| piece.file().display())?;
            self.open = Some(BufReader::new(file).lines());
            Ok(())
        }
        fn read(&mut self) -> Result<Option<Record<String>>> {
            Ok(self.open.as_mut().and_then(Iterator::next).transpose()?.map(Record::new))
        }
        fn produce(&mut self, line: &String, event: &mut Event) -> Result {
            event.put(&self.out, line.clone())
        }
    }
}

/// It only has to compile.
fn parallel_outputs() {
    use std::{fs::File, io::Write};

    use beamfence::{Chunks, OutputFile, ParallelOutput, prelude::*};

    struct Lines {
        src: Token<f64>,
        file: OutputFile,
        text: String,
        chunks: Option<Chunks<File>>,
    }

    impl Module for Lines {
        type Params = NoParams;

        fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
            let (src, file) = (setup.consumes(&"energy".into()), setup.output_file("energies.z")?);
            Ok(Self { src, file, text: String::new(), chunks: None })
        }

        fn begin_job(&mut self, hook: &mut Hook) -> Result {
            self.chunks = Some(hook.chunks(self.file.create()?));
            Ok(())
        }

        fn end_job(&mut self, _: &mut Hook) -> Result {
            self.end_chunk()?;
            self.chunks.take().unwrap().finish().map(drop)
        }
    }

    impl ParallelOutput for Lines {
        type Preparer = Token<f64>;
        type Prepared = String;

        fn preparer(&self) -> Token<f64> {
            self.src.clone()
        }

        fn prepare(src: &mut Token<f64>, event: &Written) -> Result<String> {
            Ok(format!("{} {}\n", event.id().event, event.get(src)?))
        }

        fn write(&mut self, line: String) -> Result {
            self.text += &line;
            if self.text.len() > 1 << 20 { self.end_chunk() } else { Ok(()) }
        }
    }

    impl Lines {
        fn end_chunk(&mut self) -> Result {
            let text = std::mem::take(&mut self.text);
            let chunks = self.chunks.as_mut().unwrap();
            chunks.push(move || compress(text), |file, bytes| Ok(file.write_all(&bytes)?))
        }
    }
    fn compress(text: String) -> Result<Vec<u8>> { Ok(text.into()) }

    Registry::new().parallel_output::<Lines>("Lines");
}
