//! The check that the particle kernels must pass on a card before a run uses them.
//!
//! A few small programs take every path of the kernels' template, whatever a user's formulas are. The reference is the
//! CPU, which draws the same random words and shares no code with the kernels.

use super::accumulator::{Accumulator, Wave};
use super::backend::{Array, ParticleBackend, RecordGrid, Span, Task};
use super::cpu::CpuParticles;
use super::cuda::CudaParticles;
use super::ensemble::{Ensemble, Shape};
use super::real::{Precision, Real};
use super::runner::{Runner, SpanTallies};
use super::tally::{CHUNK, HistogramSet, Layout, Moments};
use crate::dynamics::{Chain, Dynamics, Noise, Start};
use crate::error::Result;
use crate::formula::cuda::Variant;
use crate::formula::{Extents, Fold, Input, Op, Program, RowRange, Test, name};
use crate::gpu::{self, Finding, Gpu};
use crate::method::Method;
use crate::particles::model::Model;
use crate::random::{Law, Purpose, RandomStream};
use std::ops::Range;
use std::sync::Arc;

/// A block of the widest variant and a little more, and numbers and a seed that fill both words.
const PARTICLES: Range<u64> = 5 << 32 | 77..5 << 32 | 1200;
const SEED: u64 = 0x0123_4567_89AB_CDEF;
/// A block has so much to do for a particle with arrays that a group and a few more are enough.
const WHOLE_PARTICLES: u64 = 10;
/// Slices this long split rounds and steps, and are worth compacting.
const SLICE: u64 = 31;
const BOUNDED: Variant = Variant { width: 1, registers: Some(64) };

/// Compares the built-in kernels, or those that NVRTC has `compiled`, with the CPU.
pub fn prove(gpu: &Arc<Gpu>, compiled: bool) -> Result<Vec<Finding>> {
    if compiled { prove_formulas(gpu, "") } else { Proof { gpu, prelude: "", findings: Vec::new() }.built_in() }
}

/// The check of NVRTC's output, with a `prelude` before each source. Tests plant faults there.
pub fn prove_formulas(gpu: &Arc<Gpu>, prelude: &str) -> Result<Vec<Finding>> {
    Proof { gpu, prelude, findings: Vec::new() }.formulas()
}

/// The same for the kernel of models that keep their arrays.
pub fn prove_arrays(gpu: &Arc<Gpu>, prelude: &str) -> Result<Vec<Finding>> {
    Proof { gpu, prelude, findings: Vec::new() }.arrays()
}

struct Proof<'a> {
    gpu: &'a Arc<Gpu>,
    prelude: &'a str,
    findings: Vec<Finding>,
}

/// A short run of a program.
struct ShortRun<'a> {
    name: &'a str,
    model: &'a Model,
    program: &'a Program,
    records: RecordGrid,
    /// The step at which particles at 0 take up the run, unless they begin at its start.
    after: Option<u64>,
}

