//! Checks the settings that `sample` and `converge` share, and makes an experiment of a command's ensembles.

use super::experiment::Experiment;
use super::fixes::Fix;
use super::init::Inheritance;
use super::manifest::{Analysis, Manifest};
use super::settings::EnsembleSettings;
use crate::dynamics::clock::{self, Conditions};
use crate::dynamics::{DIVERGENCE, Dynamics, Euler, Noise, Schedule, Start};
use crate::error::{Result, refuse, require};
use crate::formula::{Boundary, Program, SMALL_DIMENSION, Word};
use crate::job::{RunSpec, absolute};
use crate::method::{MAX_SLOTS, Method, MethodName, MethodSettings};
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::loss_curve::LossCurve;
use crate::particles::engine::real::Precision;
use crate::particles::engine::tally::Layout;
use crate::particles::model::Model;
use crate::particles::precision::{self, WatchedPrograms};
use crate::particles::statistics::bias;
use crate::particles::statistics::exact::{ExactLaw, Laws};
use crate::particles::statistics::uncertainty::Families;
use crate::random;
use crate::random::Law;
use crate::settings::{Amount, Item, Settings};
use sha2::{Digest, Sha256};

const DEFAULT_PARTICLES: u64 = 100_000;
/// The coordinates of all the particles of a large model, by default, and the fewest particles that this leaves.
const DEFAULT_VALUES: usize = 1 << 22;
const FEWEST_PARTICLES: usize = 4;
/// Deviations of a normal start that histograms leave room for.
const START_REACH: f64 = 7.0;

/// An experiment in the making.
pub struct Setup<'m> {
    pub model: &'m Model,
    /// The settings as the run's identity has them, but for an automatic precision.
    pub resolved: EnsembleSettings,
    pub particles: u64,
    pub start: Start,
    /// The `t` of step 0, if the model uses `t` or the user gave one.
    pub start_time: Option<f64>,
    pub families: Families,
    /// The positions of [`Start::Given`].
    starts: Vec<f64>,
    inherits_time: bool,
}

/// What a command has decided.
pub struct Design {
    pub analysis: Analysis,
    /// The length that may change without making another run.
    pub steps: u64,
    pub ensembles: Vec<Member>,
    pub noises: Vec<Law>,
    pub laws: Laws,
    /// Why f32 would not do, if it would not.
    pub f32_failure: Option<String>,
    pub warnings: Vec<String>,
    /// The formulas that it records or tests.
    pub formulas: Vec<String>,
    pub loss_curve: Option<LossCurve>,
}

/// One ensemble of an experiment.
pub struct Member {
    pub program: Program,
    /// See [`WatchedPrograms::new`].
    pub quiet: Program,
    /// The program of a [stand-in](Dynamics::stand_in), if the watch needs one.
    pub stand_in: Option<Program>,
    pub shape: Shape,
}

