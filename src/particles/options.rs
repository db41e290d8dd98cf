//! The settings that `sample` and `converge` share.

use super::bias;
use super::chain::{DIVERGENCE, Start};
use super::clock::{self, Conditions};
use super::dynamics::Dynamics;
use super::ensemble::Shape;
use super::exact::{ExactLaw, Laws};
use super::init::Inheritance;
use super::model::{Model, ModelOptions, comma_separated};
use super::outline::{Analysis, Outline};
use super::precision::{self, Trials};
use super::real::Precision;
use super::study::{Fix, Study};
use super::tally::Layout;
use super::uncertainty::Families;
use crate::error::{Result, refuse, require};
use crate::formula::Program;
use crate::job::{JobOptions, Shard};
use crate::method::{MAX_SLOTS, MethodName};
use crate::random::Law;
use crate::store::{Reader, RunSpec};
use crate::{number, random};
use clap::Args;
use sha2::{Digest, Sha256};
use std::path::PathBuf;

/// A round's number must leave the top byte of its counter free.
const MAX_TICKS: u64 = 1 << 55;
/// Deviations of a normal start that histograms leave room for.
const START_REACH: f64 = 7.0;

/// The model, the particles and where they start.
#[derive(Debug, Clone, Args)]
pub struct EnsembleOptions {
    #[command(flatten)]
    pub model: ModelOptions,
    /// The number of particles [default: 1e5, or as many as --init has]
    #[arg(long, value_name = "N", value_parser = number::positive_count, help_heading = "Particles")]
    pub particles: Option<u64>,
    /// Where they start: one number, or one for each coordinate [default: 0]
    #[arg(long, value_name = "X,…", value_delimiter = ',', allow_hyphen_values = true, value_parser = number::finite, help_heading = "Particles")]
    pub x0: Vec<f64>,
    /// Start from a normal law around --x0, with these standard deviations
    #[arg(long, value_name = "SD,…", value_delimiter = ',', value_parser = number::non_negative, help_heading = "Particles")]
    pub spread: Vec<f64>,
    /// Start from the positions in an earlier result, with fresh noise; without MODEL, take its model too
    #[arg(long, value_name = "RUN.h5", conflicts_with_all = ["x0", "spread"], help_heading = "Particles")]
    pub init: Option<PathBuf>,
    /// The `t` of formulas at the first step [default: 0, or where --init ended if both models use `t`]
    #[arg(long, value_name = "T", value_parser = number::finite, help_heading = "Particles")]
    pub start_time: Option<f64>,
    /// A factor on the model's diffusion or noise
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = number::non_negative, help_heading = "Particles")]
    pub noise_scale: f64,
    /// [default: f32, or f64 where f32 fails the run]
    #[arg(long, help_heading = "Particles")]
    pub precision: Option<Precision>,
    /// Bracket a few steady launches for `nsys --capture-range=cudaProfilerApi`
    #[arg(long, help_heading = "Running")]
    pub profile: bool,
}

/// A study in the making.
pub(super) struct Setting {
    pub model: Model,
    pub particles: u64,
    pub start: Start,
    /// The `t` of step 0, if the model uses `t` or the user gave one.
    pub start_time: Option<f64>,
    pub families: Families,
    pub noise_scale: f64,
    /// The positions of [`Start::Given`].
    starts: Vec<f64>,
    seed: u64,
    options: EnsembleOptions,
}

/// What a command has decided.
pub(super) struct Design {
    pub analysis: Analysis,
    pub ensembles: Vec<Member>,
    pub noises: Vec<Law>,
    pub laws: Laws,
    /// Why f32 would not do, if it would not.
    pub doubt: Option<String>,
    pub warnings: Vec<String>,
}

/// One ensemble of a study.
pub(super) struct Member {
    pub program: Program,
    /// See [`Trials::new`].
    pub quiet: Program,
    pub shape: Shape,
}

