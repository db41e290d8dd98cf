//! Takes the samples of `noise` on any backend.

use super::design::{BLOCK, NoiseDesign, trained_with};
use super::estimates::{self, Subject};
use super::result::NoiseResult;
use super::samples::{DIRECTIONS, Samples};
use super::settings::NoiseSettings;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::gpu;
use crate::job::{Computation, Job, Outcome, RunInfo, RunOptions};
use crate::method::{Group, Plan};
use crate::net::backend::{NetBackend, NetPrecision, Problem};
use crate::net::data::Dataset;
use crate::net::draws::Sampler;
use crate::net::hessian::Spectrum;
use crate::net::info::NetworkInfo;
use crate::net::open::open_continuing;
use crate::net::probe::{self, dot, seed_for};
use crate::net::weights::Trained;
use crate::random::{Purpose, RandomStream};
use crate::settings::Settings;
use crate::store::{Status, Writer};
use rayon::prelude::*;

/// Images of the mean gradient between two reports of progress.
const IMAGES_BETWEEN_REPORTS: usize = 4096;
/// The fewest images behind a sample of the Hessian's trace. Fewer would save little time.
const FEWEST_TRACE_IMAGES: usize = 32;

/// Measures the gradient noise at a run's weights, or continues the measurement that its output holds.
pub fn noise(settings: &NoiseSettings, options: &RunOptions, control: &Control) -> Result<Outcome<NoiseResult>> {
    settings.validate()?;
    let run = Trained::open(&settings.run)?;
    let source = settings.source(&run)?;
    let device = options.device.open(control)?;
    let data = trained_with(&run)?.labelled(&source.load(control)?);
    let design = settings.design(&run, &source.origin, &data)?;
    let (job, earlier) = Job::begin(design.spec.clone(), options, std::slice::from_ref(&device), control, "images")?;
    job.run(earlier, |job, checkpoint| {
        let names = design.methods.iter().map(|(method, _)| method.name().to_string());
        let mut samples =
            Samples::new(run.net.tensors().len(), design.hessian.map(|request| request.eigenvalues), names);
        checkpoint.iter().try_for_each(|file| samples.read(file))?;
        let probes = probe::sampler(settings.seed, data.train.count(), design.probe_batch, design.augment);
        let problem = |precision| Problem {
            net: run.net.clone(),
            data: data.clone(),
            precision,
            sampler: probes,
            optimizer: Default::default(),
        };
        let open = |request| Spectrum::open(request, &device, &problem(NetPrecision::F32), &run.weights, control);
        let mut spectrum = design.hessian.map(open).transpose()?;
        spectrum.iter_mut().zip(&checkpoint).try_for_each(|(spectrum, file)| spectrum.read(file))?;
        let mut open = |precision| {
            let record = &mut |change| job.record(change);
            let mut backend = open_continuing(&device, problem(precision), checkpoint.as_ref(), record, control)?;
            backend.set_weights(&run.weights).map(|()| backend)
        };
        let mut measurement = NoiseMeasurement {
            run: &run,
            data: &data,
            design: &design,
            probes,
            backends: [open(NetPrecision::F32)?, open(NetPrecision::Bf16)?],
            spectrum,
            samples,
            directions: Vec::new(),
            gradient_square: 0.0,
            averaged: 0,
        };
        measurement.find_directions(job).map(|()| measurement)
    })
}

/// The sampler whose step is the mean gradient over all the images.
fn pass(seed: u64, data: &Dataset, augment: bool, number: usize) -> Sampler {
    let count = data.train.count() as u32;
    let plan = Plan::new(&[Group { base: f64::from(count).recip(), jitter: 0.0, count, in_order: 1 }], count);
    Sampler::new(seed_for(seed, &format!("mean gradient {number}")), plan, augment)
}

/// The parts of a measurement, in their order.
enum NoiseTask {
    Eigenvalues,
    Probes,
    /// Of the method at this place.
    Steps(usize),
}

struct NoiseMeasurement<'a> {
    run: &'a Trained,
    data: &'a Dataset,
    design: &'a NoiseDesign,
    probes: Sampler,
    /// In f32 and in bf16.
    backends: [Box<dyn NetBackend>; 2],
    spectrum: Option<Spectrum>,
    samples: Samples,
    /// Unit vectors, as [`DIRECTIONS`] names them.
    directions: Vec<Vec<f32>>,
    gradient_square: f64,
    /// Images that have gone into the mean gradient.
    averaged: usize,
}

