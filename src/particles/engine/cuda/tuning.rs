//! Chooses among the variants of the stepping kernel, by timing each on the start of a wave.

use super::advance::{Arrays, Stepper};
use super::buffers::SpanBuffers;
use super::tally::{DeviceColumns, Reducer};
use crate::error::Result;
use crate::formula::cuda::{KernelSource, Variant};
use crate::gpu::tuner::{self, Knobs, Trial};
use crate::particles::engine::backend::Span;
use crate::particles::engine::real::Real;
use std::time::{Duration, Instant};

/// More than any multiprocessor does in a second, as `Program::cost` counts: 128 lanes at 2 GHz, and half as much again.
const MAX_INSTRUCTIONS_PER_SECOND: f64 = 4e11;
/// The particles whose every bit is compared: several blocks of the widest variant.
const COMPARED_PARTICLES: usize = 4096;

pub struct Tuning {
    pub variant: Variant,
    began: Instant,
    spent: Duration,
    /// Nothing is left to try.
    is_settled: bool,
    /// The logarithm of the first wave's particles.
    first_size: Option<u32>,
}

impl Tuning {
    pub fn new(source: &KernelSource) -> Self {
        let variant = source.untuned;
        let began = Instant::now();
        Self { variant, began, spent: Duration::ZERO, is_settled: false, first_size: None }
    }

    /// Takes the cached choice, after searching further if the run is long enough to pay for that.
    pub fn refine<T: Real>(&mut self, runner: &mut TrialRunner<T>, instructions: f64) -> Result<()> {
        // A last, smaller wave would give other timings.
        let size = runner.buffers.count().ilog2();
        if self.is_settled || *self.first_size.get_or_insert(size) != size {
            return Ok(());
        }
        let ahead = instructions / (MAX_INSTRUCTIONS_PER_SECOND * f64::from(runner.stepper.stream.gpu.multiprocessors));
        let behind = self.began.elapsed() - self.spent;
        let Some(budget) = tuner::budget(ahead + behind.as_secs_f64())? else {
            self.is_settled = true;
            return Ok(());
        };
        // The run needs the cached variant in any case, and it shows what compiling one more would take.
        self.search(runner, 0.0)?;
        runner.stepper.fitted(self.variant, 0)?;
        let started = Instant::now();
        self.search(runner, budget - (self.spent + runner.stepper.compile_time).as_secs_f64())?;
        self.spent += started.elapsed();
        Ok(())
    }

    /// Takes the cached search further for so many seconds, and adopts its best variant.
    fn search<T: Real>(&mut self, runner: &mut TrialRunner<T>, seconds: f64) -> Result<()> {
        let gpu = runner.stepper.stream.gpu.clone();
        let knobs = knobs(&runner.stepper.source);
        let details =
            format!("{} for 2^{} particles", runner.stepper.source.image_name(), runner.buffers.count().ilog2());
        let control = runner.stepper.control.clone();
        let search = gpu.tune("particle variants", &details, &knobs, Some(seconds), &control, |options| {
            runner.run(variant_of(&runner.stepper.source, options))
        })?;
        self.variant = variant_of(&runner.stepper.source, &search.best);
        self.is_settled = search.left(&knobs) == 0;
        Ok(())
    }
}

fn knobs(source: &KernelSource) -> Knobs {
    let width = source.widths.iter().position(|&width| width == source.untuned.width).unwrap_or(0);
    Knobs { options: vec![source.bounds.len(), source.widths.len()], untuned: vec![0, width] }
}

fn variant_of(source: &KernelSource, options: &[usize]) -> Variant {
    Variant { registers: source.bounds[options[0]], width: source.widths[options[1]] }
}

/// A span to time on the particles that have just been loaded.
pub struct TrialRunner<'r, 'a, T> {
    pub stepper: &'r mut Stepper<'a, T>,
    pub reducer: &'r mut Reducer<T>,
    pub buffers: &'r mut SpanBuffers<'a, T>,
    pub span: &'r Span,
    pub records: usize,
}

impl<T: Real> TrialRunner<'_, '_, T> {
    /// Runs the span on a scratch state. The trial's output is what it observed and where it ended.
    fn run(&mut self, variant: Variant) -> Result<Trial> {
        let Self { span, records, .. } = *self;
        let program = self.buffers.program;
        let particles = self.buffers.count();
        let fitted = self.stepper.fitted(variant, particles as u32)?;
        let state = self.stepper.stream.zeros::<T>(program.fields * particles)?;
        let arrays = Arrays { state: state.pointer(), ..self.buffers.arrays(records)? };
        let began = self.stepper.stream.record_event()?;
        // SAFETY: the arrays have just been sized, and the next line waits for the kernel.
        unsafe { self.stepper.launch(fitted, span, arrays) }?;
        let took = self.stepper.stream.record_event()?.wait_since(&began)?;

        let compared = particles.min(COMPARED_PARTICLES);
        // SAFETY: both arrays have these columns.
        let mut heads =
            |array, columns| unsafe { self.reducer.heads(DeviceColumns::new(array, particles), columns, compared) };
        let mut values = if records > 0 { heads(arrays.observed, records * program.channels())? } else { Vec::new() };
        // The other fields of a stopped particle are never read, and depend on when its warp stopped stepping.
        let fields = heads(arrays.state, program.fields)?;
        let is_compared = |field: &usize| program.running.is_none() || program.lasting.contains(field);
        values
            .extend((0..program.fields).filter(is_compared).flat_map(|field| &fields[field * compared..][..compared]));
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = T::of(f64::NAN));
        Ok(Trial::new(took.as_secs_f64(), bytemuck::cast_slice(&values)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dynamics::{Dynamics, Start};
    use crate::gpu::tuner::Search;
    use crate::particles::model::Model;

    /// The variant that a whole search ends with, given each one's seconds and output.
    fn chosen(dimension: usize, outcome: impl Fn(Variant) -> (f64, u8)) -> Variant {
        let text = format!("dimension = {dimension}\ndrift = '-x[i]'\ndiffusion = '1'");
        let model = Model::parse(&text).unwrap();
        let dynamics = Dynamics::plain(&model.definition, 0.01);
        let program = dynamics.program(&Start::Point(vec![0.0; dimension])).unwrap();
        let source = KernelSource::new(&program, "f32");
        let (knobs, mut search) = (knobs(&source), Search::new(&knobs(&source)));
        assert_eq!(variant_of(&source, &search.best), source.untuned);
        let trial = |options: &[usize]| {
            let (seconds, output) = outcome(variant_of(&source, options));
            Ok(Trial::new(seconds, &[output]))
        };
        search.advance(&knobs, f64::INFINITY, &crate::Control::default(), || 0.0, trial).unwrap();
        variant_of(&source, &search.best)
    }

    #[test]
    fn injected_timings_choose_the_width_and_the_bound() {
        for width in [1, 2, 4, 8] {
            let fastest = Variant { width, registers: None };
            assert_eq!(chosen(1, |variant| (if variant == fastest { 1.0 } else { 2.0 }, 0)), fastest);
        }
        for (dimension, registers) in [(32, Some(64)), (64, Some(128)), (64, Some(168)), (64, None)] {
            let fastest = Variant { width: 1, registers };
            assert_eq!(chosen(dimension, |variant| (if variant == fastest { 1.0 } else { 2.0 }, 0)), fastest);
        }
    }

    #[test]
    fn a_wider_variant_with_other_bits_is_not_taken() {
        let chosen = chosen(1, |variant| (1.0 / f64::from(variant.width), u8::from(variant.width > 2)));
        assert_eq!(chosen.width, 2);
    }
}
