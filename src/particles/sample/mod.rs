//! `sample`: one ensemble, recorded over time.

mod mixing;
mod records;
mod result;

pub(super) use mixing::is_still;
pub use result::Analysis;

use super::chain::Noise;
use super::dynamics::Dynamics;
use super::exact::Laws;
use super::options::{Design, EnsembleOptions, Member, Setting, steps_in};
use super::outline;
use super::precision::LARGEST_COUNT;
use super::real::Precision;
use super::study::Study;
use crate::error::{Result, require};
use crate::formula::Formula;
use crate::job::{JobOptions, Shard};
use crate::method::{MethodName, MethodOptions};
use crate::number;
use crate::random::Law;
use crate::store::RunSpec;
use clap::Args;
use records::RecordOptions;

const DEFAULT_STEP_SIZE: f64 = 0.01;
const DEFAULT_STEPS: u64 = 1000;

/// The settings of `sample`.
#[derive(Debug, Clone, Args)]
pub struct SampleOptions {
    #[command(flatten)]
    pub ensemble: EnsembleOptions,
    /// The step δ [default: 0.01, or --time over --steps]
    #[arg(long, value_name = "DELTA", value_parser = number::positive, help_heading = "Steps")]
    pub step_size: Option<f64>,
    /// The number of steps [default: 1000]
    #[arg(long, value_name = "N", value_parser = number::count, help_heading = "Steps")]
    pub steps: Option<u64>,
    /// The length of the run, in place of --steps or of --step-size
    #[arg(long, value_name = "T", value_parser = number::non_negative, help_heading = "Steps")]
    pub time: Option<f64>,
    #[arg(long, value_name = "LAW", default_value = "gaussian", help_heading = "Steps")]
    #[arg(help = format!(
        "The law of θ: {}; the number after a colon may be changed or left out",
        Law::ALL.map(|law| law.to_string()).join(", ")
    ))]
    pub noise: Law,
    /// Average K draws of the noise in each step, keeping its covariance
    #[arg(long, value_name = "K", default_value = "1", value_parser = number::positive_count, help_heading = "Steps")]
    pub draws: u64,
    /// Stop each particle when this condition first holds, and record when: `x >= 4`
    #[arg(long, value_name = "FORMULA", allow_hyphen_values = true, help_heading = "Steps")]
    pub escape: Option<String>,
    /// How a finite sum's gradient is drawn [default: sgd]
    #[arg(long, help_heading = "Minibatch noise")]
    pub method: Option<MethodName>,
    #[command(flatten)]
    pub method_options: MethodOptions,
    #[command(flatten)]
    pub records: RecordOptions,
    #[command(flatten)]
    pub job: JobOptions,
    /// Run only part I of N of the particles, for `merge` to join
    #[arg(long, value_name = "I/N", help_heading = "Running")]
    pub shard: Option<Shard>,
}

impl SampleOptions {
    /// Checks every setting and reads the model, touching no output and no device.
    pub fn prepare(&self) -> Result<Study> {
        let (step_size, steps) = self.length()?;
        let mut spec = RunSpec::new("sample", self.job.seed, steps);
        let setting = self.ensemble.resolve(&mut spec)?;
        spec.repeat_with("steps", steps as i64);
        let dynamics = self.dynamics(&setting, step_size, &mut spec)?;
        let mut doubt = setting.doubt(&dynamics, steps)?;

        let averages = self.records.averages()?;
        let escape = self.escape.as_deref().map(|text| Formula::parse("--escape", text)).transpose()?;
        let program = dynamics.program(&setting.start, |chain, x| {
            let (model, time, missing) = (chain.model, chain.time(), chain.literal(f64::NAN));
            let mut channels =
                averages.iter().map(|(_, formula)| model.value(formula, x, time)).collect::<Result<Vec<_>>>()?;
            if let Some(escape) = &escape {
                let [running, waited] = chain.stop_when(x, |x, time| model.value(escape, x, time))?;
                channels.push(running.select(missing, waited));
            }
            Ok(channels)
        })?;
        let quiet = dynamics.quiet().program(&setting.start, |chain, x| {
            let formulas = averages.iter().map(|(_, formula)| formula).chain(&escape);
            formulas.map(|formula| chain.model.value(formula, x, chain.time())).collect()
        })?;
        let [program, quiet] = [program, quiet].map(|program| setting.timed(program, step_size));
        if let Some(escape) = &escape {
            spec.set("escape", escape.text());
            if steps > LARGEST_COUNT {
                require!(
                    self.ensemble.precision != Some(Precision::F32),
                    "f32 cannot count more than 2^24 steps to an escape; use --precision f64"
                );
                doubt = Some("passage times would lose whole steps".into());
            }
        }

        let laws = if escape.is_some() { Laws::default() } else { setting.laws(dynamics.covariance())? };
        let limits = setting.limits(&program, laws.limit.as_ref());
        let shape = self.records.shape(&setting, &program, limits, steps, escape.is_some(), &mut spec)?;
        let analysis = outline::Analysis::Sample(Analysis {
            step_size,
            start_time: setting.start_time,
            families: setting.families.clone(),
            noise: dynamics.method.map_or(self.noise.to_string(), |method| setting.name_of(method.name())),
            covariance: dynamics.method.map(|_| dynamics.covariance()),
            averages: averages.iter().map(|(name, formula)| [name.clone(), formula.text().into()]).collect(),
            escape: self.escape.clone(),
        });
        let (ensembles, warnings) = (vec![Member { program, quiet, shape }], Vec::from_iter(setting.bias(self.noise)?));
        let design = Design { analysis, ensembles, noises: vec![self.noise], laws, doubt, warnings };
        setting.into_study(spec, &self.job, self.shard, design)
    }

    /// The step size and the steps, from any two of those and the time.
    fn length(&self) -> Result<(f64, u64)> {
        let step_size = self.step_size.unwrap_or(DEFAULT_STEP_SIZE);
        match (self.time, self.steps) {
            (None, steps) => Ok((step_size, steps.unwrap_or(DEFAULT_STEPS))),
            (Some(time), Some(steps)) if self.step_size.is_none() => {
                let step_size = time / steps as f64;
                require!(step_size.is_normal(), "--time and --steps must be above 0 to give a step size");
                Ok((step_size, steps))
            }
            (Some(time), given) => {
                let steps = steps_in(time, step_size)?;
                require!(
                    given.is_none_or(|given| given == steps),
                    "--time {time} is {steps} steps of {step_size}; give only two of --time, --steps and --step-size"
                );
                Ok((step_size, steps))
            }
        }
    }

    fn dynamics<'a>(&self, setting: &'a Setting, step_size: f64, spec: &mut RunSpec) -> Result<Dynamics<'a>> {
        let (model, noise) = (&setting.model, Noise { law: self.noise, scale: setting.noise_scale, draws: self.draws });
        let has_method = self.method.is_some() || self.method_options != MethodOptions::default();
        setting.check_noise(self.noise != Law::Gaussian, self.draws != 1, has_method)?;
        spec.set("step_size", step_size);
        if model.definition.thetas > 0 {
            spec.set("noise", self.noise.to_string());
        }
        let method = if model.table.is_some() {
            let method = self.method_options.resolve(self.method.unwrap_or(MethodName::Sgd), step_size, 1)?;
            method.settings().into_iter().for_each(|(key, value)| spec.set(key, value));
            Some(method)
        } else {
            spec.set_count("draws", self.draws);
            None
        };
        Ok(Dynamics { model, step_size, noise, method })
    }
}
