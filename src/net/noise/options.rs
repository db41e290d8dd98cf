//! The settings of `noise`, completed from those of the run that it measures.

use crate::error::{Result, require};
use crate::job::JobOptions;
use crate::method::{MAX_SLOTS, Method, MethodName, MethodOptions};
use crate::net::backend::NetPrecision;
use crate::net::data::{DataOrigin, DataSource, Dataset};
use crate::net::train::DEFAULT_BATCH;
use crate::net::weights::Trained;
use crate::net::{Augment, name_of, probe, stored_choice};
use crate::number;
use crate::store::RunSpec;
use clap::{Args, ValueEnum};
use std::path::{Path, PathBuf};

/// Samples are taken four at a time, and compared within each such block.
pub const BLOCK: usize = 4;
const FEWEST_SAMPLES: u64 = 2 * BLOCK as u64;
const MOST_SAMPLES: u64 = 1_000_000;
const METHOD_SAMPLES: u64 = 128;
/// By default a method gets fewer samples if they would take more gradients than this.
const METHOD_GRADIENTS: u64 = 128 * 384;
/// The covariance, over SGD's, at which the other methods are compared with a run that added no noise.
const DEFAULT_EXCESS: f64 = 4.0;

/// The flags of `noise`.
#[derive(Debug, Clone, Default, Args)]
pub struct NoiseOptions {
    /// A result of `train`, or one of its snapshots
    #[arg(value_name = "RUN.h5")]
    pub run: PathBuf,
    /// The run's images, if they have moved
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// The augmentation that H includes [default: the run's]
    #[arg(long, value_enum)]
    pub augment: Option<Augment>,
    /// The precision of the main measurement; tr H is measured in both [default: f32]
    #[arg(long, value_enum)]
    pub precision: Option<NetPrecision>,
    /// Probes of H [default: 256]
    #[arg(long, value_name = "N", value_parser = number::count)]
    pub samples: Option<u64>,
    /// Images in each of a probe's two batches [default: one in 512]
    #[arg(long, value_name = "B", value_parser = number::positive_count)]
    pub probe_batch: Option<u64>,
    /// The methods whose steps are sampled, with commas between [default: all]
    #[arg(long, value_enum, value_delimiter = ',', help_heading = "Methods")]
    pub method: Vec<MethodName>,
    /// Steps of each method, or 0 for none [default: 128, or fewer where a step has over 384 images]
    #[arg(long, value_name = "N", value_parser = number::count, help_heading = "Methods")]
    pub method_samples: Option<u64>,
    /// Their main batch [default: the run's]
    #[arg(long, value_parser = number::positive_count, help_heading = "Methods")]
    pub batch: Option<u64>,
    /// The κ of all but sgd [default: the run's if it added noise, else four times sgd's]
    #[arg(long, value_name = "K", value_parser = number::positive, help_heading = "Methods")]
    pub covariance: Option<f64>,
    #[command(flatten)]
    pub job: JobOptions,
}

/// A measurement with every setting fixed.
pub struct Settings {
    pub augment: bool,
    pub precision: NetPrecision,
    pub samples: usize,
    pub probe_batch: u64,
    pub step_size: f64,
    /// Each with its number of samples.
    pub methods: Vec<(Method, usize)>,
    pub spec: RunSpec,
}

fn whole_blocks(flag: &str, samples: u64) -> Result<usize> {
    require!((FEWEST_SAMPLES..=MOST_SAMPLES).contains(&samples), "--{flag} must be {FEWEST_SAMPLES} to {MOST_SAMPLES}");
    Ok((samples as usize).next_multiple_of(BLOCK))
}

fn count_in(config: &toml::Table, key: &str) -> Option<u64> {
    config.get(key)?.as_integer()?.try_into().ok().filter(|count| *count > 0)
}

