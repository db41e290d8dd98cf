//! Planning a study's runs, and sharing them among shards.

use super::changes::Changes;
use super::file::Study;
use super::grid::{self, SettingsGrid};
use super::plan::{Planned, SweepPlan};
use super::reuse;
use super::run::{Datasets, Run};
use super::workers::{self, Tally};
use crate::control::Control;
use crate::device::{Device, DeviceChoice};
use crate::error::{Context, Error, Result, require};
use crate::gpu::{self, Census};
use crate::job::{Destination, RunOptions, Shard, fingerprint, protect};
use crate::net::data::{DataOrigin, DataSource};
use crate::settings::{Settings, settings};
use crate::store::{FORMAT_VERSION, Output};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

settings! {
    /// The settings of `sweep`.
    pub struct SweepSettings {
        /// A study file, a result to repeat, or figure2, figure3, figure4, paper, methods or small
        #[setting(positional, required)]
        pub study: String,
        /// The folder for the results [default: the study's name]
        #[setting(short('o'), value("FOLDER"))]
        pub output: Option<PathBuf>,
        /// Settings that replace the study's own.
        #[setting(heading("Changes to every run"))]
        pub changes: Changes,
        /// auto, cpu, cuda (every visible GPU) or cuda:N
        #[setting(heading("Running"))]
        pub device: DeviceChoice,
        /// How many small runs share a GPU
        #[setting(up_to(64), heading("Running"))]
        pub pack: u64 = 8,
        /// Do only this part of the study; parts are balanced by cost
        #[setting(value("I/N"), heading("Running"))]
        pub shard: Option<Shard>,
        /// Start every run afresh
        #[setting(heading("Running"))]
        pub force: bool,
        /// Seconds between a run's checkpoints
        #[setting(value("SECONDS"), non_negative, heading("Running"))]
        pub checkpoint_every: Option<f64>,
    }
}

/// A study's runs, all checked, or one shard of them.
pub struct Sweep {
    settings: SweepSettings,
    control: Control,
    plan: SweepPlan,
    /// Those of the other shards' runs too.
    names: HashSet<String>,
    pub folder: PathBuf,
    pub runs: Vec<Run>,
}

impl SweepSettings {
    /// Reads and checks the whole study, touching nothing.
    pub fn prepare(&self, control: &Control) -> Result<Sweep> {
        self.validate()?;
        let mut study = Study::load(&self.study, control)?;
        let changes = self.changes.table();
        study.grids.iter_mut().for_each(|grid| grid.change(&changes));
        let checked = |(source, settings): &(&SettingsGrid, Table)| {
            Run::new(settings).map(|run| run.repeating(source.hashes.clone())).map_err(|cause| {
                let shown: Table = settings.clone().into_iter().filter(|(key, _)| key != "model_source").collect();
                Error::Input(format!("{}: {cause}\n  in the run {}", self.study, Value::from(shown)))
            })
        };
        let written = grid::expand(&study.grids).or_input(&self.study)?;
        let all = distinct(written.iter().map(checked).collect::<Result<_>>()?);
        let whole: Table = all.iter().map(|run| (run.name.clone(), run.cost().into())).collect();
        let names = all.iter().map(|run| run.name.clone()).collect();
        let datasets = all.iter().filter_map(|run| run.task.data_source()).collect::<HashSet<_>>().len();
        let shard = self.shard.unwrap_or(Shard::WHOLE);
        let runs = share(all, shard);
        let plan = SweepPlan {
            format_version: FORMAT_VERSION,
            study: study.name,
            is_built_in: Some(study.is_built_in),
            fingerprint: fingerprint(&whole),
            datasets,
            data_hashes: BTreeSet::new(),
            shard: shard.index,
            shards: shard.count,
            finished: false,
            runs: Vec::new(),
        };
        let folder = self.output.clone().unwrap_or_else(|| plan.study.clone().into());
        require!(folder.is_dir() || !folder.exists(), "{} is not a folder", folder.display());
        Ok(Sweep { settings: self.clone(), control: control.clone(), plan, names, folder, runs })
    }
}

impl Sweep {
    /// The name that the study has in its folder.
    pub fn study(&self) -> &str {
        &self.plan.study
    }

    /// The file that records what this study's shard set out to do.
    pub fn plan_path(&self, shard: Shard) -> PathBuf {
        SweepPlan::path_in(&self.folder, &self.plan.study, shard)
    }

    /// Reads each set of images that the runs name, downloading it if need be, and checks any stored hashes.
    pub fn load_data(&self) -> Result<Datasets> {
        self.load_where(|_| true)
    }