impl Proof<'_> {
    fn built_in(mut self) -> Result<Vec<Finding>> {
        gpu::checking("the generator");
        let is_wrong = !gpu::generator_is_right(&self.gpu.stream()?)?;
        self.findings.push(Finding::new("the generator's known answers", f64::from(is_wrong), 0.0));

        let model = &Model::built_in("figure1")?;
        let plane = &Model::built_in("mixture")?;
        let program = &dynamics(model, Law::Gaussian, None).program(&Start::Point(vec![0.5]))?;
        let records = RecordGrid { steps: 45, stride: 14 };
        let case = ShortRun { name: "Figure 1", model, program, records, after: None };
        self.compare_paths::<f32>(&case, true)?;
        // The high word of a round's number changes after this step.
        let carry = (program.step.period as u64) << 32;
        let records = RecordGrid { steps: carry + 22, stride: carry + 9 };
        let after = Some(carry - 21);
        self.compare_paths::<f32>(&ShortRun { name: "Figure 1 past 2^32 rounds", records, after, ..case }, true)?;

        let start = Start::Point(vec![0.0; 2]);
        self.compare_tallies::<f32>(&dynamics(plane, Law::Gaussian, None).program(&start)?)?;
        Ok(self.findings)
    }

    /// Whatever decides when a particle stops is exact on both devices, so none may stop a step apart.
    fn formulas(mut self) -> Result<Vec<Finding>> {
        let line = &Model::built_in("ornstein-uhlenbeck")?;
        let sum = &Model::built_in("least-squares")?;
        let point = Start::Point(vec![0.0; 2]);
        let records = RecordGrid { steps: 95, stride: 45 };
        let program =
            &dynamics(line, Law::Uniform, None).program_with(&Start::Point(vec![0.0]), |chain| stop(chain, 0.3))?;
        self.compare_paths::<f32>(&ShortRun { name: "stopping", model: line, program, records, after: None }, true)?;

        let sgd = |batch| Some(Method::Sgd { batch });
        let records = RecordGrid { steps: 11, stride: 8 };
        let program = &dynamics(sum, Law::Gaussian, sgd(9)).program_with(&point, |chain| stop(chain, 0.06))?;
        self.compare_paths::<f32>(&ShortRun { name: "minibatches", model: sum, program, records, after: None }, true)?;

        let spread = Start::Normal { mean: vec![0.0; 2], deviation: vec![1.0; 2] };
        let program = &dynamics(sum, Law::Gaussian, None).program_with(&spread, observe_loss)?;
        let short = RecordGrid { steps: 2, stride: 2 };
        let case = ShortRun { name: "means over a table", model: sum, program, records: short, after: None };
        self.compare_paths::<f32>(&case, true)?;

        let program = &dynamics(sum, Law::Gaussian, sgd(1)).program_with(&spread, every_operation)?;
        let case = ShortRun { name: "every operation", model: sum, program, records, after: None };
        self.compare_paths::<f32>(&case, false)?;
        let program = &dynamics(sum, Law::Gaussian, sgd(1))
            .program_with(&spread, |chain| every_operation(chain).and_then(|()| stop(chain, 0.3)))?;
        let records = RecordGrid { steps: 70, stride: 70 };
        self.compare_paths::<f64>(&ShortRun { program, records, ..case }, false)?;
        self.compare_tallies::<f64>(program)?;
        Ok(self.findings)
    }

    /// Between them these have every kind of loop, on tiles of rows and without.
    fn arrays(mut self) -> Result<Vec<Finding>> {
        let net = &Model::built_in("teacher-student")?;
        let spread = Start::Normal { mean: vec![0.0; net.dimension()], deviation: vec![1.0; net.dimension()] };
        let records = RecordGrid { steps: 1, stride: 1 };
        let program = &dynamics(net, Law::Gaussian, None).program(&spread)?;
        let case = ShortRun { name: "products with a table", model: net, program, records, after: None };
        self.compare_paths::<f32>(&case, true)?;

        let records = RecordGrid { steps: 3, stride: 2 };
        let sgd = Some(Method::Sgd { batch: 40 });
        let program = &dynamics(net, Law::Gaussian, sgd).program_with(&spread, observe_rearranged)?;
        self.compare_paths::<f64>(&ShortRun { name: "minibatches of arrays", program, records, ..case }, false)?;
        Ok(self.findings)
    }

    /// A backend whose every launch takes the first of these variants, which are compiled together.
    fn open<'a, T: Real>(&self, task: Task<'a>, every_variant: bool) -> Result<(CudaParticles<'a, T>, Vec<Variant>)> {
        let mut cuda = CudaParticles::new(self.gpu, task, &crate::Control::default())?;
        let source = &mut cuda.stepper.source;
        source.stages.insert_str(0, self.prelude);
        let mut variants: Vec<_> = source.widths.iter().map(|&width| Variant { width, registers: None }).collect();
        if !every_variant {
            variants.truncate(1);
        } else if task.program.running.is_some() {
            variants.push(BOUNDED);
        }
        cuda.stepper.load(&variants)?;
        cuda.forced = Some(variants[0]);
        Ok((cuda, variants))
    }

    /// One launch of the plainest variant must agree with the CPU. Short slices of each variant, which overlap their
    /// tallies and are compacted, must give that launch's bits.
    fn compare_paths<T: Real>(&mut self, case: &ShortRun, every_variant: bool) -> Result<()> {
        let name = format!("{} in {}", case.name, T::PRECISION);
        gpu::checking(&name);
        let task = Task { program: case.program, table: case.model.table.as_ref(), seed: SEED };
        let (plainest, variants) = self.open::<T>(task, every_variant)?;
        let whole = case.run(task, Box::new(plainest), u64::MAX)?;
        let expected = case.run(task, Box::new(CpuParticles::<T>::new(task)), u64::MAX)?;
        // The GPU's fast logarithm and sine differ from the CPU's by about 1e-6 a step.
        let tolerance = if T::PRECISION == Precision::F32 { 1e-3 } else { 1e-10 };
        self.findings.push(Finding::new(format!("{name} against the CPU"), gap(&whole, &expected), tolerance));
        let mut worst = 0f64;
        for variant in variants {
            let (mut cuda, _) = self.open::<T>(task, every_variant)?;
            cuda.forced = Some(variant);
            worst = worst.max(gap(&case.run(task, Box::new(cuda), SLICE)?, &whole));
        }
        self.findings.push(Finding::new(format!("{name}, variants and slices against one launch"), worst, 0.0));
        Ok(())
    }

    /// Both devices tally the same points of a plane: more than a chunk, some crowded, some diverged, some outside.
    fn compare_tallies<T: Real>(&mut self, program: &Program) -> Result<()> {
        let name = format!("tallies in {}", T::PRECISION);
        gpu::checking(&name);
        let particles = CHUNK + 3000;
        let point = |(place, normal)| match place % 7 {
            0 | 1 => 0.75,
            2 if place % 5 == 0 => f64::NAN,
            _ => normal,
        };
        let normals = RandomStream::new(0, Purpose::Probe).normal_sequence(0).take(2 * particles);
        let mut state: Vec<T> = normals.enumerate().map(point).map(T::of).collect();
        state.resize(program.fields * particles, T::of(0.0));
        let joint = HistogramSet { channels: vec![[1, 0]], bins: [16, 8], ..HistogramSet::of_each("", "", 0..0, 0) };
        let histograms =
            vec![HistogramSet::of_each("", "", 0..1, 64), HistogramSet::of_each("", "", 1..2, 1 << 15), joint];
        let layout = Layout { limits: vec![[-1.0, 2.0], Layout::UNLIMITED], histograms };

        let tally = |backend: &mut dyn ParticleBackend<T>| -> Result<[Vec<f64>; 2]> {
            let (start, _) = Span::new(RecordGrid { steps: 0, stride: 1 }, 1, None, 0);
            backend.load(0..particles as u64, Some(&state))?;
            backend.advance(&Span { starts: 0, ..start }, 1)?;
            let SpanTallies { moments, counts } = SpanTallies::of(backend, &layout, &[0])?;
            let heads = backend.read(Array::Observed, 2, 300)?.into_iter().map(Into::into);
            Ok([bytemuck::cast_slice(&moments).to_vec(), counts.into_iter().map(f64::from).chain(heads).collect()])
        };
        let task = Task { program, table: None, seed: SEED };
        let found = tally(&mut self.open(task, false)?.0)?;
        let expected = tally(&mut CpuParticles::new(task))?;
        self.findings.push(Finding::new(format!("{name}: moments"), gap(&found[0], &expected[0]), 1e-9));
        self.findings.push(Finding::new(format!("{name}: counts"), gap(&found[1], &expected[1]), 0.0));
        Ok(())
    }
}

