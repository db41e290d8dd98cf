//! Looking for the worst case of a quantity: random starts at many scales, then hill climbing from the best.

use crate::random::{Purpose, RandomStream, unit_interval};

const STARTS: u64 = 256;
const CLIMBS: usize = 3;

/// What a search varies.
#[derive(Debug, Clone)]
pub(super) struct SearchPoint {
    /// In the ball that is searched.
    pub position: Vec<f64>,
    /// Of length 1.
    pub direction: Vec<f64>,
    /// A noise outcome, in [−1, 1] in every entry.
    pub outcome: Vec<f64>,
}

impl SearchPoint {
    /// The point this far along the direction.
    pub fn shifted(&self, distance: f64) -> Vec<f64> {
        self.position.iter().zip(&self.direction).map(|(start, step)| start + distance * step).collect()
    }
}

pub(super) struct Maximiser {
    pub dimension: usize,
    pub outcome_size: usize,
    pub extent: f64,
}

pub(super) fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}

impl Maximiser {
    /// The largest value found, and where. NaN counts as infinitely bad: a formula without a value meets no assumption.
    pub fn maximise(&self, quantity: impl Fn(&SearchPoint) -> f64) -> (f64, SearchPoint) {
        let scored = |point: SearchPoint| {
            (Some(quantity(&point)).filter(|value| !value.is_nan()).unwrap_or(f64::INFINITY), point)
        };
        let mut starts: Vec<(f64, SearchPoint)> = (0..STARTS).map(|number| scored(self.start(number))).collect();
        starts.sort_by(|a, b| b.0.total_cmp(&a.0));
        let climb = |(number, mut best): (usize, (f64, SearchPoint))| {
            let mut normals = RandomStream::new(1, Purpose::Probe).normal_sequence(number as u64);
            let mut strides = [0.1 * self.extent, 0.3, 0.5];
            for attempt in 0..300 * (2 + self.dimension.min(24)) {
                let part = attempt % 3;
                let mut point = best.1.clone();
                let varied = [&mut point.position, &mut point.direction, &mut point.outcome]
                    .into_iter()
                    .nth(part)
                    .expect("three parts");
                varied.iter_mut().zip(&mut normals).for_each(|(entry, normal)| *entry += strides[part] * normal);
                let trial = scored(self.confined(point));
                // Rechenberg's rule: the stride settles where about a fifth of the trials succeed.
                strides[part] =
                    (strides[part] * if trial.0 > best.0 { 1.5 } else { 0.9 }).min([self.extent, 1.0, 1.0][part]);
                if trial.0 > best.0 {
                    best = trial;
                }
            }
            best
        };
        starts
            .into_iter()
            .take(CLIMBS)
            .enumerate()
            .map(climb)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there are starts")
    }

    fn start(&self, number: u64) -> SearchPoint {
        let stream = RandomStream::new(0, Purpose::Probe);
        let mut normals = stream.normal_sequence(number);
        let mut draw = |count: usize, size: f64| normals.by_ref().take(count).map(|normal| size * normal).collect();
        // Half the starts spread over the ball, and half crowd towards the origin, where models have their detail.
        let closeness =
            if number.is_multiple_of(2) { 0.5 } else { 1e-3f64.powf(unit_interval(stream.words(number, u64::MAX)[0])) };
        let size = closeness * self.extent / (self.dimension as f64).sqrt();
        self.confined(SearchPoint {
            position: draw(self.dimension, size),
            direction: draw(self.dimension, 1.0),
            outcome: draw(self.outcome_size, 1.0),
        })
    }

    fn confined(&self, mut point: SearchPoint) -> SearchPoint {
        let excess = (norm(point.position.iter().copied()) / self.extent).max(1.0);
        point.position.iter_mut().for_each(|entry| *entry /= excess);
        let length = norm(point.direction.iter().copied());
        point.direction.iter_mut().for_each(|entry| *entry /= length);
        point.outcome.iter_mut().for_each(|entry| *entry = entry.clamp(-1.0, 1.0));
        point
    }
}
