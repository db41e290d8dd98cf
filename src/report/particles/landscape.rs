//! The contours of the potential behind a density of two coordinates.

use crate::error::Result;
use crate::formula::{Code, Graph, Input};
use crate::number::significant;
use crate::particles::model::Model;
use crate::plot::{Heatmap, Mark, Series, contour};
use ndarray::Array2;

/// The nodes along each side.
const NODES: usize = 48;
const LEVELS: usize = 7;
/// The highest contour encloses this share of the panel.
const ENCLOSED: f64 = 0.8;
/// The most rows times coordinates of a finite sum whose gradient is taken at every node.
const MOST_TERMS: usize = 4096;

/// The plane of two coordinates through a point.
pub(super) struct Plane<'a> {
    pub pair: [usize; 2],
    pub through: &'a [f64],
    pub time: f64,
}

impl Plane<'_> {
    /// Nothing if the model has no potential, or it costs too much.
    pub fn contours(&self, model: &Model, map: &Heatmap) -> Option<Series> {
        let nodes = [&map.x, &map.y].map(|side| {
            (0..NODES).map(|node| side.start + (side.end - side.start) * node as f64 / (NODES - 1) as f64).collect()
        });
        let heights = match &model.table {
            _ if model.dimension() != self.through.len() || self.pair[0] == self.pair[1] => return None,
            None => self.potential(model, &nodes).ok()??,
            // The drift is then not the gradient of the loss.
            Some(_) if model.definition.has_stratonovich_term => return None,
            Some(table)
                if table.rows as usize * model.dimension() <= MOST_TERMS && !model.definition.depends_on_time =>
            {
                self.mean_loss(model, &nodes).ok()?
            }
            Some(_) => return None,
        };
        let mut sorted: Vec<f64> = heights.iter().copied().filter(|height| height.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let least = *sorted.first()?;
        let step = (sorted[(ENCLOSED * sorted.len() as f64) as usize] - least) / LEVELS as f64;
        let step: f64 = significant(step, 1).parse().ok().filter(|&step| step > 0.0)?;
        let ends = (1..=LEVELS).flat_map(|level| contour(&nodes, &heights, least + step * level as f64));
        let slice = if self.through.len() > 2 { ", the rest at their medians" } else { "" };
        Some(
            Series::new(Mark::Segments, ends)
                .colour(1)
                .label(format!("U, in steps of {}{slice}", significant(step, 1))),
        )
    }

    fn point(&self, nodes: &[Vec<f64>; 2], (along, across): (usize, usize)) -> Vec<f64> {
        let mut x = self.through.to_vec();
        x[self.pair[0]] = nodes[0][along];
        x[self.pair[1]] = nodes[1][across];
        x
    }

    fn potential(&self, model: &Model, nodes: &[Vec<f64>; 2]) -> Result<Option<Array2<f64>>> {
        let graph = Graph::default();
        let (x, _) = model.definition.inputs(&graph);
        let instance = model.definition.instance(&graph);
        let Some(potential) = instance.potential(&x, graph.literal(self.time)).transpose()? else { return Ok(None) };
        let code = Code::new(&[potential]);
        Ok(Some(Array2::from_shape_fn((NODES, NODES), |node| {
            let x = self.point(nodes, node);
            code.evaluate(|input| if let Input::State(field) = input { x[field] } else { f64::NAN }, &[])[0]
        })))
    }

    /// Up to a constant, by the trapezoid rule on its gradient.
    fn mean_loss(&self, model: &Model, nodes: &[Vec<f64>; 2]) -> Result<Array2<f64>> {
        let evaluator = model.evaluator()?;
        let drifts = Array2::from_shape_fn((NODES, NODES), |node| evaluator.drift(&self.point(nodes, node)));
        let mut heights = Array2::zeros((NODES, NODES));
        for (node @ (along, across), drift) in drifts.indexed_iter().skip(1) {
            let (side, before) = if across > 0 { (1, (along, across - 1)) } else { (0, (along - 1, 0)) };
            let coordinate = self.pair[side];
            let slope = -drift[coordinate].midpoint(drifts[before][coordinate]);
            heights[node] = heights[before] + slope * (nodes[side][1] - nodes[side][0]);
        }
        Ok(heights)
    }
}