    fn load_where(&self, is_read: fn(&DataSource) -> bool) -> Result<Datasets> {
        let sources: HashSet<DataSource> = self.runs.iter().filter_map(|run| run.task.data_source()).collect();
        let loaded =
            sources.into_iter().filter(is_read).map(|source| source.load(&self.control).map(|data| (source, data)));
        let datasets = loaded.collect::<Result<_>>()?;
        for run in &self.runs {
            run.check_inputs(run.images_in(&datasets)).or_input(&self.settings.study)?;
        }
        Ok(datasets)
    }

    /// Gives the runs the work and the files that [`run`](Self::run) would, but downloads and writes nothing.
    pub fn survey(&mut self) -> Result<()> {
        let datasets = self.load_where(|source| source.origin != DataOrigin::Download)?;
        self.adapt_to(&datasets);
        Ok(())
    }

    fn adapt_to(&mut self, datasets: &Datasets) {
        self.runs.iter_mut().for_each(|run| run.count_work(run.images_in(datasets)));
        let on_gpu = LazyCell::new(|| match self.settings.device {
            DeviceChoice::Auto => matches!(gpu::census(), Ok(Census::Gpus(_))),
            chosen => chosen != DeviceChoice::Cpu,
        });
        let wanted = |run: &Run| run.wanted(run.images_in(datasets), *on_gpu);
        reuse::take_over_results(&mut self.runs, &self.names, &self.folder, wanted);
    }

    /// Does whatever the folder still lacks. A run that fails or diverges is recorded, and the rest go on.
    pub fn run(&mut self) -> Result<Tally> {
        let devices = self.settings.device.open_all(&self.control)?;
        let datasets = self.load_data()?;
        self.adapt_to(&datasets);
        let planned = |run: &Run| Planned {
            file: run.file_name(),
            cost: run.cost(),
            settings: run.settings.clone(),
            steps: Some(run.steps_on(run.images_in(&datasets))),
        };
        self.plan.runs = self.runs.iter().map(planned).collect();
        self.plan.data_hashes = datasets.values().map(|data| data.hash.clone()).collect();
        std::fs::create_dir_all(&self.folder).or_input(format_args!("cannot create {}", self.folder.display()))?;
        let _sole_writer = Output::claim(&self.plan_path(self.settings.shard.unwrap_or(Shard::WHOLE)), &self.control)?;
        self.replace_earlier_plans()?;
        let execute = |run: &Run, devices: &[Device]| {
            let output = self.folder.join(run.file_name());
            let SweepSettings { study, device, force, checkpoint_every, .. } = &self.settings;
            if *force {
                protect(&output, Path::new(study))?;
            }
            let output = Destination::File(output);
            let options = RunOptions { output, device: *device, force: *force, checkpoint_every: *checkpoint_every };
            run.execute(&options, devices, run.images_in(&datasets), &self.control)
        };
        let pack = self.settings.pack as usize;
        let tally = workers::work_through(&self.runs, &self.folder, &devices, pack, &execute, &self.control);
        self.plan.finished = tally.complete + tally.diverged == self.runs.len();
        self.plan.write(&self.folder)?;
        Ok(tally)
    }

    /// Plans of an earlier form of this study would list runs that nobody means to do any more.
    fn replace_earlier_plans(&self) -> Result<()> {
        for (path, earlier) in SweepPlan::all_in(&self.folder).unwrap_or_default() {
            if earlier.study == self.plan.study
                && (earlier.shards, &earlier.fingerprint) != (self.plan.shards, &self.plan.fingerprint)
            {
                std::fs::remove_file(path).ok();
            }
        }
        self.plan.write(&self.folder)
    }
}

/// Drops repeats. Runs that differ only in what their names leave out, such as their length, get longer names.
fn distinct(mut runs: Vec<Run>) -> Vec<Run> {
    let mut seen = HashSet::new();
    runs.retain(|run| seen.insert(run.likeness()));
    let mut uses = HashMap::<String, usize>::new();
    runs.iter().for_each(|run| *uses.entry(run.name.clone()).or_default() += 1);
    for run in runs.iter_mut().filter(|run| uses[&run.name] > 1) {
        run.name = format!("{}-{}", run.name, fingerprint(&run.settings));
    }
    runs
}

/// Gives the costliest run left to the shard with the least so far. It depends on nothing but the study.
fn share(runs: Vec<Run>, shard: Shard) -> Vec<Run> {
    let mut order: Vec<usize> = (0..runs.len()).collect();
    order.sort_by(|a, b| runs[*b].cost().total_cmp(&runs[*a].cost()));
    let mut loads: BTreeSet<(u128, u32)> = (0..shard.count).map(|index| (0, index)).collect();
    let mut ours = vec![false; runs.len()];
    for place in order {
        let (load, index) = loads.pop_first().expect("there is at least one shard");
        loads.insert((load.saturating_add(runs[place].cost() as u128 + 1), index));
        ours[place] = index == shard.index;
    }
    runs.into_iter().zip(ours).filter_map(|(run, ours)| ours.then_some(run)).collect()
}
