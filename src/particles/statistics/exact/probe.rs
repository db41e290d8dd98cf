//! A one-dimensional model on a mesh, and the walls at which its noise vanishes.

use crate::dynamics::{ProgramBuilder, Start};
use crate::error::Result;
use crate::formula::{Graph, Program, name};
use crate::particles::engine::backend::{Array, ParticleBackend, RecordGrid, Span, Task};
use crate::particles::engine::cpu::CpuParticles;
use crate::particles::model::Model;
use std::ops::Range;

/// The search looks this far from the start, on a mesh that is even within the second number.
pub const REACH: f64 = 1e12;
pub const SEARCH_NODES: usize = 3000;
const FINEST_SCALE: f64 = 1e-3;
/// A wall is closed in on so many times, each with this many nodes.
const ZOOMS: usize = 12;
const ZOOM_NODES: usize = 256;
/// Nodes come this near to a wall, as a share of the mesh's scale and of the wall's distance from 0.
const NEAREST: [f64; 2] = [1e-15, 1e-13];
/// Beside a wall, 2·drift·distance/D must be at least this, or the wall may hold the process for good.
const LEAST_REPULSION: f64 = 0.05;

/// Nodes that are even within `scale` of the centre and thin out geometrically beyond, to suit any tail.
#[derive(Clone, Copy)]
pub struct Mesh {
    pub centre: f64,
    pub scale: f64,
    pub ends: [f64; 2],
    /// Below and above. The density is a power of the distance from a wall, so more nodes crowd towards each.
    pub walls: [Option<f64>; 2],
}

impl Mesh {
    pub fn around(start: f64) -> Self {
        Self { centre: start, scale: FINEST_SCALE, ends: [start - REACH, start + REACH], walls: [None; 2] }
    }

    /// The part of [`around`](Self::around) that lies in an interval.
    pub fn within(start: f64, [low, high]: [f64; 2]) -> Self {
        let mesh = Self::around(start.clamp(low, high));
        Self { ends: mesh.ends.map(|end| end.clamp(low, high)), ..mesh }
    }

    pub fn nodes(self, count: usize) -> Vec<f64> {
        let [first, last] = self.ends.map(|end| libm::asinh((end - self.centre) / self.scale));
        let node =
            |node| self.centre + self.scale * libm::sinh(first + (last - first) * node as f64 / (count - 1) as f64);
        let mut nodes: Vec<f64> = (0..count).map(node).collect();
        for (wall, inwards) in self.walls.into_iter().zip([1.0, -1.0]) {
            let Some(wall) = wall else { continue };
            let nearest = self.nearest_to(wall);
            let farthest = (self.centre - wall).abs();
            let distance = |node| nearest * libm::pow(farthest / nearest, node as f64 / count as f64);
            nodes.retain(|x| (x - wall) * inwards > nearest);
            nodes.extend((0..count).map(|node| wall + inwards * distance(node)));
            nodes.sort_by(f64::total_cmp);
            nodes.dedup();
        }
        nodes
    }

    fn nearest_to(self, wall: f64) -> f64 {
        (NEAREST[0] * self.scale).max(NEAREST[1] * wall.abs())
    }
}

/// The model at some nodes.
pub struct Values {
    pub x: Vec<f64>,
    pub drift: Vec<f64>,
    /// D.
    pub variance: Vec<f64>,
    /// U, if there is a formula for it.
    pub potential: Option<Vec<f64>>,
}

impl Values {
    fn is_valid(&self, node: usize) -> bool {
        // The process never crosses a zero of the noise, which shows as a sharp dip at the nearest node.
        let is_dip = match self.variance.get(node.wrapping_sub(1)..node + 2) {
            Some(&[left, middle, right]) => middle < left.min(right) && 4.0 * middle < left.max(right),
            _ => false,
        };
        (self.drift[node] / self.variance[node]).is_finite() && self.variance[node].is_normal() && !is_dip
    }

    /// The node at `centre`, and those around it at which the model has values.
    pub fn stretch_around(&self, centre: f64) -> Option<(usize, Range<usize>)> {
        let is_valid = |&node: &usize| self.is_valid(node);
        let anchor = Some(self.x.partition_point(|&x| x < centre).min(self.x.len() - 1)).filter(is_valid)?;
        let first = (0..=anchor).rev().take_while(is_valid).last()?;
        Some((anchor, first..(anchor..self.x.len()).take_while(is_valid).last()? + 1))
    }
}

pub struct MeshEvaluator<'a> {
    program: &'a Program,
    cpu: CpuParticles<'a, f64>,
}

