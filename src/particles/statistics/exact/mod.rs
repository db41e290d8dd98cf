//! The invariant law of a one-dimensional limit SDE: p* ∝ exp(−V), with V = ∫2U′/D + log D and D = M² + κH.

mod probe;

use super::distance::Distribution;
use crate::error::Result;
use crate::formula::Boundary;
use crate::particles::engine::tally::Layout;
use crate::particles::model::Model;
use crate::store::stored;
use probe::{Mesh, MeshEvaluator, REACH, SEARCH_NODES, Values};

/// Every node of the mesh costs a finite sum a pass over its table.
pub const MOST_ROWS: u32 = 10_000;
const NODES: usize = 8192;
/// The logarithm of the mass, relative to the heaviest node's, that is left out.
const NEGLIGIBLE: f64 = -30.0;
/// The most by which two meshes' distribution functions may differ.
const AGREEMENT: f64 = 1e-3;

stored! {
    /// A law on the line, as curves on one uneven mesh.
    pub struct ExactLaw {
        /// The mesh.
        pub x: Vec<f64>,
        /// The distribution function.
        pub cdf: Vec<f64>,
        /// The density.
        pub density: Vec<f64>,
        /// U.
        pub potential: Vec<f64>,
        /// The size of the noise.
        pub diffusion: Vec<f64>,
        /// V = −log p*, with its least value 0.
        pub effective_potential: Vec<f64>,
    }
    apart {
        /// Whether the search had to resolve a zero of the noise, at which the law ends.
        pub(crate) has_wall: bool,
    }
}

impl ExactLaw {
    /// `None` unless the model has such a law, with a mean, and quadrature resolves it.
    pub(crate) fn find(model: &Model, noise_scale: f64, covariance: f64, start: f64) -> Result<Option<Self>> {
        let definition = &model.definition;
        let rows = model.table.as_ref().map_or(0, |table| table.rows);
        if model.dimension() > 1 || definition.depends_on_time || !definition.noise_is_linear || rows > MOST_ROWS {
            return Ok(None);
        }
        if definition.depends_on_step_size {
            return Ok(None);
        }
        let program = probe::program(model, noise_scale, covariance)?;
        let mut probe = MeshEvaluator::new(&program, model);
        let boundary = definition.boundaries.first().copied().unwrap_or(Boundary::Free);
        let interval = boundary.ends();
        if matches!(boundary, Boundary::Period { .. }) && !Self::has_no_flux(&mut probe, interval)? {
            return Ok(None);
        }
        let law = Self::search(&mut probe, Mesh::within(start, interval), interval)?;
        if law.is_some() || boundary != Boundary::Free {
            return Ok(law);
        }
        probe.mesh_between_walls(start)?.map_or(Ok(None), |mesh| Self::search(&mut probe, mesh, interval))
    }

    /// Whether V and D meet themselves round a period, whose law is then the one between walls at its ends.
    fn has_no_flux(probe: &mut MeshEvaluator, [low, high]: [f64; 2]) -> Result<bool> {
        let nodes = (0..=NODES).map(|node| low + (high - low) * node as f64 / NODES as f64).collect();
        let law = Self::integrate(&probe.at(nodes)?, low).filter(|law| law.x.len() > NODES);
        Ok(law.is_some_and(|Self { effective_potential: heights, diffusion, .. }| {
            (heights[NODES] - heights[0]).abs().max((diffusion[NODES] / diffusion[0] - 1.0).abs()) < AGREEMENT
        }))
    }

    /// Narrows a mesh until it fits the law, which two finenesses must then agree on.
    fn search(probe: &mut MeshEvaluator, mut mesh: Mesh, interval: [f64; 2]) -> Result<Option<Self>> {
        let mut solve = |mesh: Mesh, nodes| -> Result<Option<Self>> {
            let nodes = mesh.nodes(nodes).into_iter().map(|x| x.clamp(interval[0], interval[1]));
            let law = Self::integrate(&probe.at(nodes.collect())?, mesh.centre);
            Ok(law.map(|law| Self { has_wall: mesh.walls != [None; 2], ..law }))
        };
        for pass in 0..8 {
            let Some(law) = solve(mesh, SEARCH_NODES)?.filter(|law| pass > 0 || law.is_confined(interval)) else {
                return Ok(None);
            };
            let wider = mesh;
            let narrower = Mesh { walls: mesh.walls, ..law.fitting_mesh() };
            mesh = narrower;
            if pass > 0 && narrower.ends[1] - narrower.ends[0] > 0.8 * (wider.ends[1] - wider.ends[0]) {
                break;
            }
        }
        let (Some(law), Some(rough)) = (solve(mesh, NODES)?, solve(mesh, SEARCH_NODES + 1)?) else { return Ok(None) };

        let apart = law.distribution().distance(&rough.distribution()).w1;
        Ok((law.has_light_ends(interval) && apart < AGREEMENT * (law.quantile(0.99) - law.quantile(0.01)))
            .then_some(law))
    }

