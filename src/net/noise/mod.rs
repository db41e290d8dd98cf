//! `noise`: the covariance H of the examples' gradients at a run's weights, and the noise of each method there.

mod estimates;
mod options;
mod samples;

pub use options::NoiseOptions;

use super::backend::{NetBackend, NetPrecision, Problem};
use super::data::{DataOrigin, Dataset};
use super::draws::Sampler;
use super::probe::{self, dot, seed_for};
use super::weights::Trained;
use crate::error::{Error, Result};
use crate::gpu;
use crate::job::{Earlier, Job, Outcome, stop};
use crate::method::{Group, Plan};
use crate::random::{Purpose, RandomStream};
use crate::store::Status;
use options::{BLOCK, Settings};
use rayon::prelude::*;
use samples::{DIRECTIONS, Samples};

/// Images of the mean gradient between two reports of progress.
const STRETCH: usize = 4096;

/// Measures the gradient noise at a run's weights, or continues the measurement that its output holds.
pub fn noise(options: &NoiseOptions) -> Result<Outcome> {
    let run = Trained::open(&options.run)?;
    options.job.protect(&options.run)?;
    let (source, device) = (options.source(&run)?, options.job.device.open(&crate::stop::CONTROL)?);
    let data = source.load(&crate::stop::CONTROL)?;
    let settings = options.resolve(&run, &source.origin, &data)?;
    let (mut job, earlier) = Job::begin(&options.job, settings.spec.clone(), std::slice::from_ref(&device), "images")?;
    let names = settings.methods.iter().map(|(method, _)| method.name().to_string());
    let mut samples = Samples::new(run.net.tensors().len(), names);
    let checkpoint = match earlier {
        Earlier::Finished(outcome) => return Ok(outcome),
        Earlier::Partial(file) => samples.read(&file).map(|()| Some(file))?,
        Earlier::Nothing => None,
    };
    let probes = probe::sampler(options.job.seed, data.train.count(), settings.probe_batch, settings.augment);
    let mut open = |precision| {
        let problem = Problem { net: run.net.clone(), data: data.clone(), precision, sampler: probes, shrink: 0.0 };
        let mut backend = super::open_continuing(
            &device,
            problem,
            checkpoint.as_ref(),
            &mut |change| job.record(change),
            &crate::stop::CONTROL,
        )?;
        backend.set_weights(&run.weights).map(|()| backend)
    };
    let backends = [open(NetPrecision::F32)?, open(NetPrecision::Bf16)?];
    let (origin, directions) = (&source.origin, Vec::new());
    Measurement {
        run: &run,
        origin,
        data: &data,
        settings,
        probes,
        backends,
        samples,
        directions,
        gradient_square: 0.0,
        averaged: 0,
        job,
    }
    .finish()
}

/// The sampler whose step is the mean gradient over all the images.
fn pass(seed: u64, data: &Dataset, augment: bool, number: usize) -> Sampler {
    let count = data.train.count() as u32;
    let plan = Plan::new(&[Group { base: f64::from(count).recip(), jitter: 0.0, count, in_order: 1 }], count);
    Sampler { seed: seed_for(seed, &format!("mean gradient {number}")), plan, augment }
}

struct Measurement<'a> {
    run: &'a Trained,
    origin: &'a DataOrigin,
    data: &'a Dataset,
    settings: Settings,
    probes: Sampler,
    /// In f32 and in bf16.
    backends: [Box<dyn NetBackend>; 2],
    samples: Samples,
    /// Unit vectors, as [`DIRECTIONS`] names them.
    directions: Vec<Vec<f32>>,
    gradient_square: f64,
    /// Images that have gone into the mean gradient.
    averaged: usize,
    job: Job,
}

