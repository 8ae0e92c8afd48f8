//! Parses the text of one event. Every count that the format states is checked, since that is all
//! that shows a lost line.

use beamfence::{Error, Result, bail, ensure};

use super::split::{EventText, Format};
use crate::io::Particles;
use crate::io::input::excerpt;
use crate::io::particles::charge;

/// What the source puts into an event.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Parsed {
    pub particles: Particles,
    pub weights: Vec<f64>,
}

pub(super) fn parse(event: &EventText) -> Result<Parsed> {
    let at = |line: u64, error: Error| error.context(format_args!("{}:{line}", event.file));
    let mut parser = Parser::default();
    let mut start = 0;
    for (end, number) in memchr::memchr_iter(b'\n', &event.text).zip(event.first_line..) {
        let line = event.text[start..end].trim_ascii_end();
        let parsed = if start == 0 { Parser::event } else { Parser::line };
        parsed(&mut parser, event.format, line).map_err(|error| at(number, error))?;
        start = end + 1;
    }
    parser.finish(event.format).map_err(|error| at(event.first_line, error))
}

#[derive(Default)]
struct Parser {
    parsed: Parsed,
    in_mev: Option<bool>,
    stated_vertices: usize,
    vertices: usize,
    /// By the `E` line in Asciiv3, and by the `V` lines so far in IO_GenEvent.
    stated_particles: usize,
    particles: usize,
}

impl Parser {
    fn event(&mut self, format: Format, line: &[u8]) -> Result {
        let mut words = Words(&line[1..]);
        words.word("the event number")?;
        if format == Format::Asciiv3 {
            self.stated_vertices = words.integer("the number of vertices")?;
            self.stated_particles = words.integer("the number of particles")?;
            // The count is not trusted with memory before the lines have been seen.
            self.parsed.particles.reserve(self.stated_particles.min(1024));
            return Ok(());
        }
        words.skip(6, "the number of vertices")?;
        self.stated_vertices = words.integer("the number of vertices")?;
        words.skip(2, "the beam particles")?;
        let random_states = words.integer("the number of random states")?;
        words.skip(random_states, "a random state")?;
        for _ in 0..words.integer::<usize>("the number of weights")? {
            self.parsed.weights.push(words.float("a weight")?);
        }
        words.end()
    }

    fn line(&mut self, format: Format, line: &[u8]) -> Result {
        match (format, line) {
            (_, [b'P', b' ', rest @ ..]) => self.particle(format, Words(rest)),
            (_, [b'V', b' ', rest @ ..]) => self.vertex(format, Words(rest)),
            (_, [b'U', b' ', rest @ ..]) => self.units(Words(rest)),
            (Format::Asciiv3, [b'W', b' ', rest @ ..]) => self.weights(Words(rest)),
            (Format::Asciiv3, [b'A' | b'T', b' ', ..] | [b'W'])
            | (Format::GenEvent, [b'N' | b'C' | b'H' | b'F', b' ', ..])
            | (_, []) => Ok(()),
            _ => bail!("{} is not a line of a HepMC event", excerpt(line)),
        }
    }

    fn units(&mut self, mut words: Words) -> Result {
        let unit = words.word("the energy unit")?;
        let in_mev = unit.eq_ignore_ascii_case(b"MEV");
        let known = in_mev || unit.eq_ignore_ascii_case(b"GEV");
        ensure!(known, "the energy unit is {}, not GEV or MEV", excerpt(unit));
        ensure!(self.in_mev.replace(in_mev).is_none(), "a second `U` line; an `E` line is lost");
        words.word("the length unit")?;
        words.end()
    }

    fn weights(&mut self, mut words: Words) -> Result {
        ensure!(self.parsed.weights.is_empty(), "a second `W` line; an `E` line is lost");
        while !words.0.is_empty() {
            self.parsed.weights.push(words.float("a weight")?);
        }
        Ok(())
    }

    fn vertex(&mut self, format: Format, mut words: Words) -> Result {
        self.vertices += 1;
        words.integer::<i64>("the vertex's number")?;
        words.integer::<i64>("the vertex's status")?;
        if format == Format::GenEvent {
            self.check_particle_count()?;
            words.skip(4, "the vertex's position")?;
            for what in ["the number of incoming particles", "the number of outgoing particles"] {
                self.stated_particles += words.integer::<u32>(what)? as usize;
            }
        }
        Ok(())
    }

