//! Rates from measured distances.

use crate::regression::{Estimate, Fit, Observation};

/// However many particles a point has, a power law fits it no better than this, so it weighs no more.
const MISFIT: f64 = 0.02;
/// A distance counts towards a contraction rate while it is this many standard errors.
const SIGNAL: f64 = 10.0;

/// distance ≈ factor·δ^slope.
#[derive(Debug, Clone, Copy)]
pub struct PowerLaw {
    pub slope: f64,
    pub interval: [f64; 2],
    pub factor: f64,
}

impl PowerLaw {
    /// From step sizes, distances and standard errors; NaN with fewer than two.
    /// The 95% interval is the wider of those from the points' errors and from their scatter about the line.
    pub fn fit(points: &[[f64; 3]]) -> Self {
        let observation = |&[step, distance, error]: &[f64; 3]| Observation {
            x: [step.ln()],
            y: distance.ln(),
            weight: (error / distance).hypot(MISFIT).powi(-2),
        };
        let observations: Vec<_> = points.iter().map(observation).collect();
        let Some(fit) = Fit::new(&observations).filter(|_| points.len() > 1) else {
            return Self { slope: f64::NAN, interval: [f64::NAN; 2], factor: f64::NAN };
        };
        // The slope is linear in the logarithms, so each point's error moves it as it would a line through zeros.
        let pull = |(place, point): (usize, &[f64; 3])| {
            let nudged = |(other, one): (usize, &Observation<1>)| Observation {
                y: if other == place { point[2] / point[1] } else { 0.0 },
                ..*one
            };
            Fit::new(&observations.iter().enumerate().map(nudged).collect::<Vec<_>>())
                .map_or(0.0, |fit| fit.slope(0).value.powi(2))
        };
        let scattered = fit.slope(0);
        let error = points.iter().enumerate().map(pull).sum::<f64>().sqrt();
        let first = scattered.interval();
        let second = Estimate { error, freedom: f64::INFINITY, ..scattered }.interval();
        Self {
            slope: scattered.value,
            interval: [first[0].min(second[0]), first[1].max(second[1])],
            factor: fit.at([0.0]).value.exp(),
        }
    }
}

/// The rate of exponential decay over the later half of the time in which a distance stands clear of its error.
/// Each point is a time, a distance and its standard error.
pub fn contraction_rate(points: &[[f64; 3]]) -> f64 {
    let clear = points.iter().take_while(|[_, distance, error]| *distance > SIGNAL * error).count();
    let observation = |point: &[f64; 3]| Observation { x: [point[0]], y: point[1].ln(), weight: 1.0 };
    let later: Vec<_> = points[clear.saturating_sub(1) / 2..clear].iter().map(observation).collect();
    Fit::new(&later).filter(|_| later.len() > 1).map_or(f64::NAN, |fit| -fit.slope(0).value)
}
