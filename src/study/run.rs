//! One run of a study.

use super::grid::LENGTH_KEYS;
use super::listing::{SUBSET_KEYS, text_without};
use super::settings::RunSettings;
use crate::control::Control;
use crate::device::Device;
use crate::error::{Result, require};
use crate::job::{RunOptions, RunSpec, differences, fingerprint};
use crate::net::backend::NetPrecision;
use crate::net::data::{DataSource, Dataset};
use crate::net::train::{TrainDesign, TrainSettings, train_on};
use crate::settings::{Item, typed};
use crate::store::Status;
use std::collections::HashMap;
use std::sync::Arc;
use toml::{Table, Value};

/// Costs assume the full CIFAR-10, so that every shard plans alike without reading it.
pub const ASSUMED_IMAGES: usize = 50_000;
/// Roughly the network arithmetic that an H100 does in the time of one particle step; only used to balance shards.
const FLOPS_PER_PARTICLE_STEP: f64 = 300.0;
/// A step of at most this many images leaves most of a GPU idle.
const SMALL_STEP: usize = 128;

/// The images that a sweep has read.
pub type Datasets = HashMap<DataSource, Arc<Dataset>>;

/// A run as its result would describe it. Without `data_hash`, its images have not been read.
pub(super) struct Wanted {
    pub identity: Table,
    pub steps: u64,
}

/// What is known of a run before it starts.
#[derive(Clone)]
pub struct Run {
    pub task: RunSettings,
    /// The result's file name without its ending: equal for equal runs, whichever study they are in.
    pub name: String,
    /// Resolved settings, for listings.
    pub settings: Table,
    pub flops: f64,
    pub particle_steps: f64,
    /// Whether several such runs should share a GPU.
    pub small: bool,
    /// As far as the settings decide it: for a network, without its images and a default precision.
    identity: Table,
    length: Length,
    /// What every name of this run starts with, whichever way its settings are written.
    prefix: String,
    cost: f64,
    /// The hashes that its inputs must have, if it repeats a result.
    input_hashes: Table,
    /// The images as the settings name them.
    source: Option<DataSource>,
}

#[derive(Clone)]
enum Length {
    Steps(u64),
    /// An epoch's steps depend on the images.
    OfTraining(Box<TrainDesign>),
}

impl Run {
    pub fn new(written: &Table) -> Result<Self> {
        match RunSettings::from_table(written)? {
            RunSettings::Train(settings) => Self::of_training(*settings, written),
            task => {
                task.with_experiment(|ready| Ok(Self::of_particles(task.clone(), &ready.spec, ready.particle_steps())))
            }
        }
    }

    fn of_training(task: TrainSettings, written: &Table) -> Result<Self> {
        let (design, _) = TrainDesign::new(&task)?;
        let identity = design.spec.identity.clone();
        let net: String = design.net.to_string().replace(' ', "_").chars().take(40).collect();
        let batch = identity.get("batch").map_or_else(String::new, |batch| format!("-b{}", typed(batch)));
        let prefix = format!("{net}-{}-s{}{batch}-", task.method, task.step_size);
        let mut settings = identity.clone();
        settings.insert("covariance".into(), design.covariance().into());
        settings
            .extend(written.clone().into_iter().filter(|(key, _)| !identity.contains_key(key) && key != "covariance"));
        let small = design.plan(ASSUMED_IMAGES).slots() <= SMALL_STEP;
        let mut named_after = identity.clone();
        if design.depends_on_length {
            named_after.extend(design.spec.config.clone().into_iter().filter(|(key, _)| LENGTH_KEYS.contains(&&**key)));
        }
        Ok(Self {
            name: format!("{prefix}{}", fingerprint(&named_after)),
            settings,
            flops: design.flops(ASSUMED_IMAGES),
            particle_steps: 0.0,
            small,
            identity,
            prefix,
            cost: design.flops(ASSUMED_IMAGES),
            length: Length::OfTraining(design.into()),
            input_hashes: Table::new(),
            source: Some(task.source()),
            task: RunSettings::Train(task.into()),
        })
    }

    fn of_particles(task: RunSettings, spec: &RunSpec, particle_steps: f64) -> Self {
        let mut settings = spec.config.clone();
        settings.remove("model_source");
        Self {
            task,
            name: format!("{}-{}", spec.kind, fingerprint(&spec.identity)),
            settings,
            flops: 0.0,
            particle_steps,
            small: false,
            identity: spec.identity.clone(),
            length: Length::Steps(spec.steps),
            prefix: format!("{}-", spec.kind),
            cost: FLOPS_PER_PARTICLE_STEP * particle_steps,
            input_hashes: Table::new(),
            source: None,
        }
    }

    pub fn file_name(&self) -> String {
        format!("{}.h5", self.name)
    }