    fn particle(&mut self, format: Format, mut words: Words) -> Result {
        self.particles += 1;
        let number: i64 = words.integer("the particle's number")?;
        if format == Format::Asciiv3 {
            let due = self.particles;
            ensure!(number == due as i64, "found particle {number} where {due} is due");
            words.integer::<i64>("the particle's parent")?;
        }
        let pdg = words.integer("the PDG id")?;
        let (px, py) = (words.float("px")?, words.float("py")?);
        let (pz, e) = (words.float("pz")?, words.float("the energy")?);
        words.any_float("the mass")?;
        let status: i64 = words.integer("the status")?;
        match format {
            Format::Asciiv3 => words.end()?,
            Format::GenEvent => {
                words.skip(3, "the end vertex")?;
                let flows: u32 = words.integer("the number of flows")?;
                words.skip(2 * flows as usize, "a flow")?;
                words.end()?;
            }
        }
        if status == 1 {
            self.parsed.particles.add([px, py, pz, e], pdg, charge(pdg));
        }
        Ok(())
    }

    fn check_particle_count(&self) -> Result {
        let (stated, found) = (self.stated_particles, self.particles);
        ensure!(stated == found, "the event states {stated} particles, but has {found}");
        Ok(())
    }

    fn finish(mut self, format: Format) -> Result<Parsed> {
        self.check_particle_count()?;
        let (stated, found) = (self.stated_vertices, self.vertices);
        // Asciiv3 has no line for a vertex with one incoming particle and no position.
        let agree = found == stated || (format == Format::Asciiv3 && found < stated);
        ensure!(agree, "the event states {stated} vertices, but has {found}");
        if self.in_mev == Some(true) {
            let Particles { px, py, pz, e, .. } = &mut self.parsed.particles;
            [px, py, pz, e].into_iter().flatten().for_each(|value| *value /= 1000.0);
        }
        if self.parsed.weights.is_empty() {
            self.parsed.weights.push(1.0);
        }
        Ok(self.parsed)
    }
}

/// What is left of a line.
struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    fn word(&mut self, what: &str) -> Result<&'a [u8]> {
        let rest = self.0.trim_ascii_start();
        ensure!(!rest.is_empty(), "the line ends before {what}");
        let word;
        (word, self.0) = rest.split_at(rest.iter().take_while(|&&byte| byte != b' ').count());
        Ok(word)
    }

    fn skip(&mut self, count: usize, what: &str) -> Result {
        (0..count).try_for_each(|_| self.word(what).map(drop))
    }

    fn end(&self) -> Result {
        ensure!(self.0.is_empty(), "{} is left over at the end of the line", excerpt(self.0));
        Ok(())
    }

    #[inline]
    fn integer<T: TryFrom<i64>>(&mut self, what: &str) -> Result<T> {
        let rest = self.0.trim_ascii_start();
        let sign = usize::from(rest.first() == Some(&b'-'));
        let (mut value, mut end) = (0i64, sign);
        // Eighteen digits cannot overflow.
        while let Some(digit @ b'0'..=b'9') = rest.get(end).filter(|_| end < 18) {
            value = value * 10 + i64::from(digit - b'0');
            end += 1;
        }
        match T::try_from(if sign == 1 { -value } else { value }) {
            Ok(value) if end > sign && self.advance(rest, end) => Ok(value),
            _ => Err(self.bad(what, "a whole number in its range")),
        }
    }

    /// Generators do write `nan` for the mass of an off-shell particle.
    #[inline]
    fn any_float(&mut self, what: &str) -> Result {
        let rest = self.0.trim_ascii_start();
        match fast_float2::parse_partial::<f64, _>(rest) {
            Ok((_, end)) if self.advance(rest, end) => Ok(()),
            _ => Err(self.bad(what, "a number")),
        }
    }

    #[inline]
    fn float(&mut self, what: &str) -> Result<f64> {
        let rest = self.0.trim_ascii_start();
        match fast_float2::parse_partial::<f64, _>(rest) {
            Ok((value, end)) if value.is_finite() && self.advance(rest, end) => Ok(value),
            _ => Err(self.bad(what, "a finite number")),
        }
    }

    /// Moves to `end` in `rest`, if a word ends there.
    #[inline]
    fn advance(&mut self, rest: &'a [u8], end: usize) -> bool {
        let ends = matches!(rest.get(end), None | Some(b' '));
        if ends {
            self.0 = &rest[end..];
        }
        ends
    }

    #[cold]
    fn bad(&mut self, what: &str, expected: &str) -> Error {
        match self.word(what) {
            Ok(word) => Error::new(format_args!("{what} is {}, not {expected}", excerpt(word))),
            Err(error) => error,
        }
    }
}