impl NoiseMeasurement<'_> {
    /// The place in `backends` of the main precision.
    fn main(&self) -> usize {
        usize::from(self.design.precision == NetPrecision::Bf16)
    }

    /// Augmentation makes a pass noisy, and then only the product of two gives ‖∇U‖² without bias.
    fn passes(&self) -> usize {
        1 + usize::from(self.design.augment)
    }

    fn method_sampler(&self, place: usize) -> Sampler {
        let NoiseDesign { methods, step_size, augment, spec, .. } = self.design;
        let method = methods[place].0;
        let plan = method.plan(*step_size, self.data.train.count() as u32);
        Sampler::new(seed_for(spec.seed, &method.name().to_string()), plan, *augment)
    }

    fn find_directions(&mut self, job: &mut Job) -> Result<()> {
        let _range = gpu::range("mean gradient");
        let seed = self.design.spec.seed;
        let parameters = self.run.weights.len();
        let mut means = vec![vec![0.0; parameters]; self.passes()];
        for (number, mean) in means.iter_mut().enumerate() {
            for draws in pass(seed, self.data, self.design.augment, number).draws(0).chunks(IMAGES_BETWEEN_REPORTS) {
                job.report(self.progress());
                let part = self.backends[self.main()].gradient(draws)?;
                mean.iter_mut().zip(part).for_each(|(mean, part)| *mean += part);
                self.averaged += draws.len();
            }
        }
        let first = &means[0];
        let last = &means[means.len() - 1];
        self.gradient_square = dot(first, last);
        self.directions = vec![first.iter().zip(last).map(|(first, last)| first + last).collect()];
        let signs = |owner| probe::random_signs(RandomStream::new(seed, Purpose::Probe), owner, parameters);
        self.directions.extend((1..DIRECTIONS.len() as u64).map(signs));
        for direction in &mut self.directions {
            probe::normalise(direction);
        }
        Ok(())
    }

    fn next_task(&self) -> Option<NoiseTask> {
        let is_short = |&place: &usize| self.samples.methods[place].square.count() < self.design.methods[place].1;
        if self.spectrum.as_ref().is_some_and(|spectrum| spectrum.eigenvalues().is_none()) {
            Some(NoiseTask::Eigenvalues)
        } else if self.samples.f32.count() < self.design.samples {
            Some(NoiseTask::Probes)
        } else {
            (0..self.design.methods.len()).find(is_short).map(NoiseTask::Steps)
        }
    }

    /// Takes a product or a block of samples, and returns whether any were left to take.
    fn sample(&mut self) -> Result<bool> {
        match self.next_task() {
            Some(NoiseTask::Eigenvalues) => self.spectrum.iter_mut().try_for_each(Spectrum::advance)?,
            Some(NoiseTask::Probes) => self.sample_probes()?,
            Some(NoiseTask::Steps(place)) => self.sample_steps(place)?,
            None => return Ok(false),
        }
        Ok(true)
    }

    fn is_finite(&self) -> bool {
        let found = self.spectrum.as_ref().and_then(Spectrum::eigenvalues);
        self.samples.finite() && found.is_none_or(|found| found.values.sum().is_finite())
    }

    /// The gradients of a sampler's next block of steps.
    fn block(&mut self, backend: usize, sampler: Sampler, taken: usize) -> Result<Vec<Vec<f32>>> {
        (taken..taken + BLOCK).map(|step| self.backends[backend].gradient(&sampler.draws(step as u64))).collect()
    }

    fn sample_probes(&mut self) -> Result<()> {
        let _range = gpu::range("probes");
        let taken = self.samples.f32.count();
        let both = [self.block(0, self.probes, taken)?, self.block(1, self.probes, taken)?];
        let main = &both[self.main()];
        self.sample_curvature(main, taken)?;
        let mut overlaps = [0.0; BLOCK];
        for (one, other) in (0..BLOCK).flat_map(|one| (0..one).map(move |other| (one, other))) {
            let share = dot(&main[one], &main[other]).powi(2) / (BLOCK - 1) as f64;
            overlaps[one] += share;
            overlaps[other] += share;
        }
        self.samples.overlap.values.extend(overlaps);
        self.samples.along_gradient.values.extend(main.iter().map(|probe| dot(probe, &self.directions[0])));
        for (exact, rounded) in both[0].iter().zip(&both[1]) {
            self.samples.f32.values.extend(probe::squares(&self.run.net, exact));
            self.samples.bf16.values.extend(probe::squares(&self.run.net, rounded));
            self.samples.rounding.values.push(probe::sum_over(exact, rounded, |a, b| (a - b) * (a - b)));
        }
        Ok(())
    }

    /// What a block of probes adds to the measurement of curvature, if there is one.
    fn sample_curvature(&mut self, probes: &[Vec<f32>], taken: usize) -> Result<()> {
        let Some((spectrum, rows)) = self.spectrum.as_mut().zip(self.samples.hessian.as_mut()) else { return Ok(()) };
        let batch = self.probes.plan.slots().max(FEWEST_TRACE_IMAGES);
        let traces = (taken..taken + BLOCK).map(|number| spectrum.trace_sample(number as u64, batch));
        rows.trace.values.extend(traces.collect::<Result<Vec<_>>>()?);
        for probe in probes {
            rows.eigenvector_square.values.extend(spectrum.eigenvectors().map(|vector| dot(probe, vector).powi(2)));
        }
        Ok(())
    }

    /// Takes steps as `train` would draw them, all from the same weights.
    fn sample_steps(&mut self, place: usize) -> Result<()> {
        let sampler = self.method_sampler(place);
        let _range = gpu::range(format_args!("steps of {}", self.design.methods[place].0.name()));
        let block = self.block(self.main(), sampler, self.samples.methods[place].square.count())?;
        let mean = |at: usize| block.iter().map(|step| step[at]).sum::<f32>() / BLOCK as f32;
        let mean: Vec<f32> = (0..self.run.weights.len()).into_par_iter().map(mean).collect();
        let steps = &mut self.samples.methods[place];
        let step_size = self.design.step_size;
        for step in &block {
            let square = probe::sum_over(step, &mean, |a, b| (a - b) * (a - b));
            steps.square.values.push(square * BLOCK as f64 / (BLOCK - 1) as f64 / step_size);
            // The weights move against the gradient.
            steps.projection.values.extend(self.directions.iter().map(|along| -dot(step, along) / step_size.sqrt()));
        }
        Ok(())
    }
}

