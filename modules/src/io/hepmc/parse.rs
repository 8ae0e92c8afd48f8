//! Parses the text of one event. The counts that the format states are checked, since that is all
//! that shows a lost line.

use beamfence::{Result, bail, ensure, spare};

use super::line::{Format, Kind};
use super::names::MAX_WEIGHTS;
use super::split::{EventText, too_long};
use super::weights::Layout;
use super::words::Words;
use crate::io::Particles;
use crate::io::charge::charge;
use crate::io::input::excerpt;

/// The most particles in one event. A central lead-lead collision has about 300,000.
const MAX_PARTICLES: usize = 1 << 22;
/// No line of a particle has fewer bytes.
const SHORTEST_PARTICLE: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Parsed {
    pub particles: Particles,
    pub weights: Vec<f64>,
}

pub(super) fn parse(event: &EventText, layout: &Layout) -> Result<Parsed> {
    let at_start = |error| event.error(event.first_line, error);
    if event.text.is_empty() {
        return Err(event.error(event.first_line, too_long()));
    }
    let mut parser = Parser::new(event);
    for (number, line) in event.lines() {
        parser.line(number, line).map_err(|error| event.error(number, error))?;
    }
    parser.check_counts().map_err(at_start)?;
    let weights_line = parser.weights_line.unwrap_or(event.first_line);
    let weights = layout.arrange(std::mem::take(&mut parser.weights));
    let weights = weights.map_err(|error| event.error(weights_line, error))?;
    let particles = parser.particles_in_gev(event.in_mev).map_err(at_start)?;
    Ok(Parsed { particles, weights })
}

/// Whether the event has all the lines that it states, whatever their values.
pub(super) fn is_whole(event: &EventText) -> bool {
    let mut parser = Parser::new(event);
    for (number, line) in event.lines() {
        _ = parser.line(number, line);
    }
    parser.check_counts().is_ok()
}

struct Parser<'a> {
    format: Format,
    most_particles: usize,
    /// From the `E` line. IO_GenEvent states particles by vertex instead.
    stated: Option<Counts>,
    found: Counts,
    in_mev: Option<bool>,
    weights: Vec<f64>,
    weights_line: Option<u64>,
    /// Those of status 1.
    particles: Particles,
    /// In Asciiv3: each particle's number, and its row if it has one.
    numbers: Vec<(u32, Option<u32>)>,
    /// In IO_GenEvent: the vertex whose particles are being listed.
    vertex: Option<Vertex<'a>>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    vertices: usize,
    particles: usize,
}

/// An IO_GenEvent vertex lists the particles that come into it from nowhere, then those that leave.
#[derive(Default)]
struct Vertex<'a> {
    number: i64,
    stated_orphans: usize,
    stated_outgoing: usize,
    listed: usize,
    outgoing: usize,
    last_line: &'a [u8],
    has_repeated_line: bool,
}

impl Vertex<'_> {
    /// Generators are known to miscount the orphans, in both directions.
    fn check(&self) -> Result {
        let (number, listed) = (self.number, self.listed);
        let stated = self.stated_orphans + self.stated_outgoing;
        let has_enough = listed >= stated || self.outgoing >= self.stated_outgoing;
        let has_doubled = listed > stated && self.has_repeated_line;
        ensure!(
            has_enough && !has_doubled,
            "vertex {number} states {stated} particles, but has {listed}"
        );
        Ok(())
    }
}

impl<'a> Parser<'a> {
    fn new(event: &EventText) -> Self {
        Self {
            format: event.format,
            most_particles: event.text.len() / SHORTEST_PARTICLE,
            stated: None,
            found: Counts::default(),
            in_mev: None,
            weights: Vec::new(),
            weights_line: None,
            particles: Particles::default(),
            numbers: Vec::new(),
            vertex: None,
        }
    }

    /// As in HepMC3, words after the last that a line needs are ignored.
    fn line(&mut self, number: u64, line: &'a [u8]) -> Result {
        let words = || Words::new(line, self.format);
        match Kind::of(line, self.format) {
            Kind::Event => self.event(words()),
            Kind::Damaged | Kind::Marker => {
                bail!("{} is not a line of a HepMC event", excerpt(line))
            }
            _ if self.stated.is_none() => {
                bail!("no `E` line starts the event of {}", excerpt(line))
            }
            Kind::Particle => self.particle(words(), line),
            Kind::Vertex => self.vertex(words()),
            Kind::Units => self.units(words()),
            Kind::Weights => self.weights(words(), number),
            Kind::Names | Kind::Unused | Kind::Unknown => Ok(()),
        }
    }

    fn event(&mut self, mut words: Words) -> Result {
        words.event_number()?;
        if self.format == Format::Asciiv3 {
            let vertices = words.integer("the number of vertices")?;
            let particles = words.integer("the number of particles")?;
            check_limit(particles, MAX_PARTICLES, "particles")?;
            self.stated = Some(Counts { vertices, particles });
            // The count is trusted with no more memory than the text could fill.
            let rows = particles.min(self.most_particles);
            (self.particles, self.numbers) = (Particles::with_room(rows), spare::take(rows));
            return Ok(());
        }
        words.skip(6, "the number of vertices")?;
        self.stated =
            Some(Counts { vertices: words.integer("the number of vertices")?, particles: 0 });
        words.skip(2, "the beam particles")?;
        let random_states = words.length("the number of random states")?;
        words.skip(random_states, "a random state")?;
        let weights = words.length("the number of weights")?;
        check_limit(weights, MAX_WEIGHTS, "weights")?;
        for _ in 0..weights {
            self.weights.push(words.float("a weight")?);
        }
        Ok(())
    }

