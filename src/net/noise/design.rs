//! The settings of `noise`, completed from those of the run that it measures.

use super::settings::NoiseSettings;
use crate::error::{Result, require};
use crate::job::{RunSpec, absolute};
use crate::method::{Method, MethodName, MethodSettings};
use crate::net::backend::NetPrecision;
use crate::net::data::{DataOrigin, DataSource, Dataset};
use crate::net::hessian::SpectrumRequest;
use crate::net::probe;
use crate::net::train::{Augment, DEFAULT_BATCH, TrainSettings};
use crate::net::weights::Trained;
use crate::settings::Amount;

/// Samples are taken four at a time, and compared within each such block.
pub const BLOCK: usize = 4;
const FEWEST_SAMPLES: u64 = 2 * BLOCK as u64;
const MOST_SAMPLES: u64 = 1_000_000;
const METHOD_SAMPLES: u64 = 128;
/// By default a method gets fewer samples if they would take more gradients than this.
const METHOD_GRADIENTS: u64 = 128 * 384;
/// The covariance, over SGD's, at which the other methods are compared with a run that added no noise.
const DEFAULT_EXCESS: f64 = 4.0;

/// A measurement with every setting fixed.
pub struct NoiseDesign {
    pub augment: bool,
    pub precision: NetPrecision,
    pub samples: usize,
    pub probe_batch: u64,
    pub step_size: f64,
    /// Each with its number of samples.
    pub methods: Vec<(Method, usize)>,
    pub hessian: Option<SpectrumRequest>,
    pub spec: RunSpec,
}

fn whole_blocks(flag: &str, samples: u64) -> Result<usize> {
    require!((FEWEST_SAMPLES..=MOST_SAMPLES).contains(&samples), "--{flag} must be {FEWEST_SAMPLES} to {MOST_SAMPLES}");
    Ok((samples as usize).next_multiple_of(BLOCK))
}

/// The settings that a run was trained with.
pub(super) fn trained_with(run: &Trained) -> Result<TrainSettings> {
    TrainSettings::of_config(&run.file.table("config")?).map_err(|cause| run.file.damaged(cause))
}

impl NoiseSettings {
    pub(super) fn source(&self, run: &Trained) -> Result<DataSource> {
        let trained = trained_with(run)?;
        let source = TrainSettings { data: self.data.clone().or(trained.data), ..trained }.source();
        if let DataOrigin::Path(path) = &source.origin {
            require!(path.exists(), "the run's images are not at {}; say where they are with --data", source.origin);
        }
        Ok(source)
    }

    pub(super) fn design(&self, run: &Trained, origin: &DataOrigin, data: &Dataset) -> Result<NoiseDesign> {
        require!(
            run.file.text("data_hash")? == data.hash,
            "{origin} does not hold the images that {} was trained on",
            self.run.display()
        );
        let trained = trained_with(run)?;
        let images = data.train.count();
        let augment = self.augment.unwrap_or(trained.augment);
        let samples = whole_blocks("samples", self.samples)?;
        let probe_batch = self.probe_batch.unwrap_or(probe::default_batch(images));

        let step_size = trained.step_size;
        let own_batch = trained.minibatch.batch.filter(|&batch| batch != Amount::All);
        let batch = self.batch.or(own_batch.map(|batch| batch.out_of(u64::MAX))).unwrap_or(DEFAULT_BATCH);
        let floor = step_size / batch as f64;
        let own = Some(run.file.attribute::<f64>("covariance")?).filter(|own| *own > floor * (1.0 + 1e-9));
        let covariance = self.covariance.or(own).unwrap_or(DEFAULT_EXCESS * floor);
        let noise_batch = trained.minibatch.noise_batch.filter(|_| self.batch.is_none());
        let shared = MethodSettings {
            batch: Some(Amount::Count(batch)),
            covariance: Some(covariance),
            noise_batch,
            ..Default::default()
        };
        let wanted = |name: &MethodName| match self.method.is_empty() {
            _ if self.method_samples == Some(0) => false,
            true => batch > 1 || *name != MethodName::Multiplicative,
            false => self.method.contains(name),
        };
        let mut methods = Vec::new();
        for name in MethodName::ALL.iter().copied().filter(wanted) {
            let method = shared.restricted_to(name).resolve(name, step_size, batch)?;
            let affordable = METHOD_GRADIENTS / method.plan(step_size, images as u32).slots() as u64;
            let samples = self.method_samples.unwrap_or(affordable.clamp(FEWEST_SAMPLES, METHOD_SAMPLES));
            methods.push((method, whole_blocks("method-samples", samples)?));
        }

        require!(self.hessian.is_some() || self.hessian_images.is_none(), "--hessian-images is for --hessian");
        let request = |count| SpectrumRequest::new(count, self.hessian_images, self.seed, [run.weights.len(), images]);
        let hessian = self.hessian.map(request).transpose()?;

        let has_methods = !methods.is_empty();
        let mut spec = RunSpec::new("noise", self.seed, samples as u64);
        spec.add(&Self {
            run: absolute(&self.run)?,
            data: origin.setting()?,
            augment: Some(augment),
            samples: samples as u64,
            probe_batch: Some(probe_batch),
            method: methods.iter().map(|(method, _)| method.name()).collect(),
            batch: self.batch.filter(|_| has_methods),
            covariance: has_methods.then_some(covariance),
            hessian_images: hessian.map(|request| request.images as u64),
            ..self.clone()
        });
        spec.add_fact("weights_hash", hex::encode(run.digest));
        spec.add_fact("data_hash", data.hash.clone());
        spec.add_fact("step_size", step_size);
        if let Some(chance) = trained.label_noise {
            spec.add_fact("label_noise", chance);
            spec.add_fact("label_seed", trained.seed);
        }
        if has_methods {
            spec.add_fact("batch", batch);
            spec.add_fact("noise_batch", noise_batch.unwrap_or(batch));
        }
        let augment = augment == Augment::CropFlip;
        let precision = self.precision;
        Ok(NoiseDesign { augment, precision, samples, probe_batch, step_size, methods, hessian, spec })
    }
}
