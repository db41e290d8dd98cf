//! MALA's pooled moments against those of a posterior.

use crate::common::assert_near;
use crate::{Lab, values};

/// The data of Rubin (1981), "Estimation in parallel randomized experiments".
const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];

/// The mean and the variance of each θ, of μ and of τ, given τ; and the density of log τ there, up to a factor.
/// Everything but τ is normal.
fn given(tau: f64) -> (Vec<[f64; 2]>, f64) {
    let schools = || EFFECTS.into_iter().zip(ERRORS).map(|(y, error)| (y, 1.0 / (error * error + tau * tau)));
    let precision = 1.0 / 25.0 + schools().map(|(_, weight)| weight).sum::<f64>();
    let mu = schools().map(|(y, weight)| y * weight).sum::<f64>() / precision;
    let fit: f64 = schools().map(|(y, weight)| weight.ln() - weight * y * y).sum();
    let density = ((fit + precision * mu * mu - precision.ln()) / 2.0).exp() * tau / (1.0 + tau * tau / 25.0);
    let theta = |(y, weight): (f64, f64)| {
        let shrinkage = 1.0 - tau * tau * weight;
        [y + shrinkage * (mu - y), tau * tau * shrinkage + shrinkage * shrinkage / precision]
    };
    (schools().map(theta).chain([[mu, 1.0 / precision], [tau, 0.0]]).collect(), density)
}

#[test]
fn mala_gives_the_eight_schools_their_moments() {
    let grid: Vec<_> = (-2000..1000).map(|place| given((f64::from(place) / 100.0).exp())).collect();
    let expected = |term: &dyn Fn(&[[f64; 2]]) -> f64| {
        let total: f64 = grid.iter().map(|(_, density)| density).sum();
        grid.iter().map(|(moments, density)| term(moments) * density).sum::<f64>() / total
    };
    let thetas: String = (0..8).map(|school| format!("--average theta[{school}] ")).collect();
    let lab = Lab::cpu();
    let file = lab.run(&format!(
        "sample eight-schools --scheme mala --step-size 0.2 --spread 0.5 --particles 32 --steps 1e5 --burn-in 2000 \
         {thetas} --average mu --average tau"
    ));
    assert_eq!(file.text("warnings").unwrap(), "");
    let means = values(&file, "pooled/average_mean");
    let variances = values(&file, "pooled/average_variance");
    for place in 0..10 {
        let mean = expected(&|moments| moments[place][0]);
        let deviation = expected(&|moments| moments[place][1] + (moments[place][0] - mean).powi(2)).sqrt();
        assert_near(means[place], mean, 0.05 * deviation, &format!("mean {place}"));
        assert_near(variances[place].sqrt(), deviation, 0.03 * deviation, &format!("deviation {place}"));
    }
    let table = &lab.summary()["pooled"];
    assert_eq!([7, 8, 9].map(|row| table[row]["name"].as_str().unwrap()), ["z[7]", "mu", "log_tau"]);
}
