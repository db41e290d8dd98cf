//! The settings of `bounds`.

use crate::random::Law;
use crate::settings::settings;

settings! {
    pub struct BoundsSettings {
        /// The ε̂ for which W1 ≤ 2ε̂ is wanted
        #[setting(positive)]
        pub accuracy: f64 = 0.1,
        /// The law of θ; Assumption B needs a bounded one
        #[setting(value("LAW"))]
        pub noise: Law = Law::Rademacher,
        /// A factor on the noise
        #[setting(positive)]
        pub noise_scale: f64 = 1.0,
        /// For a finite sum, the step of the SGD whose noise is meant
        #[setting(positive)]
        pub step_size: f64 = 0.01,
        /// For a finite sum, its batch
        #[setting(positive)]
        pub batch: u64 = 1,
        /// How far from the origin the estimates look
        #[setting(positive)]
        pub extent: f64 = 20.0,
        /// Constants that are known, and so not estimated.
        #[setting(heading("Constants (any that are not given are estimated from the model)"))]
        pub given: GivenConstants,
    }
}

settings! {
    pub struct GivenConstants {
        /// d
        #[setting(up_to(1 << 53))]
        pub dimension: Option<f64>,
        /// L: ∇U is L-Lipschitz
        #[setting(value("L"), positive)]
        pub lipschitz: Option<f64>,
        /// L_R: the same within distance R [default: L]
        #[setting(value("L_R"), non_negative)]
        pub local_lipschitz: Option<f64>,
        /// m: the strong convexity beyond distance R
        #[setting(value("M"), positive, needs("radius"))]
        pub convexity: Option<f64>,
        /// R [default: the one that makes the contraction rate largest]
        #[setting(value("R"), non_negative)]
        pub radius: Option<f64>,
        /// β: the bound on ‖ξ‖
        #[setting(value("BETA"), positive)]
        pub noise_bound: Option<f64>,
        /// L_ξ: ξ is L_ξ-Lipschitz in x
        #[setting(value("L_XI"), non_negative)]
        pub noise_lipschitz: Option<f64>,
        /// c_m: M exceeds 2·c_m·I
        #[setting(value("C_M"), positive)]
        pub ellipticity: Option<f64>,
    }
}

impl GivenConstants {
    /// In the order of [`Constants::values`](crate::theory::Constants::values).
    pub(super) fn values(&self) -> [Option<f64>; 8] {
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
}
