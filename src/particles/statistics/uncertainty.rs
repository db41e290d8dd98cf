//! When a standard error can be given: ±1.96 of it must hold the true value about 95% of the time.

use crate::coverage::{FEWEST, has_normal_mean};
use crate::particles::engine::tally::Moments;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where only the extremes are known: the share of a variance that one particle may carry, among many and among few.
const MOST_FROM_ONE: [f64; 2] = [0.05, 0.15];
/// Between those, a particle may be this many deviations out, as the farthest of a normal sample is.
const USUAL_REACH: f64 = 4.0;
/// Positions are compared between families in this many bins of equal counts.
const BINS: usize = 8;

/// Why a standard error is withheld.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Withheld {
    FewParticles,
    FewStarts,
    OneValue,
    Extremes,
    Unfinished,
}

impl fmt::Display for Withheld {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FewParticles => write!(out, "that takes at least {FEWEST} particles"),
            Self::FewStarts => write!(out, "the particles descend from fewer than {FEWEST} positions of --init"),
            Self::OneValue => {
                write!(out, "every particle has the same value, and a rare other one may have been missed")
            }
            Self::Extremes => write!(out, "a few extreme particles decide it, as with a rare event or a heavy tail"),
            Self::Unfinished => write!(out, "the paths that have not escaped would move it by more"),
        }
    }
}

/// `inflation` is the factor by which kinship among the particles raises the variance of a mean.
fn check_count(count: f64, inflation: f64) -> Result<(), Withheld> {
    match count {
        _ if count < FEWEST => Err(Withheld::FewParticles),
        _ if count / inflation < FEWEST * (1.0 - 1e-9) => Err(Withheld::FewStarts),
        _ => Ok(()),
    }
}

/// The standard error of the mean of some values.
pub fn of_mean(moments: &Moments, inflation: f64) -> Result<f64, Withheld> {
    check_count(moments.count, inflation)?;
    let is_normal = has_normal_mean(moments.squares, moments.cubes, inflation);
    match moments.least == moments.most {
        true => Err(Withheld::OneValue),
        false if is_normal => Ok(moments.standard_error() * inflation.sqrt()),
        false => Err(Withheld::Extremes),
    }
}

/// Whether a W1 from particles with these moments has a standard error. Both tails add to a distance, so a far
/// particle skews it even if the law is symmetric.
pub fn check_distance(moments: &Moments, inflation: f64) -> Result<(), Withheld> {
    check_count(moments.count, inflation)?;
    let farthest = (moments.most - moments.mean).max(moments.mean - moments.least);
    let most = (USUAL_REACH.powi(2) / moments.count).clamp(MOST_FROM_ONE[0], MOST_FROM_ONE[1]);
    let is_dominant = moments.least < moments.most && farthest * farthest > most * moments.squares;
    if is_dominant { Err(Withheld::Extremes) } else { Ok(()) }
}

/// Which particles descend from one position, where `--init` had fewer positions than the run has particles.
/// A particle's family is the remainder of its number by each of these counts in turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Families(Vec<u64>);

impl Families {
    /// Those of a run that starts from the first so many particles of this one.
    pub fn handed_on(&self, positions: u64) -> Self {
        Self(std::iter::once(positions).chain(self.0.iter().copied().filter(|&count| count < positions)).collect())
    }

    fn count(&self) -> u64 {
        self.0.last().copied().unwrap_or(u64::MAX)
    }

    fn of(&self, particle: u64) -> usize {
        self.0.iter().fold(particle, |number, count| number % count) as usize
    }

    /// The inflation of a mean over so many particles if each still is where its family is, which is the worst case.
    pub fn greatest_inflation(&self, particles: u64) -> f64 {
        let size = (particles / self.count()) as f64;
        let larger = (particles % self.count()) as f64;
        // The mean size of a particle's own family.
        (size + larger * (size + 1.0) / particles as f64).max(1.0)
    }

    /// The inflation of a mean over so many particles, judged by some values of those numbered from `first`.
    pub fn inflation(&self, particles: u64, first: u64, features: impl Iterator<Item = Vec<f64>>) -> f64 {
        let greatest = self.greatest_inflation(particles);
        if greatest == 1.0 {
            return 1.0;
        }
        let mut kinship = 0.0;
        let mut variance = 0.0;
        for values in features {
            let Some([estimate, error]) = self.correlation(first, &values) else { return greatest };
            kinship += estimate;
            variance += error * error;
        }
        1.0 + (greatest - 1.0) * (kinship + variance.sqrt()).clamp(0.0, 1.0)
    }

    /// The correlation between two members of a family, and its standard error if it is 0. It takes two in each.
    fn correlation(&self, first: u64, values: &[f64]) -> Option<[f64; 2]> {
        if (values.len() as u64) / 2 < self.count() {
            return None;
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let mut families = vec![[0.0; 2]; self.count() as usize];
        let mut squares = 0.0;
        for (particle, value) in (first..).zip(values) {
            let [size, sum] = &mut families[self.of(particle)];
            *size += 1.0;
            *sum = *sum + value - mean;
            squares += (value - mean).powi(2);
        }
        if squares == 0.0 {
            return Some([0.0; 2]);
        }
        let pairs: f64 = families.iter().map(|[size, _]| size * (size - 1.0)).sum();
        let products = families.iter().map(|[_, sum]| sum * sum).sum::<f64>() - squares;
        let estimate = products / pairs / (squares / values.len() as f64);
        // Few families show little of what another start might have kept.
        (estimate.is_finite() && self.count() as f64 >= FEWEST / 5.0).then(|| [estimate, (2.0 / pairs).sqrt()])
    }
}

/// Uncorrelated values that together tell in which bin each position lies. No function of the bin is more alike
/// within families than their correlations add up to.
pub fn bin_features(positions: Vec<f64>) -> impl Iterator<Item = Vec<f64>> {
    let mut sample: Vec<f64> = positions.iter().copied().take(1 << 16).collect();
    sample.sort_by(f64::total_cmp);
    let edges: Vec<f64> = (1..BINS).filter_map(|bin| sample.get(bin * sample.len() / BINS).copied()).collect();
    let bins: Vec<usize> = positions.iter().map(|x| edges.partition_point(|edge| edge <= x)).collect();
    // Walsh's functions of the bin's number.
    (1..BINS).map(move |mask| bins.iter().map(|bin| f64::from((bin & mask).count_ones() % 2)).collect())
}