impl ShortRun<'_> {
    /// Every particle's path and last state, and each channel's count, mean and variance at each record.
    fn run<'a, T: Real>(
        &self,
        task: Task<'a>,
        backend: Box<dyn ParticleBackend<T> + 'a>,
        slice: u64,
    ) -> Result<Vec<f64>> {
        let Task { program, table, seed } = task;
        let layout = Layout { limits: vec![Layout::UNLIMITED; program.channels()], histograms: Vec::new() };
        let shape = Shape::new(program, self.model.dimension(), self.records, layout);
        // With every channel as a coordinate, the paths hold all that is observed.
        let shape = &Shape { keep: u64::MAX, paths: u64::MAX, dimension: program.channels(), ..shape };
        let particles =
            if program.keeps_arrays { PARTICLES.start..PARTICLES.start + WHOLE_PARTICLES } else { PARTICLES };
        let ensemble = Ensemble { program, table, seed, shape, particles, starts: &[] };
        let mut runner = Runner::on(&ensemble, vec![backend]);
        let mut accumulator = Accumulator::new(shape, &ensemble.particles);
        accumulator.wave = self.after.map(|step| Wave {
            particles: ensemble.count(),
            substeps: Some(step * program.substeps),
            state: Vec::new(),
        });
        runner.most_substeps_in_slice = slice;
        while accumulator.done < ensemble.count() {
            runner.slice(&mut accumulator)?;
        }
        let statistics = |moments: &Moments| [moments.count, moments.average(), moments.variance()];
        let values = accumulator.paths[0].iter().chain(&accumulator.kept).map(|&value| value.into());
        Ok(values.chain(accumulator.tallies.moments.iter().flat_map(statistics)).collect())
    }
}

