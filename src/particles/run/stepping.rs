//! Takes a list of ensembles through their runs in one precision, a slice at a time.

use super::partial::Partial;
use crate::control::Control;
use crate::device::Device;
use crate::error::Result;
use crate::gpu::{self, Capture};
use crate::job::{Computation, Job, RunInfo};
use crate::particles::engine::ensemble::Ensemble;
use crate::particles::engine::loss_curve::{LossCurve, LossMeter};
use crate::particles::engine::real::Real;
use crate::particles::engine::runner::Runner;
use crate::particles::precision::{Watch, WatchedPrograms};
use crate::particles::results::EnsembleResult;
use crate::store::{Status, Writer};
use std::ops::Range;

/// The slices that `--profile` captures, once their length has settled, and the fewest that a run is then cut into.
const PROFILED_SLICES: Range<u64> = 4..8;

pub struct Stepping<'a, T> {
    pub partial: Partial<T>,
    ensembles: &'a [Ensemble<'a>],
    /// One for each ensemble, or none if the precision is not watched.
    watched: &'a [WatchedPrograms],
    loss_curve: Option<&'a LossCurve>,
    devices: &'a [Device],
    current: Option<Current<'a, T>>,
    is_profiled: bool,
    slices: u64,
    capture: Option<Capture>,
}

/// The ensemble that is on the devices.
struct Current<'a, T> {
    place: usize,
    runner: Runner<'a, T>,
    watch: Option<Watch<'a>>,
}

impl<'a, T: Real> Stepping<'a, T> {
    pub fn new(
        partial: Partial<T>,
        ensembles: &'a [Ensemble<'a>],
        watched: &'a [WatchedPrograms],
        loss_curve: Option<&'a LossCurve>,
        devices: &'a [Device],
        is_profiled: bool,
    ) -> Self {
        Self { partial, ensembles, watched, loss_curve, devices, current: None, is_profiled, slices: 0, capture: None }
    }

    fn begin(&self, place: usize, control: &Control) -> Result<Current<'a, T>> {
        let ensemble = &self.ensembles[place];
        let mut runner = Runner::new(ensemble, self.devices, control)?;
        runner.loss_meter = self.loss_curve.map(|curve| LossMeter::new(curve, ensemble));
        if self.is_profiled {
            let substeps = ensemble.shape.records.steps * ensemble.program.substeps;
            runner.most_substeps_in_slice = (substeps / PROFILED_SLICES.end).max(1);
        }
        let accumulator = &self.partial.accumulators[place];
        let watch = self.watched.get(place).map(|programs| Watch::new(ensemble, programs, accumulator));
        Ok(Current { place, runner, watch })
    }

    fn slice(&mut self, place: usize, control: &Control) -> Result<()> {
        let _range = gpu::range(format_args!("ensemble {place}: {}", self.ensembles[place].program.name));
        // The last ensemble leaves the devices before the next one is loaded.
        let kept = self.current.take().filter(|current| current.place == place);
        let current = kept.map_or_else(|| self.begin(place, control), Ok)?;
        let Current { runner, watch, .. } = self.current.insert(current);
        match &self.devices[0] {
            Device::Cuda(gpu) if self.is_profiled && self.slices == PROFILED_SLICES.start => {
                self.capture = Some(Capture::start(gpu)?);
            }
            _ if self.slices == PROFILED_SLICES.end => self.capture = None,
            _ => {}
        }
        self.slices += 1;

        let Partial { accumulators, manifest, .. } = &mut self.partial;
        runner.slice(&mut accumulators[place])?;
        if let Some(watch) = watch.as_mut().filter(|_| manifest.f32_failure.is_none()) {
            manifest.f32_failure = watch.check(&accumulators[place])?;
        }
        Ok(())
    }
}

impl<T: Real> Computation for Stepping<'_, T> {
    type Snapshot = EnsembleResult;

    fn advance(&mut self, job: &mut Job) -> Result<Option<Status>> {
        if let Some(place) = self.partial.first_unfinished() {
            self.slice(place, &job.control)?;
        }
        let ending = self.partial.ending();
        if ending.is_some() {
            self.current = None;
            self.partial.accumulators.iter_mut().for_each(|accumulator| accumulator.origin = None);
        }
        Ok(ending)
    }

    fn progress(&self) -> (f64, f64) {
        let pairs = self.partial.accumulators.iter().zip(self.ensembles);
        let done = pairs.map(|(accumulator, ensemble)| accumulator.progress(ensemble)).sum();
        (done, self.ensembles.iter().map(|one| one.count() as f64 * one.shape.records.steps as f64).sum())
    }

    fn snapshot(&mut self, run: RunInfo) -> Result<EnsembleResult> {
        if let Some(Current { place, runner, .. }) = &mut self.current {
            runner.save(&mut self.partial.accumulators[*place])?;
        }
        Ok(self.partial.result(run))
    }

    fn write_state(&self, file: &Writer) -> Result<()> {
        self.partial.write(file)
    }

    fn complete(&mut self, result: &mut EnsembleResult) {
        self.partial.move_particles_into(result);
    }
}
