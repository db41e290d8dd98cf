//! How far the limit SDE itself still is from p* after some time, by its Fokker–Planck equation.
//!
//! Mass hops between the nodes of the exact law's mesh, at rates that keep p* in detailed balance.

use super::distance::Distribution;
use super::exact::ExactLaw;

/// Of the implicit Euler method, which errs towards slower relaxation.
const STEPS: usize = 256;
/// A larger rise of V between two nodes is a wall all the same, and would overflow.
const WALL: f64 = 100.0;

/// W1 between p* and the law of the limit at `time`. Mass that starts beyond the mesh starts at its end.
pub fn remaining(law: &ExactLaw, start: &Distribution, time: f64) -> f64 {
    let ExactLaw { x, density, diffusion, effective_potential: heights, .. } = law;
    let last = x.len() - 1;
    let width = |node: usize| (x[last.min(node + 1)] - x[node.saturating_sub(1)]) / 2.0;
    let mut excess: Vec<f64> = (0..=last).map(|node| -density[node] * width(node)).collect();
    for (place, mass) in start.masses() {
        let above = x.partition_point(|&x| x < place).clamp(1, last);
        let share = ((place - x[above - 1]) / (x[above] - x[above - 1])).clamp(0.0, 1.0);
        excess[above - 1] += mass * (1.0 - share);
        excess[above] += mass * share;
    }

    let hop = |from: usize, to: usize| {
        let balance = libm::exp((heights[from] - heights[to]).clamp(-WALL, WALL) / 2.0);
        time / STEPS as f64 * diffusion[from] * diffusion[to] * balance / (2.0 * (x[to] - x[from]).abs() * width(from))
    };
    // Across each gap, and the tridiagonal system's inverse pivots in a form that subtracts nothing.
    let (up, down): (Vec<f64>, Vec<f64>) = (0..last).map(|gap| (hop(gap, gap + 1), hop(gap + 1, gap))).unzip();
    let mut inverses = Vec::new();
    let mut rest = 1.0;
    for gap in 0..last {
        inverses.push(1.0 / (rest + up[gap]));
        rest = 1.0 + down[gap] * rest * inverses[gap];
    }
    for _ in 0..STEPS {
        (0..last).for_each(|gap| excess[gap + 1] += up[gap] * inverses[gap] * excess[gap]);
        excess[last] /= rest;
        (0..last).rev().for_each(|gap| excess[gap] = (excess[gap] + down[gap] * excess[gap + 1]) * inverses[gap]);
    }

    let strip = |apart: &mut f64, gap: usize| {
        *apart += excess[gap];
        Some(apart.abs() * (x[gap + 1] - x[gap]))
    };
    (0..last).scan(0.0, strip).sum()
}