    /// Its weight among the study's runs, the same on every machine.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    pub(super) fn repeating(self, input_hashes: Table) -> Self {
        Self { input_hashes, ..self }
    }

    pub(super) fn images_in<'a>(&self, datasets: &'a Datasets) -> Option<&'a Arc<Dataset>> {
        datasets.get(self.source.as_ref()?)
    }

    /// Of images that have not been read, the official archive's number.
    fn train_images(&self, data: Option<&Arc<Dataset>>) -> usize {
        let subset = self.source.as_ref().and_then(|source| source.subset);
        data.map_or(subset.map_or(ASSUMED_IMAGES, |count| count as usize), |data| data.train.count())
    }

    fn steps(&self, train_images: usize) -> u64 {
        match &self.length {
            Length::Steps(steps) => *steps,
            Length::OfTraining(design) => design.steps(train_images),
        }
    }

    pub(super) fn steps_on(&self, data: Option<&Arc<Dataset>>) -> u64 {
        self.steps(self.train_images(data))
    }

    pub(super) fn count_work(&mut self, data: Option<&Arc<Dataset>>) {
        if let Length::OfTraining(design) = &self.length {
            self.flops = design.flops(self.train_images(data));
        }
    }

    /// Equal for two runs that are the same on any device and any images.
    pub(super) fn likeness(&self) -> impl Eq + std::hash::Hash + use<> {
        let is_in_epochs = matches!(&self.length, Length::OfTraining(design) if design.resolved.steps.is_none());
        (text_without(&self.identity, &[]), self.steps(ASSUMED_IMAGES), is_in_epochs, self.source.clone())
    }

    fn identity_on(&self, data: Option<&Arc<Dataset>>) -> Table {
        let mut identity = match &self.length {
            Length::OfTraining(design) => {
                let classes = data.map_or(design.net.classes(), |data| data.kind.classes());
                design.for_classes(classes).spec_on(self.train_images(data)).identity
            }
            Length::Steps(_) => self.identity.clone(),
        };
        identity.extend(data.map(|data| ("data_hash".into(), data.hash.as_str().into())));
        identity
    }

    pub(super) fn wanted(&self, data: Option<&Arc<Dataset>>, on_gpu: bool) -> Wanted {
        let mut identity = self.identity_on(data);
        identity.entry("precision").or_insert(NetPrecision::by_default(on_gpu).stored());
        Wanted { identity, steps: self.steps_on(data) }
    }

    /// Refuses an input that has changed since the result that this run repeats.
    pub(super) fn check_inputs(&self, data: Option<&Arc<Dataset>>) -> Result<()> {
        let identity = self.identity_on(data);
        for (key, stored) in &self.input_hashes {
            let setting = key.trim_end_matches("_hash");
            require!(
                identity.get(key).is_none_or(|hash| hash == stored),
                "`{setting}` ({}) has changed since the result was made: its hash is not the stored one. \
                 Restore it, or name the file to use with --with {setting}=PATH",
                self.settings.get(setting).map_or("the download".into(), typed)
            );
        }
        Ok(())
    }

    /// Whether a sweep could have given this run that name.
    pub(super) fn is_named_like(&self, name: &str) -> bool {
        let hashes = name.strip_prefix(&self.prefix);
        hashes.is_some_and(|hashes| hashes.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '-'))
    }

    /// Whether its study has this run at one length only.
    pub(super) fn has_short_name(&self) -> bool {
        !self.name[self.prefix.len()..].contains('-')
    }

    /// Takes another file of this run as its own, and names the images as that file does.
    pub(super) fn continue_in(&mut self, name: String, stored_identity: &Table) {
        self.name = name;
        if let RunSettings::Train(settings) = &mut self.task {
            let stored = |key| stored_identity.get(key).and_then(Value::as_integer).map(|count| count as u64);
            [settings.subset, settings.test_subset] = SUBSET_KEYS.map(stored);
        }
    }

    /// Training uses the first device only.
    pub(super) fn execute(
        &self,
        options: &RunOptions,
        devices: &[Device],
        data: Option<&Arc<Dataset>>,
        control: &Control,
    ) -> Result<Status> {
        if let RunSettings::Train(settings) = &self.task {
            let data = data.expect("a sweep loads its data first");
            return Ok(train_on(settings, options, &devices[0], data, control)?.status);
        }
        // A model and its table are read again here, perhaps days after the file was named for them.
        self.task.with_experiment(|experiment| {
            let changed = differences(&self.identity, &experiment.spec.identity).join("; ");
            require!(changed.is_empty(), "an input was edited during the sweep ({changed}); run the sweep again");
            Ok(experiment.run(options, devices, control)?.status)
        })
    }
}
