use std::fmt::Write as _;
use std::io::{Cursor, Read, Write};

use beamfence::{Result, Rng};
use proptest::prelude::*;

use super::parse::{Parsed, parse};
use super::split::{Format, Splitter};
use crate::io::input::Text;
use crate::io::particles::charge;
use crate::io::seeded;

/// A number, weights, and particles as momentum, PDG id and status.
type Drawn = (u64, Vec<f64>, Vec<([f64; 4], i32, i32)>);

fn events() -> impl Strategy<Value = Vec<Drawn>> {
    let momentum = prop::array::uniform4(prop::num::f64::NORMAL | prop::num::f64::ZERO);
    let particles = prop::collection::vec((momentum, any::<i32>(), 0..3), 0..6);
    let event = (any::<u64>(), prop::collection::vec(-9.0..9.0, 1..4), particles);
    prop::collection::vec(event, 1..5)
}

fn formats() -> impl Strategy<Value = Format> {
    prop::sample::select(vec![Format::Asciiv3, Format::GenEvent])
}

fn written(events: &[Drawn], format: Format) -> String {
    let name = if format == Format::Asciiv3 { "Asciiv3" } else { "IO_GenEvent" };
    let mut text = format!("HepMC::Version 3.02.05\nHepMC::{name}-START_EVENT_LISTING\n");
    for (number, weights, particles) in events {
        let (count, length) = (particles.len(), weights.len());
        let weights: String = weights.iter().map(|weight| format!(" {weight:e}")).collect();
        text += &match format {
            Format::Asciiv3 => format!("E {number} 1 {count}\nU GEV MM\nW{weights}\nA 0 a 1\n"),
            Format::GenEvent => format!(
                "E {number} 0 1 1 1 0 0 1 0 0 1 7 {length}{weights}\nU GEV MM\nV -1 0 0 0 0 0 0 {count} 0\n"
            ),
        };
        for (([x, y, z, e], pdg, status), id) in particles.iter().zip(1..) {
            let middle = format!("{pdg} {x:e} {y:e} {z:e} {e:e} 0.1 {status}");
            _ = match format {
                Format::Asciiv3 => writeln!(text, "P {id} 0 {middle}"),
                Format::GenEvent => writeln!(text, "P {id} {middle} 0 0 0 1 1 501"),
            };
        }
    }
    text + &format!("HepMC::{name}-END_EVENT_LISTING\n")
}

fn expected(events: &[Drawn]) -> Vec<(u64, Parsed)> {
    let event = |(number, weights, particles): &Drawn| {
        let mut parsed = Parsed { weights: weights.clone(), ..Parsed::default() };
        for &(momentum, pdg, _) in particles.iter().filter(|particle| particle.2 == 1) {
            parsed.particles.add(momentum, pdg, charge(pdg));
        }
        (*number, parsed)
    };
    events.iter().map(event).collect()
}

fn compressed(text: &str, how: u8) -> Vec<u8> {
    match how {
        0 => text.into(),
        1 => zstd::encode_all(text.as_bytes(), 1).unwrap(),
        _ => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(text.as_bytes()).unwrap();
            gzip.finish().unwrap()
        }
    }
}

/// Hands over a few bytes at a time, as a pipe may, so that every search meets a window's end.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let most = out.len().min(self.1);
        self.0.read(&mut out[..most])
    }
}

fn read_from(stream: impl Read + Send + 'static) -> Result<Vec<(u64, Parsed)>> {
    let mut splitter = Splitter::new(Text::new("f".into(), Box::new(stream))?, false);
    let texts = std::iter::from_fn(|| splitter.next_event().transpose());
    texts.map(|text| text.and_then(|text| Ok((text.number, parse(&text)?)))).collect()
}

fn read(bytes: impl Into<Vec<u8>>) -> Result<Vec<(u64, Parsed)>> {
    read_from(Cursor::new(bytes.into()))
}

