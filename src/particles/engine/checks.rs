//! Small programs that show what a device computes, for `doctor`, `bounds`, the tests and the benchmarks.

use super::backend::{Array, ParticleBackend, RecordGrid, Span, Task};
use super::devices;
use super::real::{Precision, Real};
use super::tally::{Layout, Moments};
use crate::control::Control;
use crate::device::Device;
use crate::dynamics::ProgramBuilder;
use crate::error::Result;
use crate::formula::{Code, Formula, Graph, Input, Line, Program, Word, name};
use crate::particles::model::Model;
use crate::random::{Law, Purpose};
use std::ops::Range;

/// The values of formulas in `x` at some points, formula by formula, as a device computes them.
pub fn evaluate(device: &Device, precision: Precision, formulas: &[&str], points: &[f64]) -> Result<Vec<Vec<f64>>> {
    let model = Model::built_in("figure1")?;
    let graph = Graph::default();
    let instance = model.definition.instance(&graph);
    let mut builder = ProgramBuilder::new(&instance);
    let x = builder.variable(name::POSITION, 1);
    let value = |text: &&str| instance.value(&Formula::parse("formula", text)?, &x, graph.literal(0.0));
    let channels = formulas.iter().map(value).collect::<Result<Vec<_>>>()?;
    builder.observe(name::AVERAGE, &channels);
    let program = builder.finish("formulas");
    fn run<T: Real>(device: &Device, program: &Program, points: &[f64]) -> Result<Vec<Vec<f64>>> {
        let state: Vec<T> = points.iter().map(|&point| T::of(point)).collect();
        let mut backend = devices::open(device, Task { program, table: None, seed: 0 }, &Control::default())?;
        start(backend.as_mut(), 0..points.len() as u64, Some(&state))?;
        let values = backend.read(Array::Observed, program.channels(), points.len())?;
        Ok(values.chunks(points.len()).map(|column| column.iter().map(|&value| value.into()).collect()).collect())
    }
    if precision == Precision::F32 {
        run::<f32>(device, &program, points)
    } else {
        run::<f64>(device, &program, points)
    }
}

/// Starts some particles and observes them.
fn start<T: Real>(backend: &mut dyn ParticleBackend<T>, particles: Range<u64>, state: Option<&[T]>) -> Result<()> {
    backend.load(particles, state)?;
    backend.advance(&Span::new(RecordGrid { steps: 0, stride: 1 }, 1, None, 0).0, 1)
}

/// What a noise law makes of some random words.
#[derive(Debug, Clone, Copy)]
pub struct LawCheck {
    /// The values that are NaN or infinite.
    pub not_finite: u64,
    pub mean: f64,
    pub variance: f64,
    pub largest: f64,
}

/// A program whose particles start as `count` values of a law.
fn drawing(law: Law, count: usize) -> Result<Program> {
    let model = Model::built_in("figure1")?;
    let graph = Graph::default();
    let instance = model.definition.instance(&graph);
    let mut builder = ProgramBuilder::new(&instance);
    let fields = builder.variable("theta", count);
    let theta = builder.start.draw(law, Purpose::Noise, graph.literal(1.0), count);
    builder.start.set(&fields, theta);
    builder.observe("theta", &fields);
    Ok(builder.finish("every_word"))
}

/// The same `count` independent values of a law every time.
pub fn draws(law: Law, count: usize) -> Result<Vec<f64>> {
    let program = drawing(law, 1)?;
    let mut cpu = devices::open(&Device::Cpu, Task { program: &program, table: None, seed: 0 }, &Control::default())?;
    start(cpu.as_mut(), 0..count as u64, None)?;
    cpu.read(Array::Observed, 1, count)
}

/// Puts ranges of words through a law. Where it reads two words, each takes its turn while the other stays random.
pub fn check_law(device: &Device, precision: Precision, law: Law, words: &[Range<u64>]) -> Result<LawCheck> {
    let honest = drawing(law, 2)?;
    let read = |input| if let Input::Random(_, word) = input { Some(word.index) } else { None };

    let mut all = Moments::default();
    let mut drawn = 0;
    for turn in 0..=honest.start.draws.inputs().filter_map(read).max().unwrap_or(0).min(1) {
        let mut program = honest.clone();
        number_words(&mut program.start.draws, turn);
        let tally = if precision == Precision::F32 { start_moments::<f32> } else { start_moments::<f64> };
        all = all.merged(tally(device, &program, words)?);
        drawn += words.iter().map(|words| 2 * (words.end - words.start)).sum::<u64>();
    }
    let not_finite = drawn - all.count as u64;
    let largest = all.most.max(-all.least);
    Ok(LawCheck { not_finite, mean: all.average(), variance: all.variance(), largest })
}

/// Of all the channels together, as these particles start.
fn start_moments<T: Real>(device: &Device, program: &Program, particles: &[Range<u64>]) -> Result<Moments> {
    let mut backend = devices::open::<T>(device, Task { program, table: None, seed: 0 }, &Control::default())?;
    let at_once = backend.capacity().particles;
    let mut all = Moments::default();
    for range in particles {
        for first in range.clone().step_by(at_once as usize) {
            start(backend.as_mut(), first..range.end.min(first + at_once), None)?;
            let sums = backend.sums(program.channels(), &[Layout::UNLIMITED])?;
            all = sums.into_iter().map(Moments::from).fold(all, Moments::merged);
        }
    }
    Ok(all)
}

/// Replaces one random word by the particle's number.
fn number_words(code: &mut Code, index: u32) {
    for line in &mut code.lines {
        match line {
            Line::Input(Input::Random(_, word)) if word.index == index => word.purpose = Word::NUMBERED,
            _ => {}
        }
    }
}
