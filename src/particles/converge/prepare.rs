//! From the settings of `converge` to an ensemble for each cell of its grid.

use super::schemes::Schemes;
use super::settings::{ConvergeSettings, Coupling, Reference};
use crate::dynamics::{Dynamics, Schedule, Start, coupling, steps_in};
use crate::error::{Result, refuse, require};
use crate::formula::{Program, name};
use crate::method::MAX_SLOTS;
use crate::particles::analysis::ConvergeAnalysis;
use crate::particles::engine::backend::RecordGrid;
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::tally::{HistogramSet, Layout};
use crate::particles::model::Model;
use crate::particles::results::Measure;
use crate::particles::run::{Analysis, Design, Experiment, Member, Setup, point};
use crate::particles::statistics::exact::{self, Laws};
use crate::random::{Purpose, RandomStream};
use crate::settings::Settings;

const MAX_CELLS: usize = 1000;
const DEFAULT_SLICES: u64 = 32;
/// The default fine step is the smallest step over this.
const REFINEMENT: f64 = 16.0;
/// The records from which mixing is judged, and those of a reflection coupling.
const MIXING_RECORDS: u64 = 4;
const REFLECTION_RECORDS: u64 = 100;

/// What is measured in each cell, and how.
struct Measurement<'a> {
    setup: &'a Setup<'a>,
    /// The settings as the run's identity has them.
    resolved: ConvergeSettings,
    measure: Measure,
    laws: Laws,
    time: f64,
    fine_step: f64,
    /// Those of a sliced W1.
    directions: Vec<Vec<f64>>,
}

impl ConvergeSettings {
    /// Checks every setting, touching no output and no device.
    #[doc(hidden)]
    pub fn prepare<'m>(&self, model: &'m Model) -> Result<Experiment<'m>> {
        self.validate()?;
        model.refuse_test_data("converge")?;
        let setup = Setup::new(model, &self.ensemble)?;
        let mut covariances = self.method.iter().map(|choice| choice.covariance).chain([self.minibatch.covariance]);
        let minibatch = setup.with_default_batch(&self.minibatch, covariances.any(|given| given.is_some()));
        if minibatch != self.minibatch {
            return Self { minibatch, ..self.clone() }.prepare(model);
        }
        let mut sorted = self.step_sizes.clone();
        sorted.sort_by(f64::total_cmp);
        require!(sorted.is_sorted_by(|a, b| a < b), "--step-sizes must all differ");
        let schemes = Schemes::new(self)?;
        let rows = schemes.rows(self.rows(&setup)?)?;
        require!(
            (1..=MAX_CELLS).contains(&(rows.len() * sorted.len())),
            "a grid may have at most {MAX_CELLS} cells, and needs one"
        );
        let measurement = self.measurement(&setup, sorted[0])?;

        let cells: Vec<Dynamics> = rows.iter().flat_map(|row| row.1.iter().copied()).collect();
        let mut ensembles = cells.iter().map(|cell| measurement.member(cell)).collect::<Result<Vec<_>>>()?;
        // The smallest steps are the first to be lost in f32.
        let mut finest: Vec<_> = cells.iter().filter(|cell| cell.schedule.step_size == sorted[0]).copied().collect();
        let step_size = measurement.fine_step;
        match measurement.measure {
            Measure::Fine => {
                let fine = Dynamics { scheme: schemes.of_fine_run()?, ..self.fine(&setup, step_size)? };
                ensembles.push(measurement.member(&fine)?);
                finest.push(fine);
            }
            Measure::SharedPath => {
                finest.push(Dynamics { schedule: Schedule { step_size, ..cells[0].schedule }, ..cells[0] });
            }
            Measure::Exact | Measure::Reflection => {}
        }
        let Measurement { resolved, measure, laws, time, .. } = measurement;
        let failures = finest.iter().map(|chain| setup.f32_failure(chain, (time / chain.schedule.step_size) as u64));
        let design = Design {
            analysis: Analysis::Converge(ConvergeAnalysis {
                measure,
                time,
                step_sizes: self.step_sizes.clone(),
                labels: rows.iter().map(|row| row.0.clone()).collect(),
                covariances: cells.iter().filter_map(Dynamics::covariance).collect(),
                covariance: self.covariance(),
                fine_step: step_size,
                underdamped_rows: (0..rows.len()).filter(|&row| rows[row].1[0].scheme.speed().is_none()).collect(),
            }),
            steps: 0,
            ensembles,
            noises: self.noise.clone(),
            laws,
            f32_failure: failures.filter_map(Result::transpose).next().transpose()?,
            warnings: self.warnings(&setup)?,
            formulas: Vec::new(),
            loss_curve: None,
        };
        let resolved = Self { scheme: schemes.names.clone(), friction: schemes.friction, ..resolved };
        setup.into_experiment(&resolved, design)
    }

    fn warnings(&self, setup: &Setup) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if !setup.model.definition.noise_is_linear && !self.is_gaussian() {
            warnings.push(
                "the noise is not linear in theta, so each law may give it another mean and covariance; the fine run \
                 has those of gaussian theta"
                    .into(),
            );
        }
        for &law in &self.noise {
            warnings.extend(setup.bias_warning(law)?);
        }
        if setup.families.greatest_inflation(setup.particles) > 1.0 {
            warnings.push(
                "--init has fewer independent positions than there are particles, so the distances and their errors \
                 hold for those very positions, and not for the law that they came from"
                    .into(),
            );
        }
        Ok(warnings)
    }

    fn measurement<'a>(&self, setup: &'a Setup<'a>, smallest: f64) -> Result<Measurement<'a>> {
        let model = setup.model;
        let dimension = setup.model.dimension();
        let is_open = self.coupling.is_none()
            && self.reference.map_or(self.fine_step.is_none(), |reference| reference == Reference::Exact);
        let laws = if is_open { setup.laws(self.covariance())? } else { Laws::default() };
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
        let is_fine = matches!(measure, Measure::Fine | Measure::SharedPath);
        let is_reflection = measure == Measure::Reflection;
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
        if self.coupling.is_some() {
            let is_exact = model.table.is_none() || self.is_full_batch();
            let is_plain = is_exact && model.definition.noise_is_linear && self.draws == [1];
            require!(
                is_plain,
                "--coupling needs noise that is linear in theta, and takes neither the minibatches of a finite sum nor --draws"
            );
        }
        if is_reflection {
            require!(!self.y0.is_empty(), "--coupling reflection needs --y0, where the second chain starts");
            require!(self.is_gaussian(), "--coupling reflection needs gaussian noise, which a mirror leaves as it is");
        }
        let resolved = Self {
            ensemble: setup.resolved.clone(),
            time: Some(time),
            method: self.methods(setup)?,
            reference: match measure {
                Measure::Exact => Some(Reference::Exact),
                Measure::Fine => Some(Reference::Fine),
                Measure::SharedPath | Measure::Reflection => None,
            },
            fine_step: is_fine.then_some(fine_step),
            slices: is_sliced.then_some(slices),
            y0: if is_reflection { point("y0", &self.y0, dimension)? } else { Vec::new() },
            ..self.clone()
        };
        let directions = if is_sliced { directions(dimension, slices) } else { Vec::new() };
        Ok(Measurement { setup, resolved, measure, laws, time, fine_step, directions })
    }
}