impl NoiseOptions {
    pub(super) fn source(&self, run: &Trained) -> Result<DataSource> {
        let config = run.file.table("config")?;
        let stored = config.get("data").and_then(toml::Value::as_str).map(Path::new);
        let origin = DataOrigin::of(self.data.as_deref().or(stored));
        if let DataOrigin::Path(path) = &origin {
            require!(path.exists(), "the run's images are not at {origin}; say where they are with --data");
        }
        Ok(DataSource { origin, subset: count_in(&config, "subset"), test_subset: count_in(&config, "test_subset") })
    }

    pub(super) fn resolve(&self, run: &Trained, origin: &DataOrigin, data: &Dataset) -> Result<Settings> {
        let shown = self.run.display();
        require!(
            run.file.text("data_hash")? == data.hash,
            "{origin} does not hold the images that {shown} was trained on"
        );
        let (config, images) = (run.file.table("config")?, data.train.count());
        let augment = self.augment.or(stored_choice(&config, "augment")).unwrap_or_default();
        let precision = self.precision.unwrap_or(NetPrecision::F32);
        let samples = whole_blocks("samples", self.samples.unwrap_or(probe::SAMPLES))?;
        let probe_batch = self.probe_batch.unwrap_or(probe::default_batch(images));
        require!((1..=MAX_SLOTS / 2).contains(&probe_batch), "--probe-batch must be 1 to {}", MAX_SLOTS / 2);

        let step_size: f64 = run.file.attribute("step_size")?;
        let batch = self.batch.or(count_in(&config, "batch")).unwrap_or(DEFAULT_BATCH);
        let floor = step_size / batch as f64;
        let own = Some(run.file.attribute::<f64>("covariance")?).filter(|own| *own > floor * (1.0 + 1e-9));
        let covariance = self.covariance.or(own).unwrap_or(DEFAULT_EXCESS * floor);
        let noise_batch = count_in(&config, "noise_batch").filter(|_| self.batch.is_none());
        let shared =
            MethodOptions { batch: Some(batch), covariance: Some(covariance), noise_batch, ..Default::default() };
        let wanted = |name: &MethodName| match self.method.is_empty() {
            _ if self.method_samples == Some(0) => false,
            true => batch > 1 || *name != MethodName::Multiplicative,
            false => self.method.contains(name),
        };
        let mut methods = Vec::new();
        for name in MethodName::value_variants().iter().copied().filter(wanted) {
            let method = shared.restricted_to(name).resolve(name, step_size, batch)?;
            let affordable = METHOD_GRADIENTS / method.plan(step_size, images as u32).slots() as u64;
            let samples = self.method_samples.unwrap_or(affordable.clamp(FEWEST_SAMPLES, METHOD_SAMPLES));
            methods.push((method, whole_blocks("method-samples", samples)?));
        }

        let mut spec = RunSpec::new("noise", self.job.seed, samples as u64);
        spec.repeat_with_path("run", &self.run)?;
        spec.repeat_with("samples", samples as i64);
        origin.repeat_in(&mut spec)?;
        spec.identify("weights_hash", hex::encode(run.digest));
        spec.identify("data_hash", data.hash.as_str());
        spec.identify("step_size", step_size);
        spec.set("augment", name_of(augment));
        spec.set("precision", name_of(precision));
        spec.set_count("probe_batch", probe_batch);
        if let Some(samples) = self.method_samples {
            spec.set_count("method_samples", samples);
        }
        if !methods.is_empty() {
            spec.set(
                "method",
                methods.iter().map(|(method, _)| method.name().to_string()).collect::<Vec<_>>().join(","),
            );
            spec.set("covariance", covariance);
            spec.identify("batch", batch as i64);
            spec.identify("noise_batch", noise_batch.unwrap_or(batch) as i64);
            if self.batch.is_some() {
                spec.repeat_with("batch", batch as i64);
            }
        }
        Ok(Settings {
            augment: augment == Augment::CropFlip,
            precision,
            samples,
            probe_batch,
            step_size,
            methods,
            spec,
        })
    }
}