    fn units(&mut self, mut words: Words) -> Result {
        let in_mev = words.is_mev()?;
        let earlier = self.in_mev.replace(in_mev);
        ensure!(earlier != Some(!in_mev), "a second `U` line has another energy unit");
        words.word("the length unit").map(drop)
    }

    fn weights(&mut self, mut words: Words, line: u64) -> Result {
        ensure!(self.weights_line.replace(line).is_none(), "a second `W` line within the event");
        while !words.is_empty() {
            self.weights.push(words.float("a weight")?);
            check_limit(self.weights.len(), MAX_WEIGHTS, "weights")?;
        }
        Ok(())
    }

    fn vertex(&mut self, mut words: Words) -> Result {
        self.found.vertices += 1;
        let number = words.integer("the vertex's number")?;
        if self.format == Format::GenEvent {
            words.skip(5, "the end of the vertex's position")?;
            let stated_orphans = words.length("the number of incoming particles")?;
            let stated_outgoing =
                words.integer::<u32>("the number of outgoing particles")? as usize;
            let vertex = Vertex { number, stated_orphans, stated_outgoing, ..Vertex::default() };
            self.vertex.replace(vertex).as_ref().map_or(Ok(()), Vertex::check)?;
        }
        Ok(())
    }

    fn particle(&mut self, mut words: Words, line: &'a [u8]) -> Result {
        self.found.particles += 1;
        check_limit(self.found.particles, MAX_PARTICLES, "particles")?;
        let mut number = 0;
        if self.format == Format::Asciiv3 {
            number = words.integer("the particle's number")?;
            words.integer::<i64>("the particle's parent")?;
        } else {
            let Some(vertex) = &mut self.vertex else {
                bail!("a particle comes before any vertex")
            };
            vertex.listed += 1;
            vertex.has_repeated_line |= std::mem::replace(&mut vertex.last_line, line) == line;
            words.integer::<i64>("the particle's number")?;
        }
        let pdg = words.integer("the PDG id")?;
        let (px, py) = (words.float("px")?, words.float("py")?);
        let momentum = [px, py, words.float("pz")?, words.float("the energy")?];
        words.float("the mass")?;
        let is_final = words.integer::<i64>("the status")? == 1;
        if let Some(vertex) = &mut self.vertex {
            words.skip(2, "the end vertex")?;
            vertex.outgoing +=
                usize::from(words.integer::<i64>("the end vertex")? != vertex.number);
            let flows = words.length("the number of flows")?;
            words.skip(2 * flows, "a flow")?;
        } else {
            self.numbers.push((number, is_final.then_some(self.particles.pdg.len() as u32)));
        }
        if is_final {
            if let Some(at) = momentum.iter().position(|value| !value.is_finite()) {
                let what = ["px", "py", "pz", "the energy"][at];
                bail!("{what} is {}, not a finite number", momentum[at]);
            }
            self.particles.add(momentum, pdg, charge(pdg));
        }
        Ok(())
    }

    fn check_counts(&self) -> Result {
        let Some(stated) = self.stated else { bail!("the event has no `E` line") };
        let (is_v3, found) = (self.format == Format::Asciiv3, self.found);
        ensure!(
            !is_v3 || stated.particles == found.particles,
            "the event states {} particles, but has {}",
            stated.particles,
            found.particles
        );
        self.vertex.as_ref().map_or(Ok(()), Vertex::check)?;
        // Asciiv3 has no line for a vertex with one incoming particle and no position.
        let (stated, found) = (stated.vertices, found.vertices);
        ensure!(
            found == stated || (is_v3 && found < stated),
            "the event states {stated} vertices, but has {found}"
        );
        Ok(())
    }

    /// `in_mev` holds if the event has no units of its own.
    fn particles_in_gev(mut self, in_mev: bool) -> Result<Particles> {
        if !self.numbers.is_sorted() {
            self.numbers.sort_unstable();
            let (listed, mut sorted) = (&self.particles, Particles::default());
            for row in self.numbers.iter().filter_map(|&(_, row)| Some(row? as usize)) {
                let momentum = [listed.px[row], listed.py[row], listed.pz[row], listed.e[row]];
                sorted.add(momentum, listed.pdg[row], listed.charge[row]);
            }
            self.particles = sorted;
        }
        for (&(number, _), due) in self.numbers.iter().zip(1..) {
            ensure!(number == due, "the event has particle {number} where {due} is due");
        }
        spare::give(self.numbers);
        if self.in_mev.unwrap_or(in_mev) {
            let Particles { px, py, pz, e, .. } = &mut self.particles;
            [px, py, pz, e].into_iter().flatten().for_each(|value| *value /= 1000.0);
        }
        Ok(self.particles)
    }
}

#[inline]
fn check_limit(count: usize, limit: usize, what: &str) -> Result {
    ensure!(count <= limit, "the event is over the limit of {limit} {what}");
    Ok(())
}