    /// The law on the stretch around `centre` where the model has values.
    fn integrate(values: &Values, centre: f64) -> Option<Self> {
        let (anchor, nodes) = values.stretch_around(centre)?;
        let [x, drift, variance] = [&values.x, &values.drift, &values.variance].map(|curve| &curve[nodes.clone()]);
        let integral = |slope: &dyn Fn(usize) -> f64, anchor: usize| {
            let mut sums = vec![0.0; x.len()];
            let strip = |left: usize| (x[left + 1] - x[left]) * (slope(left) + slope(left + 1)) / 2.0;
            (anchor + 1..x.len()).for_each(|node| sums[node] = sums[node - 1] + strip(node - 1));
            (0..anchor).rev().for_each(|node| sums[node] = sums[node + 1] - strip(node));
            sums
        };

        let mut effective_potential = integral(&|node| -2.0 * drift[node] / variance[node], anchor - nodes.start);
        effective_potential.iter_mut().zip(variance).for_each(|(sum, &variance)| *sum += libm::log(variance));
        let lowest = effective_potential.iter().copied().fold(f64::INFINITY, f64::min);
        effective_potential.iter_mut().for_each(|height| *height -= lowest);
        let weights: Vec<f64> = effective_potential.iter().map(|height| libm::exp(-height)).collect();
        let masses = integral(&|node| weights[node], 0);
        let total = masses.last().copied().filter(|total| total.is_normal())?;
        Some(Self {
            x: x.into(),
            cdf: masses.iter().map(|mass| mass / total).collect(),
            density: weights.iter().map(|weight| weight / total).collect(),
            potential: match &values.potential {
                Some(potential) => potential[nodes].into(),
                None => integral(&|node| -drift[node], anchor - nodes.start),
            },
            diffusion: variance.iter().map(|variance| variance.sqrt()).collect(),
            effective_potential,
            has_wall: false,
        })
    }

    /// The logarithm of what a node adds to the mass and to the mean distance from the median, up to a constant.
    fn importance(&self) -> Vec<f64> {
        let median = self.quantile(0.5);
        let last = self.x.len() - 1;
        let spread = self.quantile(0.75) - self.quantile(0.25);
        let importance = |node: usize| {
            let width = self.x[last.min(node + 1)] - self.x[node.saturating_sub(1)];
            libm::log(width * (spread + (self.x[node] - median).abs())) - self.effective_potential[node]
        };
        let greatest = (0..=last).map(importance).fold(f64::NEG_INFINITY, f64::max);
        (0..=last).map(|node| importance(node) - greatest).collect()
    }

    /// Whether V rises steadily far out. Where it only oscillates, the search's coarse mesh would invent a well.
    fn is_confined(&self, interval: [f64; 2]) -> bool {
        let median = self.quantile(0.5);
        let heights = &self.effective_potential;
        let rises = |node: usize| {
            (heights[node] - heights[node - 1]) * (self.x[node] - median) >= 0.0 || heights[node].is_infinite()
        };
        self.has_light_ends(interval)
            && (1..self.x.len()).filter(|&node| (self.x[node] - median).abs() > REACH / 10.0).all(rises)
    }

    /// Whether the mesh leaves out no mass of the model's interval.
    fn has_light_ends(&self, [low, high]: [f64; 2]) -> bool {
        let importance = self.importance();
        let last = self.x.len() - 1;
        let is_light = |node: usize, neighbour: usize, end: f64| {
            let is_at_end = (self.x[node] - end).abs() < AGREEMENT * (self.x[node] - self.x[neighbour]).abs();
            is_at_end || importance[node] < NEGLIGIBLE / 4.0
        };
        is_light(0, 1, low) && is_light(last, last - 1, high)
    }

    fn fitting_mesh(&self) -> Mesh {
        let importance = self.importance();
        let last = self.x.len() - 1;
        let first = importance.iter().position(|&one| one > NEGLIGIBLE).unwrap_or(0).saturating_sub(1);
        let last = importance.iter().rposition(|&one| one > NEGLIGIBLE).map_or(last, |node| last.min(node + 1));
        Mesh {
            centre: self.quantile(0.5),
            scale: self.quantile(0.75) - self.quantile(0.25),
            ends: [self.x[first], self.x[last]],
            walls: [None; 2],
        }
    }

    fn quantile(&self, share: f64) -> f64 {
        let above = self.cdf.partition_point(|&height| height < share).clamp(1, self.x.len() - 1);
        let within = (share - self.cdf[above - 1]) / (self.cdf[above] - self.cdf[above - 1]);
        self.x[above - 1] + within * (self.x[above] - self.x[above - 1])
    }

    pub(crate) fn distribution(&self) -> Distribution {
        Distribution::exact(&self.x, &self.cdf)
    }

    /// The mean distance from the median.
    pub(crate) fn spread(&self) -> f64 {
        self.distribution().distance(&Distribution::exact(&[self.quantile(0.5); 2], &[0.0, 1.0])).w1
    }

    /// Limits that keep stray particles from coarsening a histogram: well beyond the law, and beyond `starts`.
    /// Chains step across a wall, so a law with one sets none.
    pub(crate) fn limits(&self, starts: [f64; 2]) -> [f64; 2] {
        if self.has_wall {
            return Layout::UNLIMITED;
        }
        let low = self.quantile(1e-5);
        let high = self.quantile(1.0 - 1e-5);
        let limits = [low.min(starts[0]) - 2.0 * (high - low), high.max(starts[1]) + 2.0 * (high - low)];
        [(limits[0] as f32).next_down().into(), (limits[1] as f32).next_up().into()]
    }
}

stored! {
    /// The laws that a run in one dimension is compared with, where they are known.
    #[derive(Default)]
    pub struct Laws {
        /// p*, the invariant law of the limit SDE.
        #[stored(prefix("exact/"), axes(&["x"]))]
        pub limit: Option<ExactLaw>,
        /// What SGLD is meant to sample: the p* of its diffusion alone, without minibatch noise.
        #[stored(prefix("posterior/"), axes(&["x"]))]
        pub posterior: Option<ExactLaw>,
    }
}
