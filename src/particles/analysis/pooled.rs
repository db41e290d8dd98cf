//! The pooled statistics of a `sample`, and what must be said of them.

use crate::number::significant;
use crate::particles::engine::pool::Pool;
use crate::particles::engine::real::Precision;
use crate::particles::results::{EnsembleInfo, Pooled, PooledStatistics};
use crate::particles::statistics::chains::SplitChains;
use ndarray::{Array1, Array2};

/// Below this, f32 loses the squares of a quantity's offsets.
const LEAST_F32_VARIANCE: f64 = 1e-34;

/// `names` are those of the coordinates and of the formulas. Warnings go to the `ensemble`.
pub fn pooled(pool: &Pool, names: [Vec<String>; 2], diverged: u64, ensemble: &mut EnsembleInfo) -> Pooled {
    // The chains that are left have been selected by their paths, so they are no sample of anything.
    let sound =
        |value: f64| if diverged == 0 && pool.draws.count > 0.0 && value.is_finite() { value } else { f64::NAN };
    let covariance_of = |place: usize| sound(pool.draws.products[place] / pool.draws.count);
    let statistics = |name: Vec<String>, first: usize| {
        let each = |statistic: &dyn Fn(usize) -> f64| Array1::from_iter((first..first + name.len()).map(statistic));
        let split = |quantity| SplitChains::of(pool, quantity).filter(|_| !covariance_of(quantity).is_nan());
        // Rounding can leave that of a constant a hair below 0.
        let variance = each(&|quantity| covariance_of(quantity).abs());
        let ess = each(&|quantity| split(quantity).map_or(f64::NAN, |chains| chains.ess()));
        PooledStatistics {
            mean: each(&|quantity| sound(pool.draws.means[quantity])),
            r_hat: each(&|quantity| split(quantity).map_or(f64::NAN, |chains| chains.r_hat())),
            mean_error: (&variance / &ess).mapv(f64::sqrt),
            variance,
            ess,
            name,
        }
    };
    let [coordinates, formulas] = names;
    let dimension = coordinates.len();
    let covariance = (pool.pooling.sums.correlated == dimension).then(|| {
        let mut matrix = Array2::zeros((dimension, dimension));
        for (place, &[i, j]) in pool.draws.pairs.iter().enumerate().filter(|(_, pair)| pair[0] < dimension) {
            matrix[(i, j)] = covariance_of(place);
            matrix[(j, i)] = covariance_of(place);
        }
        matrix
    });
    let pooled = Pooled {
        burn_in: pool.pooling.burn_in,
        position: statistics(coordinates, 0),
        covariance,
        averages: (!formulas.is_empty()).then(|| statistics(formulas, dimension)),
    };
    match diverged {
        0 => ensemble.warnings.extend(warnings(&pooled, pool, ensemble)),
        _ => ensemble.warnings.push(format!("nothing is pooled, because {diverged} of the chains diverged")),
    }
    pooled
}

fn warnings(pooled: &Pooled, pool: &Pool, ensemble: &EnsembleInfo) -> Vec<String> {
    let names = pooled.names();
    let variance = pooled.column(|part| &part.variance);
    let r_hat = pooled.column(|part| &part.r_hat);
    let ess = pooled.column(|part| &part.ess);
    // Of the quantities for which something holds, the first one's name, and how many more there are.
    let those = |holds: &dyn Fn(usize) -> bool| {
        let mut found = (0..names.len()).filter(|&quantity| holds(quantity));
        let first = names[found.next()?];
        Some(match found.count() {
            0 => format!("`{first}`"),
            more => format!("`{first}` and {more} more"),
        })
    };
    let is_coarse = |quantity: usize| {
        let has_varied = variance[quantity] > 0.0 && variance[quantity] < LEAST_F32_VARIANCE;
        ensemble.precision == Precision::F32 && has_varied
    };
    let unknown_ess = match ensemble.shard {
        _ if SplitChains::of(pool, 0).is_none() => "that takes at least 4 steps after the burn-in".into(),
        _ if pool.pooling.traced == 0 => "the model has too many coordinates for their autocorrelations".into(),
        Some(shard) if shard.index > 0 => format!("that takes the first {} chains of the run", pool.pooling.traced),
        _ => format!("it varies in none of the first {} chains, which give the autocorrelations", pool.pooling.traced),
    };
    let largest = significant(r_hat.iter().copied().fold(0.0, f64::max), 4);
    let least = significant(ess.iter().copied().fold(f64::INFINITY, f64::min), 3);
    let all = [
        those(&|quantity| variance[quantity].is_nan())
            .map(|those| format!("{those} cannot be pooled: a value or its square is not finite at some step")),
        those(&|quantity| variance[quantity] == 0.0)
            .map(|those| format!("{those} never varied after the burn-in, so there is no R-hat or ESS")),
        those(&is_coarse).map(|those| format!("f32 loses the pooled variance of {those}; use --precision f64")),
        those(&|quantity| variance[quantity] > 0.0 && ess[quantity].is_nan())
            .map(|those| format!("there is no ESS of {those}: {unknown_ess}")),
        those(&|quantity| r_hat[quantity] > Pooled::LARGEST_R_HAT).map(|those| {
            format!(
                "the chains have not mixed: split R-hat is above {} for {those}, and up to {largest}; run for longer, \
                 or raise --burn-in",
                Pooled::LARGEST_R_HAT
            )
        }),
        those(&|quantity| ess[quantity] < Pooled::LEAST_ESS).map(|those| {
            format!(
                "the ESS is below {} for {those}, and down to {least}, so R-hat and the errors are rough; run for longer",
                Pooled::LEAST_ESS
            )
        }),
    ];
    all.into_iter().flatten().collect()
}
