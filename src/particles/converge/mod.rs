//! `converge`: a grid of step sizes and noises, each run to one time.

mod fit;
mod result;
mod variants;

pub use result::Analysis;

use super::backend::Schedule;
use super::chain::{Noise, Start};
use super::dynamics::Dynamics;
use super::ensemble::Shape;
use super::exact::{self, Laws};
use super::model::comma_separated;
use super::options::{Design, EnsembleOptions, Member, Setting, point, steps_in};
use super::outline;
use super::study::Study;
use super::tally::{Histograms, Layout};
use crate::error::{Result, refuse, require};
use crate::formula::Program;
use crate::job::{JobOptions, Shard};
use crate::method::MAX_SLOTS;
use crate::number;
use crate::random::{Purpose, RandomStream};
use crate::store::RunSpec;
use clap::{Args, ValueEnum};
use result::Measure;
use variants::VariantOptions;

const MAX_CELLS: usize = 1000;
const MAX_SLICES: u64 = 256;
const DEFAULT_SLICES: u64 = 32;
/// The default fine step is the smallest step over this.
const REFINEMENT: f64 = 16.0;
/// The records from which mixing is judged, and those of a reflection coupling.
const MIXING_RECORDS: u64 = 4;
const REFLECTION_RECORDS: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Reference {
    /// The invariant law p* of the limit, in one dimension
    Exact,
    /// A run with Gaussian noise and a fine step, to the same time
    Fine,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Coupling {
    /// E|x − y| between each chain and a fine one on the same Brownian path
    SharedPath,
    /// The distance over time between chains from --x0 and --y0, with reflected noise
    Reflection,
}

/// The settings of `converge`.
#[derive(Debug, Clone, Args)]
pub struct ConvergeOptions {
    #[command(flatten)]
    pub ensemble: EnsembleOptions,
    /// The steps to compare; each must divide --time
    #[arg(long, alias = "step-size", value_name = "DELTA,…", value_delimiter = ',', default_value = "0.2,0.1,0.05,0.025", value_parser = number::positive, help_heading = "Grid")]
    pub step_sizes: Vec<f64>,
    /// The length of every run [default: 150, or 10 against a fine run or with a coupling]
    #[arg(long, value_name = "T", value_parser = number::positive, help_heading = "Grid")]
    pub time: Option<f64>,
    #[command(flatten)]
    pub variants: VariantOptions,
    /// What W1 is measured to [default: exact where that is known]
    #[arg(long, conflicts_with = "coupling", help_heading = "Measure")]
    pub reference: Option<Reference>,
    /// The step of the fine run or chain [default: a sixteenth of the smallest]
    #[arg(long, value_name = "DELTA", value_parser = number::positive, help_heading = "Measure")]
    pub fine_step: Option<f64>,
    /// Directions of the sliced W1, in two or more dimensions [default: 32]
    #[arg(long, value_name = "N", value_parser = number::positive_count, help_heading = "Measure")]
    pub slices: Option<u64>,
    /// Measure the distance between coupled chains, in place of W1
    #[arg(long, help_heading = "Measure")]
    pub coupling: Option<Coupling>,
    /// reflection: where the second chain starts
    #[arg(long, value_name = "Y,…", value_delimiter = ',', allow_hyphen_values = true, value_parser = number::finite, help_heading = "Measure")]
    pub y0: Vec<f64>,
    /// reflection: the most noise to reflect, the paper's c_m [default: all that both chains have]
    #[arg(long, value_name = "C", value_parser = number::positive, help_heading = "Measure")]
    pub reflected: Option<f64>,
    #[command(flatten)]
    pub job: JobOptions,
    /// Run only part I of N of every ensemble, for `merge` to join
    #[arg(long, value_name = "I/N", help_heading = "Running")]
    pub shard: Option<Shard>,
}

/// What is measured, and how.
struct Gauge<'a> {
    setting: &'a Setting,
    measure: Measure,
    laws: Laws,
    time: f64,
    fine_step: f64,
    directions: Vec<Vec<f64>>,
}