impl Measurement<'_> {
    fn member(&self, cell: &Dynamics) -> Result<Member> {
        let setup = self.setup;
        let dimension = setup.model.dimension();
        let steps = steps_in(self.time, cell.schedule.step_size)?;
        let parts = (cell.schedule.step_size / self.fine_step * (1.0 - 1e-12)).ceil() as u64;
        require!(
            cell.noise.draws <= MAX_SLOTS && (parts <= MAX_SLOTS || self.measure != Measure::SharedPath),
            "a step may have at most {MAX_SLOTS} draws"
        );
        let program = self.program(cell, parts)?;
        let stand_in = cell.stand_in();
        let quiet = self.program(&stand_in.unwrap_or(*cell).without_diffusion(), parts)?;
        let stand_in = stand_in.map(|stand_in| self.program(&stand_in, parts)).transpose()?;
        let records = match self.measure {
            Measure::Exact => MIXING_RECORDS,
            Measure::Reflection => REFLECTION_RECORDS,
            Measure::Fine | Measure::SharedPath => 1,
        };
        // Bins shrink as the Monte Carlo floor does.
        let bins = (8 * setup.particles.isqrt() as usize).next_power_of_two();
        let along = |channel, bins| {
            vec![HistogramSet::of_each("histogram", "slice", program.channel_names.places(channel), bins)]
        };
        let histograms = match self.measure {
            Measure::SharedPath | Measure::Reflection => Vec::new(),
            _ if dimension == 1 => along(name::POSITION, bins.clamp(4096, 1 << 17)),
            _ => along(name::SLICE, bins.clamp(1024, 8192)),
        };
        let layout = Layout { limits: setup.limits(&program, self.laws.limit.as_ref()), histograms };
        let shape = Shape::new(&program, dimension, RecordGrid { steps, stride: steps.div_ceil(records) }, layout);
        Ok(Member { program, quiet, stand_in, shape })
    }

    /// On a shared path, the fine chain takes `parts` steps to each of the cell's.
    fn program(&self, cell: &Dynamics, parts: u64) -> Result<Program> {
        let start = &self.setup.start;
        match self.measure {
            Measure::SharedPath => coupling::shared_path(cell, start, parts),
            Measure::Reflection => {
                coupling::reflection(cell, [start, &Start::Point(self.resolved.y0.clone())], self.resolved.reflected)
            }
            Measure::Exact | Measure::Fine => cell.program_with(start, |chain| {
                let graph = chain.builder.model.graph;
                let projection = |direction: &Vec<f64>| {
                    let weights: Vec<_> = match cell.model.keeps_arrays {
                        true => chain.builder.model.numbers(direction),
                        false => direction.iter().map(|&weight| graph.literal(weight)).collect(),
                    };
                    graph.dot(&weights, &chain.position)
                };
                let projections: Vec<_> = self.directions.iter().map(projection).collect();
                chain.builder.observe(name::SLICE, &projections);
                Ok(())
            }),
        }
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