impl Computation for NoiseMeasurement<'_> {
    type Snapshot = NoiseResult;

    /// A block that is cancelled leaves no trace, so the measurement can then be saved.
    fn advance(&mut self, _: &mut Job) -> Result<Option<Status>> {
        match self.sample() {
            Ok(true) => Ok(None),
            Ok(false) => Ok(Some(if self.is_finite() { Status::Complete } else { Status::Diverged })),
            Err(Error::Stopped) => Ok(Some(Status::Interrupted)),
            Err(cause) => Err(cause),
        }
    }

    fn progress(&self) -> (f64, f64) {
        let each_probe = 2 * self.probes.plan.slots();
        let mut done = self.averaged + self.samples.f32.count() * each_probe;
        let mut total = self.passes() * self.data.train.count() + self.design.samples * each_probe;
        for (place, steps) in self.samples.methods.iter().enumerate() {
            let slots = self.method_sampler(place).plan.slots();
            done += steps.square.count() * slots;
            total += self.design.methods[place].1 * slots;
        }
        if let Some(spectrum) = &self.spectrum {
            done += spectrum.products() as usize * spectrum.request.images;
            total += spectrum.expected_products() as usize * spectrum.request.images;
        }
        (done as f64, total as f64)
    }

    fn snapshot(&mut self, run: RunInfo) -> Result<NoiseResult> {
        let Self { run: Trained { file, net, .. }, data, design, .. } = *self;
        let steps = |name| file.attribute::<u64>(name).map(|steps| steps as f64);
        let subject = Subject {
            network: NetworkInfo::new(net, data, design.precision, design.step_size, &self.backends)?,
            epoch: steps("steps_done")? / steps("steps_per_epoch")?,
            layers: probe::layer_names(net),
            gradient_square: self.gradient_square,
            spectrum: self.spectrum.as_ref(),
        };
        Ok(estimates::result(run, subject, design, &self.samples))
    }

    fn write_state(&self, file: &Writer) -> Result<()> {
        file.attribute("steps_done", self.samples.f32.count() as u64)?;
        // The vectors are far larger than all the rest, so a finished result does without them.
        self.spectrum.iter().filter(|_| self.next_task().is_some()).try_for_each(|spectrum| spectrum.write(file))?;
        self.samples.write(file)
    }
}