impl ConvergeOptions {
    /// Checks every setting and reads the model, touching no output and no device.
    pub fn prepare(&self) -> Result<Study> {
        let mut spec = RunSpec::new("converge", self.job.seed, 0);
        let setting = self.ensemble.resolve(&mut spec)?;
        let mut sorted = self.step_sizes.clone();
        sorted.sort_by(f64::total_cmp);
        require!(!sorted.is_empty() && sorted.is_sorted_by(|a, b| a < b), "--step-sizes must all differ");
        spec.set("step_sizes", comma_separated(&self.step_sizes));
        let variants = self.variants.resolve(&setting, &self.step_sizes, &mut spec)?;
        require!(variants.len() * sorted.len() <= MAX_CELLS, "a grid may have at most {MAX_CELLS} cells");
        let gauge = self.gauge(&setting, sorted[0], &mut spec)?;

        let cells: Vec<Dynamics> = variants.iter().flat_map(|variant| variant.1.iter().copied()).collect();
        let mut ensembles = cells.iter().map(|cell| self.ensemble_of(&gauge, cell)).collect::<Result<Vec<_>>>()?;
        let mut trials: Vec<Dynamics> = cells.iter().filter(|cell| cell.step_size == sorted[0]).copied().collect();
        match gauge.measure {
            Measure::Fine => {
                let fine = self.variants.fine(&cells[0], gauge.fine_step)?;
                ensembles.push(self.ensemble_of(&gauge, &fine)?);
                trials.push(fine);
            }
            Measure::SharedPath => trials.push(Dynamics { step_size: gauge.fine_step, ..cells[0] }),
            _ => {}
        }
        let doubts = trials.iter().map(|trial| setting.doubt(trial, (gauge.time / trial.step_size) as u64));
        let doubt = doubts.filter_map(Result::transpose).next().transpose()?;

        let analysis = outline::Analysis::Converge(Analysis {
            measure: gauge.measure,
            time: gauge.time,
            step_sizes: self.step_sizes.clone(),
            labels: variants.iter().map(|variant| variant.0.clone()).collect(),
            covariances: cells.iter().filter(|cell| cell.method.is_some()).map(Dynamics::covariance).collect(),
            covariance: self.variants.covariance(),
            fine_step: gauge.fine_step,
        });
        let mut warnings = Vec::new();
        if !setting.model.definition.noise_is_linear && !self.variants.is_gaussian() {
            warnings.push(
                "the noise is not linear in theta, so each law may give it another mean and covariance; the fine run \
                 has those of gaussian theta"
                    .into(),
            );
        }
        for &law in &self.variants.noise {
            warnings.extend(setting.bias(law)?);
        }
        if gauge.measure != Measure::Exact && setting.families.greatest_inflation(setting.particles) > 1.0 {
            warnings.push(
                "--init has fewer independent positions than there are particles, so the distances and their errors \
                 hold for those very positions, and not for the law that they came from"
                    .into(),
            );
        }
        let design =
            Design { analysis, ensembles, noises: self.variants.noise.clone(), laws: gauge.laws, doubt, warnings };
        setting.into_study(spec, &self.job, self.shard, design)
    }