fn names_a_line(error: &beamfence::Error) -> bool {
    error.to_string().strip_prefix("f:").is_some_and(|rest| rest.starts_with(char::is_numeric))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn what_is_written_is_read(
        events in events(), format in formats(), how in 0..3u8, step in 1..40usize, crlf: bool,
    ) {
        let text = written(&events, format).replace('\n', if crlf { "\r\n" } else { "\n" });
        // Twice over, as `cat` joins files.
        let stream = Trickle(Cursor::new(compressed(&text, how).repeat(2)), step);
        prop_assert_eq!(read_from(stream).unwrap(), [expected(&events), expected(&events)].concat());
    }

    #[test]
    fn a_cut_anywhere_is_an_error(
        events in events(), format in formats(), how in 0..3u8, cut: prop::sample::Index,
    ) {
        let bytes = compressed(written(&events, format).trim_end(), how);
        let error = read(&bytes[..cut.index(bytes.len())]).unwrap_err();
        prop_assert!(names_a_line(&error), "{error}");
    }

    #[test]
    fn a_lost_or_doubled_particle_or_event_line_is_an_error(
        events in events(), format in formats(), pick: prop::sample::Index, lose: bool,
    ) {
        let text = written(&events, format);
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        let hit = |&at: &usize| lines[at].starts_with('P') || (lose && lines[at].starts_with('E'));
        let candidates: Vec<usize> = (0..lines.len()).filter(hit).collect();
        prop_assume!(!candidates.is_empty());
        let at = *pick.get(&candidates);
        if lose { _ = lines.remove(at) } else { lines.insert(at, lines[at]) }
        prop_assert!(names_a_line(&read(lines.concat()).unwrap_err()));
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let text = written(&[(7, vec![1.0], vec![([1.0, 2.0, 3.0, 4.0], 22, 1)])], Format::Asciiv3);
    for (from, to, message) in [
        (" 2e0 ", " nan ", "f:7: py is `nan`, not a finite number"),
        (" 0.1 1\n", " 0.1\n", "f:7: the line ends before the status"),
        ("\n", "\r", "f:3: the lines end in CR alone; convert them to LF"),
        ("GEV", "KEV", "f:4: the energy unit is `KEV`, not GEV or MEV"),
        ("E 7 1 1", "E 7 1 99999999999", "f:3: the event states 99999999999 particles, but has 1"),
        ("E 7", "E -7", "f:3: `-7` is no event number"),
        ("A 0", "\0 0", "f:6: `\u{fffd} 0 a 1` is not a line of a HepMC event"),
    ] {
        assert_eq!(read(text.replace(from, to)).unwrap_err().to_string(), message);
    }
}

#[test]
fn endless_lines_and_events_are_refused() {
    let error = read_from(std::io::repeat(b'x')).unwrap_err();
    assert_eq!(error.to_string(), "f:1: the line is longer than the limit of 16 MiB");
    let start = Cursor::new("HepMC::Asciiv3-START_EVENT_LISTING\nE 1 1 1\n");
    let error = read_from(start.chain(std::io::repeat(b'x'))).unwrap_err();
    assert_eq!(error.to_string(), "f:2: the event is over the limit of 256 MiB");
}

/// Mutates valid files, and keeps each mutant that gives a new kind of message as a parent.
/// `BEAMFENCE_FUZZ_CASES` makes it run longer.
#[test]
fn fuzzed_files_give_finite_numbers_or_an_error_with_a_line() {
    const WORDS: [&str; 12] = [
        "\n",
        " ",
        "-",
        "\r",
        "nan",
        "1e999",
        "4294967295",
        "99999999999999999999",
        "\nE ",
        "\nV ",
        "\nU MEV MM\n",
        "\nHepMC::IO_GenEvent-COMMENT\n",
    ];
    let cases = std::env::var("BEAMFENCE_FUZZ_CASES").map_or(10_000, |n| n.parse().unwrap());
    let drawn = vec![(1, vec![0.5], vec![([1.0, -2.0, 3.0, 4.0], -211, 1); 2]); 2];
    let texts = [Format::Asciiv3, Format::GenEvent].map(|format| written(&drawn, format));
    let mut corpus: Vec<_> = (0..6).map(|n| compressed(&texts[n % 2], n as u8 / 2)).collect();
    let mut kinds = std::collections::HashSet::new();
    let mut rng = Rng::from_key(1);
    let mut below = |bound: usize| rng.below(bound as u64) as usize;
    for _ in 0..cases {
        let mut bytes = corpus[below(corpus.len())].clone();
        for _ in 0..=below(3) {
            let start = below(bytes.len());
            let end = bytes.len().min(start + below(12));
            let other = &corpus[below(corpus.len())];
            let new = match below(4) {
                0 => vec![below(256) as u8],
                1 => WORDS[below(WORDS.len())].into(),
                2 => other.iter().skip(below(other.len())).take(below(80)).copied().collect(),
                _ => Vec::new(),
            };
            bytes.splice(start..end, new);
        }
        let kind = match read(&bytes[..]) {
            Ok(events) => {
                for (_, Parsed { particles: p, weights }) in &events {
                    let columns = [&p.px, &p.py, &p.pz, &p.e, weights];
                    assert!(columns.into_iter().flatten().all(|value| value.is_finite()));
                }
                format!("{} events", events.len())
            }
            Err(error) => {
                assert!(names_a_line(&error), "{error}");
                error.to_string().split('`').next().unwrap().replace(char::is_numeric, "")
            }
        };
        if kinds.insert(kind) {
            corpus.push(bytes);
        }
    }
    println!("{cases} cases gave {} kinds of result", kinds.len());
    assert!(kinds.len() > 50);
}