/// A flag's values as a point: none is the origin, and one serves every coordinate.
pub fn point(flag: &str, values: &[f64], dimension: usize) -> Result<Vec<f64>> {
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

fn check_within_walls(model: &Model, x0: &[f64]) -> Result<()> {
    for (boundary, x) in model.definition.boundaries.iter().zip(x0) {
        if let Boundary::Walls { low, high } = boundary {
            require!((low..=high).contains(&x), "the start {x} is beyond the walls at {low} and {high}; give --x0");
        }
    }
    Ok(())
}

impl<'m> Setup<'m> {
    pub fn new(model: &'m Model, settings: &EnsembleSettings) -> Result<Self> {
        require!(
            model.definition.thetas > 0 || settings.noise_scale == 1.0,
            "--noise-scale scales a `diffusion`, and this model has none; see --covariance"
        );
        let inheritance = settings.init.as_deref().map(|path| Inheritance::read(path, model)).transpose()?;
        let Inheritance { positions: starts, time, families } = inheritance.unwrap_or_default();
        let dimension = model.dimension();
        let mut resolved = settings.clone();
        // A time that is handed down follows from the positions, which identify the run already.
        resolved.start_time = settings.start_time.filter(|&given| given != time);
        let start = if let Some(path) = &settings.init {
            resolved.init = Some(absolute(path)?);
            Start::Given
        } else {
            resolved.x0 = point("x0", &settings.x0, dimension)?;
            resolved.spread = point("spread", &settings.spread, dimension)?;
            if resolved.spread.iter().all(|&deviation| deviation == 0.0) {
                resolved.spread.clear();
                check_within_walls(model, &resolved.x0)?;
                Start::Point(resolved.x0.clone())
            } else {
                Start::Normal { mean: resolved.x0.clone(), deviation: resolved.spread.clone() }
            }
        };
        let is_large = dimension > SMALL_DIMENSION;
        // A large model's identity gives one number for coordinates that are all alike.
        for point in [&mut resolved.x0, &mut resolved.spread].into_iter().filter(|_| is_large) {
            point.truncate(if point.iter().all(|value| *value == point[0]) { 1 } else { dimension });
        }
        let by_default = match starts.len() / dimension {
            0 if is_large => 1 << (DEFAULT_VALUES / dimension).max(FEWEST_PARTICLES).ilog2(),
            0 => DEFAULT_PARTICLES,
            given => given as u64,
        };
        let particles = *resolved.particles.get_or_insert(by_default);
        let start_time = settings.start_time.or(model.definition.depends_on_time.then_some(time));
        let inherits_time = settings.start_time.is_none() && time != 0.0;
        Ok(Self { model, resolved, particles, start, start_time, families, starts, inherits_time })
    }

    /// The chain with this step size and θ, and for a finite sum this method.
    pub fn dynamics(&self, step_size: f64, law: Law, draws: u64, method: Option<Method>) -> Dynamics<'m> {
        Dynamics {
            model: &self.model.definition,
            gradient: self.model.gradient(method),
            noise: Noise { law, scale: self.resolved.noise_scale, draws },
            scheme: &Euler,
            schedule: Schedule { step_size, start_time: self.start_time.unwrap_or(0.0), factor: None },
        }
    }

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
        let find = |covariance| ExactLaw::find(self.model, self.resolved.noise_scale, covariance, (low + high) / 2.0);
        Ok(Laws {
            limit: find(covariance)?,
            posterior: if self.is_sgld() && covariance > 0.0 { find(0.0)? } else { None },
        })
    }

    /// Whether a finite sum has a diffusion too.
    pub fn is_sgld(&self) -> bool {
        self.model.table.is_some() && self.model.definition.thetas > 0 && self.resolved.noise_scale > 0.0
    }

    /// What a method is called on this model, or else the use of every row.
    pub fn name_of(&self, method: Option<MethodName>) -> String {
        match (method, self.is_sgld()) {
            (None, false) => "gradient descent".into(),
            (None, true) => "full-batch langevin".into(),
            (Some(method), false) => method.to_string(),
            (Some(MethodName::Sgd), true) => "sgld".into(),
            (Some(method), true) => format!("{method} sgld"),
        }
    }

    /// A posterior's steps take every row, unless a batch is given or `is_settled` by other settings.
    pub fn with_default_batch(&self, given: &MethodSettings, is_settled: bool) -> MethodSettings {
        let is_posterior = self.model.definition.is_posterior && self.model.table.is_some();
        MethodSettings { batch: given.batch.or((is_posterior && !is_settled).then_some(Amount::All)), ..given.clone() }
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
    pub fn bias_warning(&self, law: Law) -> Result<Option<String>> {
        let x = match &self.start {
            Start::Point(x) | Start::Normal { mean: x, .. } => x,
            Start::Given => &self.starts[..self.model.dimension()],
        };
        bias::warning(self.model, law, x, self.start_time.unwrap_or(0.0))
    }

    /// Why f32 would not do, as far as a pilot can tell.
    pub fn f32_failure(&self, dynamics: &Dynamics, steps: u64) -> Result<Option<String>> {
        require!(dynamics.noise.draws <= MAX_SLOTS, "a step may have at most {MAX_SLOTS} draws");
        if self.resolved.precision == Some(Precision::F64) {
            return Ok(None);
        }
        let dynamics = dynamics.stand_in().unwrap_or(*dynamics);
        // The pilot judges by means, which one far jump would decide. The watch looks at the bulk of the real run.
        let law = if dynamics.noise.law.has_variance() { dynamics.noise.law } else { Law::Gaussian };
        let dynamics = Dynamics { noise: Noise { law, ..dynamics.noise }, ..dynamics };
        let program = dynamics.program(&self.start)?;
        let quiet = dynamics.without_diffusion().program(&self.start)?;
        precision::f32_failure(self.model, &program, &quiet, &self.starts, steps.min(Word::most_rounds(0) / MAX_SLOTS))
    }

    /// `resolved` are the command's settings as its identity has them.
    pub fn into_experiment(self, resolved: &impl Settings, design: Design) -> Result<Experiment<'m>> {
        let Design { analysis, steps, ensembles, noises, laws, f32_failure, warnings, formulas, loss_curve } = design;
        let Self { model, particles, .. } = self;
        let mut spec = RunSpec::new(analysis.kind(), self.resolved.seed, steps);
        model.describe(&mut spec);
        spec.add(resolved);
        if model.definition.thetas == 0 {
            spec.leave_out("noise");
            spec.leave_out("noise_scale");
        }
        if model.table.is_some() {
            spec.leave_out("draws");
        }
        let mut seed = self.resolved.seed;
        if self.resolved.init.is_some() {
            let digest = Sha256::digest(bytemuck::cast_slice(&self.starts));
            seed = random::derived_seed(seed, &digest);
            spec.add_fact("init", hex::encode(&digest[..8]));
        }
        let precision = self.resolved.precision.unwrap_or_else(|| {
            let chosen = if f32_failure.is_some() { Precision::F64 } else { Precision::F32 };
            spec.choose("precision", chosen.stored());
            chosen
        });

        let has_jumps = noises.iter().any(|law| !law.has_variance());
        let mut programs = Vec::new();
        let mut shapes = Vec::new();
        let mut watched = Vec::new();
        for Member { program, quiet, stand_in, shape } in ensembles {
            let most = program.most_rounds();
            let substeps = shape.records.steps.saturating_mul(program.padded_substeps());
            require!(substeps <= most, "a particle may take at most 2^{} draws in all", most.ilog2());
            watched.extend(
                (precision == Precision::F32)
                    .then(|| WatchedPrograms::new(stand_in.as_ref().unwrap_or(&program), quiet, has_jumps)),
            );
            programs.push(program);
            shapes.push(shape);
        }
        let fixes = [
            (Fix::Conditions, programs.iter().any(|program| clock::conditions(program) != Conditions::None)),
            (Fix::StableForms, model.is_stabilised(formulas.iter().map(String::as_str))),
            (Fix::StudentVariance, noises.iter().any(|law| law.makes_up_for_cut_tails())),
            (Fix::StartTime, self.inherits_time),
        ];
        let table = model.table_summary();
        Ok(Experiment {
            spec,
            model,
            shard: self.resolved.shard,
            is_profiled: self.resolved.profile,
            manifest: Manifest {
                model: model.name(),
                table,
                precision,
                f32_failure,
                particles,
                warnings,
                analysis,
                shapes,
            },
            programs,
            watched,
            loss_curve,
            seed,
            starts: self.starts,
            laws,
            fixes: fixes.into_iter().filter_map(|(fix, applies)| applies.then_some(fix)).collect(),
        })
    }
}