impl EnsembleOptions {
    pub(super) fn resolve(&self, spec: &mut RunSpec) -> Result<Setting> {
        let earlier = self.init.as_deref().map(|path| Reader::open(path)?.expect_kind("sample")).transpose()?;
        let model = match &earlier {
            Some(file) => self.model.or_those_of(file)?.load()?,
            None => self.model.load()?,
        };
        model.describe(spec);
        let inheritance = earlier.map(|file| Inheritance::read(&file, &model, spec)).transpose()?;
        let Inheritance { positions: starts, time, families } = inheritance.unwrap_or_default();
        // A time that is handed down follows from the positions, which identify the run already.
        let start_time = self.start_time.or(model.definition.depends_on_time.then_some(time));
        if let Some(given) = self.start_time.filter(|&given| given != time) {
            spec.repeat_with("start_time", given);
            spec.identify("init_time", given);
        }
        let (dimension, mut seed) = (model.dimension(), spec.seed);
        let start = if let Some(path) = &self.init {
            let digest = Sha256::digest(bytemuck::cast_slice(&starts));
            seed = random::derived_seed(seed, &digest);
            spec.repeat_with_path("init", path)?;
            spec.identify("init", hex::encode(&digest[..8]));
            Start::Given
        } else {
            let (mean, deviation) = (point("x0", &self.x0, dimension)?, point("spread", &self.spread, dimension)?);
            spec.set("x0", comma_separated(&mean));
            if deviation.iter().all(|&deviation| deviation == 0.0) {
                Start::Point(mean)
            } else {
                spec.set("spread", comma_separated(&deviation));
                Start::Normal { mean, deviation }
            }
        };
        let particles =
            self.particles.unwrap_or(if starts.is_empty() { 100_000 } else { (starts.len() / dimension) as u64 });
        spec.set_count("particles", particles);
        if model.definition.thetas > 0 {
            spec.set("noise_scale", self.noise_scale);
        } else {
            require!(
                self.noise_scale == 1.0,
                "--noise-scale scales a `diffusion`, and this model has none; see --covariance"
            );
        }
        Ok(Setting {
            model,
            particles,
            start,
            start_time,
            families,
            noise_scale: self.noise_scale,
            starts,
            seed,
            options: self.clone(),
        })
    }
}

/// A flag's values as a point: none is the origin, and one serves every coordinate.
pub(super) fn point(flag: &str, values: &[f64], dimension: usize) -> Result<Vec<f64>> {
    require!(
        values.iter().all(|value| value.abs() < DIVERGENCE),
        "--{flag} must be below {DIVERGENCE:e}, where a particle counts as diverged"
    );
    match values {
        [] | [_] => Ok(vec![values.first().copied().unwrap_or(0.0); dimension]),
        _ if values.len() == dimension => Ok(values.into()),
        _ => refuse!("--{flag} has {} values, and the model's dimension is {dimension}", values.len()),
    }
}

/// The steps that make up a time.
pub(super) fn steps_in(time: f64, step_size: f64) -> Result<u64> {
    let steps = (time / step_size).round();
    require!(steps < 2f64.powi(53), "--time {time:?} is more than 2^53 steps of {step_size:?}");
    require!(
        (steps * step_size - time).abs() <= 1e-12 * time,
        "the step size {step_size} does not divide --time {time}: that is {} steps",
        number::significant(time / step_size, 14)
    );
    Ok(steps as u64)
}

impl Setting {
    /// The least and the greatest start of the first coordinate.
    fn start_range(&self) -> [f64; 2] {
        match &self.start {
            Start::Point(point) => [point[0]; 2],
            Start::Normal { mean, deviation } => {
                [-START_REACH, START_REACH].map(|reach| mean[0] + reach * deviation[0])
            }
            Start::Given => [f64::min, f64::max].map(|pick| self.starts.iter().copied().fold(self.starts[0], pick)),
        }
    }

    /// The exact law of the limit whose minibatch noise has this covariance, and SGLD's posterior, where known.
    pub fn laws(&self, covariance: f64) -> Result<Laws> {
        let [low, high] = self.start_range();
        let find = |covariance| ExactLaw::find(&self.model, self.noise_scale, covariance, (low + high) / 2.0);
        Ok(Laws {
            limit: find(covariance)?,
            posterior: if self.is_sgld() && covariance > 0.0 { find(0.0)? } else { None },
        })
    }

    /// Whether a finite sum has a diffusion too.
    pub fn is_sgld(&self) -> bool {
        self.model.table.is_some() && self.model.definition.thetas > 0 && self.noise_scale > 0.0
    }

    /// What a method is called on this model.
    pub fn name_of(&self, method: MethodName) -> String {
        match method {
            _ if !self.is_sgld() => method.to_string(),
            MethodName::Sgd => "sgld".into(),
            _ => format!("{method} sgld"),
        }
    }