fn dynamics(model: &Model, law: Law, method: Option<Method>) -> Dynamics<'_> {
    let noise = Noise { law, ..Noise::STANDARD };
    Dynamics { gradient: model.gradient(method), noise, ..Dynamics::plain(&model.definition, 0.01) }
}

/// Stops particles whose first coordinate passes a level, and observes when.
fn stop(chain: &mut Chain, level: f64) -> Result<()> {
    chain.stop_when(|x, _| Ok(x[0].constant(level).compare(Test::Less, x[0])))
}

/// A mean over all rows, and one over some that end inside a block.
fn observe_loss(Chain { builder, position, interval, .. }: &mut Chain) -> Result<()> {
    let loss = builder.model.objective(position, interval.time).expect("the model is a finite sum")?;
    let slopes = builder.model.drift(position, interval.time, loss.graph.input(Input::Row))?;
    builder.observe(name::AVERAGE, &[loss, (slopes[0] * loss).mean_over(RowRange { first: 3, count: 21 })]);
    Ok(())
}

/// The slope of a formula that gathers, shifts and compares coordinates, which takes a scatter.
fn observe_rearranged(Chain { builder, position, .. }: &mut Chain) -> Result<()> {
    let x = position[0];
    let numbers: Vec<f64> = (0..100).map(|place| f64::from(place * place % 37)).collect();
    let gathered = x.gathered(x.graph.numbers(&numbers, Extents::vector(numbers.len())));
    let neighbours = x * x.shifted(x.extents(), [0, 0, 0, 0, 0, 1]);
    let value = gathered.map(Op::Sin).total() + neighbours.folded(Fold::Max);
    builder.observe(name::AVERAGE, &value.gradient(position));
    Ok(())
}

/// Channels that are smooth functions of a point in the plane, or of a random bit, and between them use every `Op`.
fn every_operation(Chain { builder, position, interval, .. }: &mut Chain) -> Result<()> {
    let a = position[0];
    let b = position[1];
    let coins = builder.variable("coin", 1);
    let flips = builder.start.draw(Law::Rademacher, Purpose::Reflection, builder.literal(1.0), 1);
    builder.start.set(&coins, flips);
    let coin = coins[0];
    let positive = a * a + 1.0;
    let missing = (a * a * -1.0 + -1.0).sqrt();
    let unary = [Op::Abs, Op::Exp, Op::Sin, Op::Cos, Op::Tanh, Op::Softplus, Op::Sigmoid].map(|op| a.map(op));
    let choices = [Test::Less, Test::AtMost, Test::Equal].map(|test| coin.choose(test, builder.literal(1.0), a, b));
    let others = [positive.sqrt(), positive.map(Op::Log), b / positive, a - b, -b, b - a * b, a * b, interval.time];
    let extremes = [a.min(b), a.max(b), a.min(missing), missing.max(b)];
    let special =
        [a.map(Op::Expm1), a.map(Op::Erf), a.map(Op::Erfc), positive.map(Op::Log1p), positive.map(Op::Lgamma)];
    let turns = [(coin * 1.5).map(Op::Floor), positive.atan2(b), b.atan2(positive)];
    builder.observe(name::AVERAGE, &[&unary[..], &special, &turns, &choices, &others, &extremes].concat());
    Ok(())
}

/// The largest difference, relative above 1. NaN agrees with NaN alone.
fn gap(found: &[f64], expected: &[f64]) -> f64 {
    let difference = |(&found, &expected): (&f64, &f64)| match (found - expected).abs() / expected.abs().max(1.0) {
        _ if found == expected || found.is_nan() && expected.is_nan() => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap,
    };
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).map(difference).fold(0.0, f64::max)
}
