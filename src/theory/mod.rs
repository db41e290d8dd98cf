//! What Theorems 1 and 2 require, in natural logarithms because the values overflow f64.

mod estimate;
mod search;

pub use estimate::{ConstantEstimate, Estimator, NoisyGradient};

/// The constants of Assumptions A and B.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Constants {
    pub dimension: f64,
    /// L: ∇U is L-Lipschitz.
    pub lipschitz: f64,
    /// L_R: the same within distance R.
    pub local_lipschitz: f64,
    /// m: ⟨∇U(x) − ∇U(y), x − y⟩ ≥ m‖x − y‖² beyond distance R.
    pub convexity: f64,
    /// R.
    pub radius: f64,
    /// β: ‖ξ‖ ≤ β.
    pub noise_bound: f64,
    /// L_ξ: ξ is L_ξ-Lipschitz in x.
    pub noise_lipschitz: f64,
    /// c_m: M ≻ 2c_m·I.
    pub ellipticity: f64,
}

/// What one theorem asks of a chain, to bring W1 to 2ε̂.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Requirement {
    pub log_step_size: f64,
    pub log_steps: f64,
    /// 1/(λδ). The theorems' step count lacks the 1/λ at which their proof contracts.
    pub log_mixing_steps: f64,
}

impl Constants {
    /// The paper's names for [`values`](Self::values).
    pub const SYMBOLS: [&str; 8] = ["d", "L", "L_R", "m", "R", "beta", "L_xi", "c_m"];

    pub fn values(&self) -> [f64; 8] {
        let Self {
            dimension,
            lipschitz,
            local_lipschitz,
            convexity,
            radius,
            noise_bound,
            noise_lipschitz,
            ellipticity,
        } = *self;
        [dimension, lipschitz, local_lipschitz, convexity, radius, noise_bound, noise_lipschitz, ellipticity]
    }

    pub fn from_values(values: [f64; 8]) -> Self {
        let [dimension, lipschitz, local_lipschitz, convexity, radius, noise_bound, noise_lipschitz, ellipticity] =
            values;
        Self { dimension, lipschitz, local_lipschitz, convexity, radius, noise_bound, noise_lipschitz, ellipticity }
    }

    /// L_N.
    pub fn covariance_lipschitz(&self) -> f64 {
        4.0 * self.noise_bound * self.noise_lipschitz / self.ellipticity
    }

    pub fn alpha(&self) -> f64 {
        (self.local_lipschitz + self.covariance_lipschitz().powi(2)) / (2.0 * self.ellipticity.powi(2))
    }

    /// R_q.
    pub fn coupling_radius(&self) -> f64 {
        let noise_radius =
            16.0 * self.noise_bound.powi(2) * self.covariance_lipschitz() / (self.convexity * self.ellipticity);
        self.radius.max(noise_radius)
    }

    /// αR_q², the size of every exponent.
    fn barrier(&self) -> f64 {
        self.alpha() * self.coupling_radius().powi(2)
    }

    /// R² + β²/m, the bound on the start's second moment.
    pub fn start_moment(&self) -> f64 {
        self.radius.powi(2) + self.noise_bound.powi(2) / self.convexity
    }

    /// log λ.
    pub fn log_contraction_rate(&self) -> f64 {
        let inner = 2.0 * self.ellipticity.powi(2) / (32.0 * self.coupling_radius().powi(2));
        (self.convexity / 2.0).min(inner).ln() - 7.0 * self.barrier() / 3.0
    }

    /// Gaussian noise, to leading order. `None` where the theorem degenerates or ε̂ is too large for it.
    pub fn theorem_1(&self, accuracy: f64) -> Option<Requirement> {
        let smoothness = self.lipschitz.powi(2) + self.covariance_lipschitz().powi(4);
        let log_step_size = 2.0 * (self.log_contraction_rate() + accuracy.ln())
            - (512.0 * self.noise_bound.powi(2) * smoothness).ln()
            - 14.0 * self.barrier() / 3.0;
        self.requirement(accuracy, log_step_size)
    }