    /// The limits of a program's channels: those that the law gives the first, and no others.
    pub fn limits(&self, program: &Program, law: Option<&ExactLaw>) -> Vec<[f64; 2]> {
        let mut limits = vec![Layout::UNLIMITED; program.channels()];
        limits[0] = law.map_or(Layout::UNLIMITED, |law| law.limits(self.start_range()));
        limits
    }

    /// Refuses settings of a kind of noise that the model lacks. Each argument says whether such a one is given.
    pub fn check_noise(&self, law: bool, draws: bool, method: bool) -> Result<()> {
        let is_sum = self.model.table.is_some();
        require!(
            !law || self.model.definition.thetas > 0,
            "--noise is the law of a `diffusion`, and this model has none; see --method"
        );
        require!(!draws || !is_sum, "--draws does not apply to a finite sum; see --batch");
        require!(
            !method || is_sum,
            "--method, --batch and their like need a finite sum: a model with `loss` and `data`"
        );
        Ok(())
    }

    /// A warning, if a `noise` formula clearly lacks mean 0 near the start.
    pub fn bias(&self, law: Law) -> Result<Option<String>> {
        let x = match &self.start {
            Start::Point(x) | Start::Normal { mean: x, .. } => x,
            Start::Given => &self.starts[..self.model.dimension()],
        };
        bias::warning(&self.model, law, x, self.start_time.unwrap_or(0.0))
    }

    /// A program of this step size with its clock set.
    pub fn timed(&self, program: Program, step_size: f64) -> Program {
        clock::set(program, self.start_time.unwrap_or(0.0) / step_size)
    }

    /// Why f32 would not do, as far as a pilot can tell.
    pub fn doubt(&self, dynamics: &Dynamics, steps: u64) -> Result<Option<String>> {
        require!(dynamics.noise.draws <= MAX_SLOTS, "a step may have at most {MAX_SLOTS} draws");
        if self.options.precision == Some(Precision::F64) {
            return Ok(None);
        }
        let plain = |dynamics: &Dynamics| {
            dynamics.program(&self.start, |_, _| Ok(Vec::new())).map(|program| self.timed(program, dynamics.step_size))
        };
        let (program, quiet) = (plain(dynamics)?, plain(&dynamics.quiet())?);
        precision::doubt(&self.model, &program, &quiet, &self.starts, steps.min(MAX_TICKS / MAX_SLOTS))
    }

    pub fn into_study(
        self,
        mut spec: RunSpec,
        job: &JobOptions,
        shard: Option<Shard>,
        design: Design,
    ) -> Result<Study> {
        let Design { analysis, ensembles, noises, laws, doubt, warnings } = design;
        self.options.init.as_deref().map_or(Ok(()), |init| job.protect(init))?;
        let precision = self.options.precision.unwrap_or(if doubt.is_some() { Precision::F64 } else { Precision::F32 });
        spec.set("precision", precision.to_string());
        spec.automatic = self.options.precision.is_none().then_some("precision");
        if let Some(shard) = shard {
            spec.set("shard", shard.to_string());
        }
        let (mut programs, mut shapes, mut trials) = (Vec::new(), Vec::new(), Vec::new());
        for Member { program, quiet, shape } in ensembles {
            let ticks = shape.schedule.steps.saturating_mul(program.padded_ticks());
            require!(ticks <= MAX_TICKS, "a particle may take at most 2^55 draws in all");
            trials.extend((precision == Precision::F32).then(|| Trials::new(&program, quiet)));
            programs.push(program);
            shapes.push(shape);
        }
        let fixes = [
            (Fix::Conditions, programs.iter().any(|program| clock::conditions(program) != Conditions::None)),
            (Fix::StudentVariance, noises.iter().any(|law| law.makes_up_for_cut_tails())),
            (Fix::StartTime, self.options.start_time.is_none() && self.start_time.is_some_and(|time| time != 0.0)),
        ];
        let (model, particles) = (self.model.name(), self.particles);
        Ok(Study {
            spec,
            job: job.clone(),
            shard,
            profile: self.options.profile,
            outline: Outline { model, precision, coarseness: doubt, particles, warnings, analysis, shapes },
            model: self.model,
            programs,
            trials,
            seed: self.seed,
            starts: self.starts,
            laws,
            fixes: fixes.into_iter().filter_map(|(fix, applies)| applies.then_some(fix)).collect(),
        })
    }
}