impl<'a> MeshEvaluator<'a> {
    pub fn new(program: &'a Program, model: &'a Model) -> Self {
        Self { program, cpu: CpuParticles::new(Task { program, table: model.table.as_ref(), seed: 0 }) }
    }

    pub fn at(&mut self, x: Vec<f64>) -> Result<Values> {
        let program = self.program;
        let mut state = x.clone();
        state.resize(x.len() * program.fields, 0.0);
        self.cpu.load(0..x.len() as u64, Some(&state))?;
        self.cpu.advance(
            &Span::new(RecordGrid { steps: 1, stride: 1 }, program.substeps, Some(0), program.substeps).0,
            1,
        )?;
        let observed = self.cpu.read(Array::Observed, program.channels(), x.len())?;
        let column = |channel: usize| observed.chunks(x.len()).nth(channel).map(Vec::from);
        Ok(Values {
            drift: column(0).unwrap_or_default(),
            variance: column(1).unwrap_or_default(),
            potential: column(2),
            x,
        })
    }

    /// A mesh for the stretch that a process from `start` stays in, if a wall that turns it back ends that stretch.
    pub fn mesh_between_walls(&mut self, start: f64) -> Result<Option<Mesh>> {
        // Without noise at the start, the drift decides the side.
        let first = self.at(vec![start])?;
        let centre = match first.drift[0] {
            _ if first.is_valid(0) => start,
            drift if drift.is_normal() => start + FINEST_SCALE.copysign(drift),
            _ => return Ok(None),
        };
        let mut mesh = Mesh::around(centre);
        let values = self.at(mesh.nodes(SEARCH_NODES))?;
        let Some((_, nodes)) = values.stretch_around(centre) else { return Ok(None) };
        // A dip may lie on either side of its node, so the bracket reaches one further.
        let sides = [(nodes.start, nodes.start.wrapping_sub(2), 1.0), (nodes.end - 1, nodes.end + 1, -1.0)];
        for (side, (inside, outside, inwards)) in sides.into_iter().enumerate() {
            let Some(&outside) = values.x.get(outside) else { continue };
            let wall = self.edge(values.x[inside], outside)?;
            let distance = mesh.nearest_to(wall);
            let beside = self.at(vec![wall + inwards * distance])?;
            let repulsion = 2.0 * inwards * beside.drift[0] * distance / beside.variance[0];
            let vanishes = beside.variance[0] < 1e-6 * values.variance[values.x.partition_point(|&x| x < centre)];
            mesh.walls[side] = (vanishes && repulsion > LEAST_REPULSION).then_some(wall);
        }
        Ok((mesh.walls != [None; 2]).then_some(mesh))
    }

    /// The last place with values, on the way from `inside` to `outside`.
    fn edge(&mut self, mut inside: f64, mut outside: f64) -> Result<f64> {
        for _ in 0..ZOOMS {
            let node = |node| inside + (outside - inside) * node as f64 / (ZOOM_NODES - 1) as f64;
            let values = self.at((0..ZOOM_NODES).map(node).collect())?;
            let Some(first) = (1..ZOOM_NODES).find(|&node| !values.is_valid(node)) else { break };
            inside = values.x[first - 1];
            outside = values.x[(first + 1).min(ZOOM_NODES - 1)];
        }
        Ok(inside)
    }
}

/// A program that stays where it is put, and after one step shows the drift, D and, if there is a formula for it, U.
pub fn program(model: &Model, noise_scale: f64, covariance: f64) -> Result<Program> {
    let graph = Graph::default();
    let instance = model.definition.instance(&graph).with_noise_scale(noise_scale);
    let mut builder = ProgramBuilder::new(&instance);
    let x = builder.position(name::POSITION, &Start::Given);
    let time = graph.literal(0.0);
    let mut drift = instance.drift(&x, time, builder.slot())?[0];
    let mut variance = instance.covariance(&x, time)?[0][0] * noise_scale.powi(2);
    if let Some(table) = &model.table {
        // Welford's running mean and squares, over every row.
        let fields = builder.variable("welford", 2);
        let mean = fields[0] + (drift - fields[0]) / (builder.slot() + 1.0);
        builder.substep.set(&fields, [mean, fields[1] + (drift - fields[0]) * (drift - mean)]);
        builder.substeps = table.rows.into();
        drift = fields[0];
        variance = variance + fields[1] * (covariance / f64::from(table.rows));
    }
    let channels: Vec<_> = [drift, variance].into_iter().chain(instance.potential(&x, time).transpose()?).collect();
    builder.observe("curves", &channels);
    Ok(builder.finish("exact_law"))
}