impl Measurement<'_> {
    fn finish(mut self) -> Result<Outcome> {
        self.find_directions()?;
        let status = match self.sample() {
            Err(Error::Stopped) => Status::Interrupted,
            Err(cause) => return Err(cause),
            Ok(()) if self.samples.finite() => Status::Complete,
            Ok(()) => Status::Diverged,
        };
        self.publish(status)
    }

    /// The place in `backends` of the main precision.
    fn main(&self) -> usize {
        usize::from(self.settings.precision == NetPrecision::Bf16)
    }

    /// Augmentation makes a pass noisy, and then only the product of two gives ‖∇U‖² without bias.
    fn passes(&self) -> usize {
        1 + usize::from(self.settings.augment)
    }

    fn method_sampler(&self, place: usize) -> Sampler {
        let Settings { methods, step_size, augment, spec, .. } = &self.settings;
        let method = methods[place].0;
        let plan = method.plan(*step_size, self.data.train.count() as u32);
        Sampler { seed: seed_for(spec.seed, &method.name().to_string()), plan, augment: *augment }
    }

    fn report(&mut self) {
        let each_probe = 2 * self.probes.plan.slots();
        let mut done = self.averaged + self.samples.f32.count() * each_probe;
        let mut total = self.passes() * self.data.train.count() + self.settings.samples * each_probe;
        for (place, steps) in self.samples.methods.iter().enumerate() {
            let slots = self.method_sampler(place).plan.slots();
            done += steps.square.count() * slots;
            total += self.settings.methods[place].1 * slots;
        }
        self.job.report(done as f64, total as f64);
    }

    fn find_directions(&mut self) -> Result<()> {
        let _range = gpu::range("mean gradient");
        let (seed, parameters) = (self.settings.spec.seed, self.run.weights.len());
        let mut means = vec![vec![0.0; parameters]; self.passes()];
        for (number, mean) in means.iter_mut().enumerate() {
            for draws in pass(seed, self.data, self.settings.augment, number).draws(0).chunks(STRETCH) {
                self.report();
                let part = self.backends[self.main()].gradient(draws)?;
                mean.iter_mut().zip(part).for_each(|(mean, part)| *mean += part);
                self.averaged += draws.len();
            }
        }
        let (first, last) = (&means[0], &means[means.len() - 1]);
        self.gradient_square = dot(first, last);
        self.directions = vec![first.iter().zip(last).map(|(first, last)| first + last).collect()];
        for owner in 1..DIRECTIONS.len() as u64 {
            let mut signs = vec![0.0; parameters];
            signs.par_chunks_mut(128).enumerate().for_each(|(block, signs)| {
                let words = RandomStream::new(seed, Purpose::Probe).words(owner, block as u64);
                for (bit, sign) in signs.iter_mut().enumerate() {
                    *sign = 1.0 - 2.0 * (words[bit / 32] >> (bit % 32) & 1) as f32;
                }
            });
            self.directions.push(signs);
        }
        for direction in &mut self.directions {
            let length = dot(direction, direction).sqrt().max(f64::MIN_POSITIVE);
            direction.iter_mut().for_each(|part| *part = (f64::from(*part) / length) as f32);
        }
        Ok(())
    }

    fn sample(&mut self) -> Result<()> {
        while self.samples.f32.count() < self.settings.samples {
            self.sample_probes()?;
            self.pause()?;
        }
        for place in 0..self.settings.methods.len() {
            while self.samples.methods[place].square.count() < self.settings.methods[place].1 {
                self.sample_steps(place)?;
                self.pause()?;
            }
        }
        Ok(())
    }

    fn pause(&mut self) -> Result<()> {
        self.report();
        stop::check()?;
        if self.job.checkpoint_due() {
            self.publish(Status::Interrupted)?;
        }
        Ok(())
    }

    /// The gradients of a sampler's next block of steps.
    fn block(&mut self, backend: usize, sampler: Sampler, taken: usize) -> Result<Vec<Vec<f32>>> {
        (taken..taken + BLOCK).map(|step| self.backends[backend].gradient(&sampler.draws(step as u64))).collect()
    }

    fn sample_probes(&mut self) -> Result<()> {
        let _range = gpu::range("probes");
        let taken = self.samples.f32.count();
        let both = [self.block(0, self.probes, taken)?, self.block(1, self.probes, taken)?];
        let (main, mut overlaps) = (&both[self.main()], [0.0; BLOCK]);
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

    /// Takes steps as `train` would draw them, all from the same weights.
    fn sample_steps(&mut self, place: usize) -> Result<()> {
        let sampler = self.method_sampler(place);
        let _range = gpu::range(format_args!("steps of {}", self.settings.methods[place].0.name()));
        let block = self.block(self.main(), sampler, self.samples.methods[place].square.count())?;
        let mean = |at: usize| block.iter().map(|step| step[at]).sum::<f32>() / BLOCK as f32;
        let mean: Vec<f32> = (0..self.run.weights.len()).into_par_iter().map(mean).collect();
        let (steps, step_size) = (&mut self.samples.methods[place], self.settings.step_size);
        for step in &block {
            let square = probe::sum_over(step, &mean, |a, b| (a - b) * (a - b));
            steps.square.values.push(square * BLOCK as f64 / (BLOCK - 1) as f64 / step_size);
            // The weights move against the gradient.
            steps.projection.values.extend(self.directions.iter().map(|along| -dot(step, along) / step_size.sqrt()));
        }
        Ok(())
    }

    fn publish(&mut self, status: Status) -> Result<Outcome> {
        let Self { run, data, settings, samples, backends, .. } = self;
        self.job.publish(status, |file| {
            super::describe(file, &run.net, self.origin, data)?;
            backends.iter().try_for_each(|backend| super::describe_kernels(file, backend.as_ref()))?;
            file.text("precision", &super::name_of(settings.precision))?;
            file.attribute("steps_done", samples.f32.count() as u64)?;
            file.attribute("step_size", settings.step_size)?;
            let steps = |name| run.file.attribute::<u64>(name).map(|steps| steps as f64);
            file.attribute("epoch", steps("steps_done")? / steps("steps_per_epoch")?)?;
            probe::write_layers(file, &run.net)?;
            let layers = run.net.tensors().len();
            estimates::write_all(file, settings, samples, layers, self.gradient_square, data.train.count())?;
            samples.write(file)
        })
    }
}
