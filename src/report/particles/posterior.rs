//! SGLD beside the posterior that it is meant to sample.

use crate::number::significant;
use crate::particles::{ExactLaw, Laws};
use crate::report::Summary;

/// Minibatch noise is worth a word once it changes the standard deviation by this share.
const VISIBLE: f64 = 0.05;

/// Its mean and variance.
fn moments(ExactLaw { x, cdf, .. }: &ExactLaw) -> [f64; 2] {
    let masses = || x.windows(2).zip(cdf.windows(2)).map(|(x, cdf)| (x[0].midpoint(x[1]), cdf[1] - cdf[0]));
    let mean: f64 = masses().map(|(x, mass)| x * mass).sum();
    [mean, masses().map(|(x, mass)| (x - mean).powi(2) * mass).sum()]
}

/// Adds the posterior's moments, and a note if the limit that `w1` is taken to is visibly another law.
pub fn summarise(laws: &Laws, summary: &mut Summary) {
    let Some([mean, variance]) = laws.posterior.as_ref().map(moments) else { return };
    summary.fact("posterior_mean", mean);
    summary.fact("posterior_variance", variance);
    let limit = laws.limit.as_ref().map_or(f64::NAN, |limit| moments(limit)[1]);
    if ((limit / variance).sqrt() - 1.0).abs() > VISIBLE {
        summary.note(format!(
            "w1 is the distance to SGLD's own limit, whose minibatch noise makes its variance {} times the posterior's; \
             posterior w1 is the distance to the posterior, and shrinks with a smaller step or a larger batch",
            significant(limit / variance, 3)
        ));
    }
}
