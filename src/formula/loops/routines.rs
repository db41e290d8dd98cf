//! The loops of a whole program.

use super::allocate::{Allotment, Buffers, LoopTiling};
use super::emit::Emitter;
use super::kinds::{FieldRange, LOOP_AXES, Loop, LoopShape, PARTICLE, ROW, Strided};
use crate::error::{Result, require};
use crate::formula::code::Code;
use crate::formula::program::Program;

/// The most values of one particle's working memory, whose bytes are counted in 32 bits.
const MOST_VALUES: usize = 1 << 27;

/// A [`Program`] that keeps its arrays, as loops.
#[derive(Debug, Clone)]
pub struct Routines {
    pub start: Vec<Loop>,
    pub substep: Vec<Loop>,
    pub step: Vec<Loop>,
    pub observe: Vec<Loop>,
    pub state: Vec<FieldRange>,
    /// What `observe` leaves behind.
    pub channels: Vec<FieldRange>,
    pub buffers: Vec<Allotment>,
}

impl Routines {
    pub fn new(program: &Program, tiling: LoopTiling) -> Self {
        let mut buffers = Buffers { tiling, all: Vec::new() };
        let state = stretches(&program.step.update, &mut buffers);
        let mut stage = |code: &Code| {
            let (loops, results) = Emitter::loops(code, &mut buffers, &state);
            with_results_in(loops, results, &state, &mut buffers)
        };
        let start = stage(&program.start.update);
        let substep = program.substep.as_ref().map_or(Vec::new(), |substep| stage(&substep.update));
        let step = stage(&program.step.update);
        let channels = stretches(&program.observe, &mut buffers);
        let (loops, results) = Emitter::loops(&program.observe, &mut buffers, &state);
        let observe = with_results_in(loops, results, &channels, &mut buffers);
        let mut routines = [start, substep, step, observe];
        let results: Vec<usize> = channels.iter().map(|stretch| stretch.place.buffer).collect();
        buffers.place(routines.iter_mut().flatten(), state.len(), &results);
        let [start, substep, step, observe] = routines;
        Self { start, substep, step, observe, state, channels, buffers: buffers.all }
    }

    /// The values of the working memory.
    pub fn working_length(&self) -> usize {
        self.buffers
            .iter()
            .filter(|buffer| buffer.constant.is_none())
            .map(|buffer| buffer.places.end)
            .max()
            .unwrap_or(0)
    }

    /// The values of all constants, in their places.
    pub fn constants(&self) -> Vec<f64> {
        let mut used: Vec<_> = self.buffers.iter().filter(|buffer| !buffer.places.is_empty()).collect();
        used.sort_by_key(|buffer| buffer.places.start);
        used.into_iter().flat_map(|buffer| buffer.constant.as_deref().unwrap_or_default()).copied().collect()
    }
}

impl Program {
    /// Refuses a program whose arrays no device could hold.
    pub fn check_size(&self) -> Result<()> {
        let tiling = LoopTiling { particles: 1, tile_values: 0, shortest_tile: 1, skew: 1 };
        let values = if self.keeps_arrays { Routines::new(self, tiling).working_length() } else { 0 };
        require!(
            values <= MOST_VALUES,
            "one particle of this model would work on {values} numbers at once, and may have {MOST_VALUES}; the largest \
             array in its formulas must be smaller"
        );
        Ok(())
    }
}

/// New buffers for the outputs of a code.
fn stretches(code: &Code, buffers: &mut Buffers) -> Vec<FieldRange> {
    let mut end = 0;
    let stretch = |length: usize| {
        end += length;
        FieldRange { first: end - length, length, place: buffers.add(vector(buffers.tiling.particles, length)) }
    };
    code.output_sizes().into_iter().map(stretch).collect()
}

fn vector(particles: usize, length: usize) -> LoopShape {
    let mut domain = [1; LOOP_AXES];
    domain[PARTICLE] = particles;
    domain[ROW - 1] = length;
    domain
}

/// Has some loops leave their results in other buffers, which they may be reading, directly where that is safe.
fn with_results_in(
    mut loops: Vec<Loop>,
    mut results: Vec<Strided>,
    homes: &[FieldRange],
    buffers: &mut Buffers,
) -> Vec<Loop> {
    let particles = buffers.tiling.particles;
    let is_home = |buffer: usize| homes.iter().any(|home| home.place.buffer == buffer);
    for (result, home) in results.iter_mut().zip(homes) {
        if *result != home.place && is_home(result.buffer) {
            let domain = vector(particles, home.length);
            let to = buffers.add(domain);
            loops.push(Loop::Copy { domain, from: std::mem::replace(result, to), to });
        }
    }
    for (place, home) in homes.iter().enumerate() {
        let own = results[place].buffer;
        let fits = Strided { buffer: home.place.buffer, ..results[place] } == home.place
            && homes.iter().all(|home| home.place.buffer < own)
            && buffers.all[own].constant.is_none()
            && buffers.all[own].places == buffers.all[home.place.buffer].places;
        let Some(first) = loops.iter_mut().position(|one| one.touches(own)).filter(|_| fits) else { continue };
        // A map may overwrite an element that only the same element's code reads.
        let is_in_place = matches!(&loops[first], Loop::Map { inputs, outputs, .. } if outputs.contains(&results[place])
            && inputs.iter().all(|input| input.buffer != home.place.buffer || *input == home.place));
        if !loops[first + usize::from(is_in_place)..].iter_mut().any(|one| one.touches(home.place.buffer)) {
            let mut rename =
                |place: &mut Strided| place.buffer = if place.buffer == own { home.place.buffer } else { place.buffer };
            loops.iter_mut().for_each(|one| one.each_place(&mut rename));
            results.iter_mut().for_each(&mut rename);
        }
    }
    let moved = results.into_iter().zip(homes).filter(|(result, home)| *result != home.place);
    loops.extend(moved.map(|(from, home)| Loop::Copy { domain: vector(particles, home.length), from, to: home.place }));
    loops
}