    fn gauge<'a>(&self, setting: &'a Setting, smallest: f64, spec: &mut RunSpec) -> Result<Gauge<'a>> {
        let (model, dimension) = (&setting.model, setting.model.dimension());
        let is_open = self.coupling.is_none()
            && self.reference.map_or(self.fine_step.is_none(), |reference| reference == Reference::Exact);
        let laws = if is_open { setting.laws(self.variants.covariance())? } else { Laws::default() };
        // Chains step across a zero of the noise, so the limit's law is their default reference only without one.
        let is_apt = laws.limit.as_ref().is_some_and(|law| !law.has_wall || self.reference.is_some());
        let laws = if is_apt { laws } else { Laws::default() };
        let measure = match (self.coupling, self.reference, &laws.limit) {
            (Some(Coupling::SharedPath), ..) => Measure::SharedPath,
            (Some(Coupling::Reflection), ..) => Measure::Reflection,
            (.., Some(_)) => Measure::Exact,
            (_, Some(Reference::Exact), None) => refuse!(
                "this model's exact law is not known: that takes one dimension, no `t`, noise that is linear in theta, \
                 at most {} rows, and a density with a mean; use --reference fine",
                exact::MOST_ROWS
            ),
            _ => Measure::Fine,
        };
        let (is_fine, is_reflection) =
            (matches!(measure, Measure::Fine | Measure::SharedPath), measure == Measure::Reflection);
        let is_sliced = measure == Measure::Fine && dimension > 1;
        require!(is_fine || self.fine_step.is_none(), "--fine-step is for --reference fine and --coupling shared-path");
        require!(is_sliced || self.slices.is_none(), "--slices is for W1 in two or more dimensions");
        require!(
            is_reflection || self.y0.is_empty() && self.reflected.is_none(),
            "--y0 and --reflected are for --coupling reflection"
        );
        let time = self.time.unwrap_or(if measure == Measure::Exact { 150.0 } else { 10.0 });
        let fine_step = self.fine_step.unwrap_or(smallest / REFINEMENT);
        require!(fine_step < smallest, "--fine-step must be smaller than every step size");
        let slices = self.slices.unwrap_or(DEFAULT_SLICES);
        require!(slices <= MAX_SLICES, "--slices may be at most {MAX_SLICES}");

        spec.set("time", time);
        spec.set(if self.coupling.is_some() { "coupling" } else { "reference" }, measure.name());
        if is_fine {
            spec.set("fine_step", fine_step);
        }
        if is_sliced {
            spec.set_count("slices", slices);
        }
        if self.coupling.is_some() {
            let is_plain = model.table.is_none() && model.definition.noise_is_linear && self.variants.draws == [1];
            require!(
                is_plain,
                "--coupling needs noise that is linear in theta, and takes neither a finite sum nor --draws"
            );
        }
        if is_reflection {
            require!(!self.y0.is_empty(), "--coupling reflection needs --y0, where the second chain starts");
            require!(
                self.variants.is_gaussian(),
                "--coupling reflection needs gaussian noise, which a mirror leaves as it is"
            );
            spec.set("y0", comma_separated(point("y0", &self.y0, dimension)?));
            self.reflected.into_iter().for_each(|largest| spec.set("reflected", largest));
        }
        let directions = if is_sliced { directions(dimension, slices) } else { Vec::new() };
        Ok(Gauge { setting, measure, laws, time, fine_step, directions })
    }

    fn ensemble_of(&self, gauge: &Gauge, cell: &Dynamics) -> Result<Member> {
        let (setting, steps) = (gauge.setting, steps_in(gauge.time, cell.step_size)?);
        let (dimension, Noise { draws, .. }) = (setting.model.dimension(), cell.noise);
        let parts = (cell.step_size / gauge.fine_step * (1.0 - 1e-12)).ceil() as u64;
        require!(
            draws <= MAX_SLOTS && (parts <= MAX_SLOTS || gauge.measure != Measure::SharedPath),
            "a step may have at most {MAX_SLOTS} draws"
        );
        let (program, quiet) = (self.program_of(gauge, cell, parts)?, self.program_of(gauge, &cell.quiet(), parts)?);
        let records = match gauge.measure {
            Measure::Exact => MIXING_RECORDS,
            Measure::Reflection => REFLECTION_RECORDS,
            Measure::Fine | Measure::SharedPath => 1,
        };
        // Bins shrink as the Monte Carlo floor does.
        let bins = (8 * setting.particles.isqrt() as usize).next_power_of_two();
        let histograms = match gauge.measure {
            Measure::SharedPath | Measure::Reflection => Vec::new(),
            _ if dimension == 1 => vec![Histograms::of_each("histogram", "slice", 0..1, bins.clamp(4096, 1 << 17))],
            _ => vec![Histograms::of_each("histogram", "slice", dimension..program.channels(), bins.clamp(1024, 8192))],
        };
        let layout = Layout { limits: setting.limits(&program, gauge.laws.limit.as_ref()), histograms };
        let shape = Shape::new(&program, dimension, Schedule { steps, stride: steps.div_ceil(records) }, layout);
        Ok(Member { program, quiet, shape })
    }

    /// On a shared path, the fine chain takes `parts` steps to each of the cell's.
    fn program_of(&self, gauge: &Gauge, cell: &Dynamics, parts: u64) -> Result<Program> {
        let setting = gauge.setting;
        let program = match gauge.measure {
            Measure::SharedPath => cell.shared_path(&setting.start, parts)?,
            Measure::Reflection => {
                let second = Start::Point(point("y0", &self.y0, setting.model.dimension())?);
                cell.reflection([&setting.start, &second], self.reflected)?
            }
            Measure::Exact | Measure::Fine => cell.program(&setting.start, |chain, x| {
                let weights =
                    |direction: &Vec<f64>| direction.iter().map(|&weight| chain.literal(weight)).collect::<Vec<_>>();
                Ok(gauge.directions.iter().map(|direction| chain.model.graph.dot(&weights(direction), x)).collect())
            })?,
        };
        Ok(setting.timed(program, cell.step_size))
    }
}

/// Unit vectors: evenly spaced in the plane, and otherwise random, but the same for every seed.
fn directions(dimension: usize, count: u64) -> Vec<Vec<f64>> {
    let direction = |place: u64| {
        if dimension == 2 {
            let (sine, cosine) = libm::sincos(std::f64::consts::PI * place as f64 / count as f64);
            return vec![cosine, sine];
        }
        let normals: Vec<f64> = RandomStream::new(0, Purpose::Probe).normal_sequence(place).take(dimension).collect();
        let length = normals.iter().map(|normal| normal * normal).sum::<f64>().sqrt();
        normals.iter().map(|normal| normal / length).collect()
    };
    (0..count).map(direction).collect()
}
