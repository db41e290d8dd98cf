//! SGLD beside the posterior that it is meant to sample.

use super::lengths;
use crate::error::Result;
use crate::number::significant;
use crate::report::Summary;
use crate::store::Reader;

/// Minibatch noise is worth a word once it changes the standard deviation by this share.
const VISIBLE: f64 = 0.05;

/// The mean and variance of the exact law in a group.
fn moments(file: &Reader, group: &str) -> Result<[f64; 2]> {
    let [nodes] = lengths(file, &format!("{group}/x"))?;
    let [x, cdf] = ["x", "cdf"].map(|name| file.array_of::<f64>(&format!("{group}/{name}"), nodes));
    let (x, cdf) = (x?, cdf?);
    let masses = || x.windows(2).zip(cdf.windows(2)).map(|(x, cdf)| (x[0].midpoint(x[1]), cdf[1] - cdf[0]));
    let mean: f64 = masses().map(|(x, mass)| x * mass).sum();
    Ok([mean, masses().map(|(x, mass)| (x - mean).powi(2) * mass).sum()])
}

/// Adds the posterior's moments, and a note if the limit that `w1` is taken to is visibly another law.
pub fn summarise(file: &Reader, summary: &mut Summary) -> Result<()> {
    let [mean, variance] = moments(file, "posterior")?;
    summary.fact("posterior_mean", mean);
    summary.fact("posterior_variance", variance);
    let limit = if file.has("exact") { moments(file, "exact")?[1] } else { f64::NAN };
    if ((limit / variance).sqrt() - 1.0).abs() > VISIBLE {
        summary.note(format!(
            "w1 is the distance to SGLD's own limit, whose minibatch noise makes its variance {} times the posterior's; \
             posterior w1 is the distance to the posterior, and shrinks with a smaller step or a larger batch",
            significant(limit / variance, 3)
        ));
    }
    Ok(())
}