    /// Any bounded noise. `None` as for [`theorem_1`](Self::theorem_1), and at L_N = 0.
    pub fn theorem_2(&self, accuracy: f64) -> Option<Requirement> {
        let [l, beta, l_n, c_m, d, two] =
            [self.lipschitz, self.noise_bound, self.covariance_lipschitz(), self.ellipticity, self.dimension, 2.0]
                .map(f64::ln);
        let epsilon = accuracy.ln() + self.log_contraction_rate()
            - 7.0 * self.barrier() / 3.0
            - (16.0 * (self.lipschitz + self.covariance_lipschitz().powi(2))).ln();
        let horizon = [
            -4.0 * two - l,
            2.0 * beta - 3.0 * two - 2.0 * l - self.start_moment().ln(),
            epsilon - 5.0 * two - l / 2.0 - beta,
            2.0 * epsilon - 7.0 * two - 2.0 * beta,
            4.0 * epsilon + 2.0 * l_n - 14.0 * two - 2.0 * beta - 2.0 * c_m,
        ];
        let a = 36f64.ln() + d + 2.0 * beta - 2.0 * epsilon - l;
        let b = 14.0 * two + d + 4.0 * beta - 4.0 * epsilon - 2.0 * l;
        let log_step_size = horizon.into_iter().fold(f64::INFINITY, f64::min) - (a + a.ln()).max(b + b.ln());
        self.requirement(accuracy, log_step_size).filter(|_| a > 0.0 && b > 0.0)
    }

    /// Remark 6's order of the step count under constant noise: d/ε̂², times exp(14LR²/3) if U is not convex.
    pub fn log_order_of_steps(&self, accuracy: f64) -> f64 {
        self.dimension.ln() - 2.0 * accuracy.ln() + 14.0 * self.lipschitz * self.radius.powi(2) / 3.0
    }

    fn requirement(&self, accuracy: f64, log_step_size: f64) -> Option<Requirement> {
        let log_steps = (3.0 * self.barrier() * (self.start_moment() / accuracy).ln()).ln() - log_step_size;
        let log_mixing_steps = -self.log_contraction_rate() - log_step_size;
        log_steps.is_finite().then_some(Requirement { log_step_size, log_steps, log_mixing_steps })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Mild enough for the formulas to be evaluated as they are printed.
    const MILD: Constants = Constants {
        dimension: 3.0,
        lipschitz: 2.0,
        local_lipschitz: 1.5,
        convexity: 0.8,
        radius: 0.7,
        noise_bound: 1.1,
        noise_lipschitz: 0.002,
        ellipticity: 0.5,
    };

    #[test]
    fn the_logarithms_equal_the_printed_formulas() {
        let d = 3.0;
        let l = 2.0f64;
        let l_r = 1.5;
        let m = 0.8;
        let r = 0.7f64;
        let beta = 1.1f64;
        let l_xi = 0.002;
        let c = 0.5;
        let target = 0.1f64;
        let l_n = 4.0 * beta * l_xi / c;
        let r_q = r.max(16.0 * beta * beta * l_n / (m * c));
        let barrier = (l_r + l_n * l_n) / (2.0 * c * c) * r_q * r_q;
        let lambda = (m / 2.0).min(2.0 * c * c / (32.0 * r_q * r_q)) * (-7.0 * barrier / 3.0).exp();
        let moment = r * r + beta * beta / m;
        let first =
            (lambda * target).powi(2) / (512.0 * beta * beta * (l * l + l_n.powi(4)) * (14.0 * barrier / 3.0).exp());
        let e = target * lambda * (-7.0 * barrier / 3.0).exp() / (16.0 * (l + l_n * l_n));
        let horizon = (1.0 / (16.0 * l))
            .min(beta * beta / (8.0 * l * l * moment))
            .min(e / (32.0 * l.sqrt() * beta))
            .min(e * e / (128.0 * beta * beta))
            .min(e.powi(4) * l_n * l_n / (16384.0 * beta * beta * c * c));
        let a = 36.0 * d * beta * beta / (e * e * l);
        let b = 16384.0 * d * beta.powi(4) / (e.powi(4) * l * l);
        let second = horizon * (1.0 / (a * a.ln())).min(1.0 / (b * b.ln()));
        for (found, step) in [(MILD.theorem_1(target).unwrap(), first), (MILD.theorem_2(target).unwrap(), second)] {
            let expected = [step, 3.0 * barrier / step * (moment / target).ln(), 1.0 / (lambda * step)].map(f64::ln);
            for (found, expected) in
                [found.log_step_size, found.log_steps, found.log_mixing_steps].into_iter().zip(expected)
            {
                assert!((found - expected).abs() < 1e-10, "{found} against {expected}");
            }
        }
    }

    #[test]
    fn degenerate_constants_give_no_requirement() {
        let constant_noise = Constants { noise_lipschitz: 0.0, ..MILD };
        assert!(constant_noise.theorem_1(0.1).is_some() && constant_noise.theorem_2(0.1).is_none());
        assert!(Constants { radius: 0.0, ..constant_noise }.theorem_1(0.1).is_none());
        assert!(MILD.theorem_1(100.0).is_none());
    }
}
