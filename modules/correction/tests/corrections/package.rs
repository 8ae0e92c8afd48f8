//! Results equal the correctionlib package's, and the same rows fail.
//!
//! `BEAMFENCE_CORRECTIONS` names a folder of other files to compare. With `--release` and
//! `--nocapture`, the output has both programs' times.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use beamfence_correction::{Correction, CorrectionSet};
use serde::Deserialize;

/// A line of package.py's output.
#[derive(Deserialize)]
enum Record {
    File(String),
    Case(Case),
}

/// Doubles come as their bits.
#[derive(Deserialize)]
struct Case {
    name: String,
    texts: Vec<String>,
    columns: Vec<Vec<u64>>,
    /// `None` where the package fails.
    results: Vec<Option<u64>>,
    /// Relative. It is zero unless the correction has something that C libraries round differently.
    tolerance: f64,
    /// What the package's vectorized evaluation takes for each row that it has a result for.
    nanoseconds: f64,
}

impl Case {
    /// The results of these rows from one call, and its time for each.
    fn evaluate(&self, correction: &Correction, rows: &[usize]) -> Option<(Vec<f64>, f64)> {
        let pick = |bits: &Vec<u64>| rows.iter().map(|&row| f64::from_bits(bits[row])).collect();
        let picked: Vec<Vec<f64>> = self.columns.iter().map(pick).collect();
        let columns: Vec<_> = picked.iter().map(Vec::as_slice).collect();
        let mut results = vec![0.0; rows.len()];
        let start = Instant::now();
        correction.evaluate(&columns, &mut results).ok()?;
        Some((results, start.elapsed().as_nanos() as f64 / rows.len() as f64))
    }

    /// Gives the numbers of equal results and of rows that fail in both.
    fn check(&self, set: &CorrectionSet) -> (usize, usize) {
        let texts: Vec<_> = self.texts.iter().map(String::as_str).collect();
        let what = format!("{} {texts:?}", self.name);
        let (good, bad): (Vec<_>, Vec<_>) =
            (0..self.results.len()).partition(|&row| self.results[row].is_some());
        let correction = match set.build(&self.name, &texts) {
            Ok(correction) => correction,
            // Rows outside the bins never reach the category, so the package may have results.
            Err(error) if error.to_string().contains("no key `unknown`") => return (0, bad.len()),
            Err(error) if good.is_empty() && error.to_string().contains("no key") => {
                return (0, bad.len());
            }
            Err(error) => panic!("{what}: {error}"),
        };
        for &row in &bad {
            assert!(self.evaluate(&correction, &[row]).is_none(), "{what}: row {row} must fail");
        }
        let (results, nanoseconds) = self.evaluate(&correction, &good).expect(&what);
        for (row, (ours, theirs)) in results.iter().zip(self.results.iter().flatten()).enumerate() {
            let theirs = f64::from_bits(*theirs);
            let is_near = (ours - theirs).abs() < self.tolerance * theirs.abs().max(1.0);
            let is_same = ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan();
            assert!(is_same || is_near, "{what}, row {}: {ours:e}, not {theirs:e}", good[row]);
        }
        println!("{what}: {nanoseconds:.0} ns a row, and {:.0} in the package", self.nanoseconds);
        (good.len(), bad.len())
    }
}

/// Says that the calling test is skipped for want of `missing`. In CI that is a failure.
fn skip(missing: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must provide {missing}");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {missing}");
}

/// Compares the files in `folder`, or without one those that every_node.py makes.
fn compare(folder: Option<&Path>) {
    let python = std::env::var_os("BEAMFENCE_PYTHON").unwrap_or("python3".into());
    let import = Command::new(&python).args(["-c", "import correctionlib"]).output();
    if !import.is_ok_and(|import| import.status.success()) {
        return skip("Python with correctionlib");
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corrections/package.py");
    let mut command = Command::new(python);
    let mut child =
        command.args(["-B", script]).args(folder).stdout(Stdio::piped()).spawn().unwrap();
    let (mut set, mut equal, mut failed) = (None, 0, 0);
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        match serde_json::from_str(&line.unwrap()).unwrap() {
            Record::File(text) => set = Some(CorrectionSet::parse(text).unwrap()),
            Record::Case(case) => {
                let (good, bad) = case.check(set.as_ref().unwrap());
                (equal, failed) = (equal + good, failed + bad);
            }
        }
    }
    assert!(child.wait().unwrap().success());
    println!("{equal} results are equal, and {failed} rows fail in both");
    assert!(equal > 10_000 && failed > 0);
}

#[test]
fn every_kind_of_node() {
    compare(None);
}

#[test]
fn the_reference_files() {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let shared = std::env::var_os("BEAMFENCE_SHARED").map_or(beside, PathBuf::from);
    let other = std::env::var_os("BEAMFENCE_CORRECTIONS");
    match other.map_or(shared.join("data/root"), PathBuf::from) {
        folder if folder.is_dir() => compare(Some(&folder)),
        _ => skip("the reference data in ../shared"),
    }
}
