//! The settings that `sample` and `converge` share.

use crate::job::Shard;
use crate::particles::engine::real::Precision;
use crate::settings::settings;
use std::path::PathBuf;

settings! {
    /// The particles, and where they start.
    pub struct EnsembleSettings {
        /// The number of particles [default: 1e5, or as many as --init has]
        #[setting(value("N"), positive)]
        pub particles: Option<u64>,
        /// Where they start: one number, or one for each coordinate [default: 0]
        #[setting(value("X,…"), allows_minus)]
        pub x0: Vec<f64>,
        /// Start from a normal law around --x0, with these standard deviations
        #[setting(value("SD,…"), non_negative)]
        pub spread: Vec<f64>,
        /// Start from a .npy or CSV array of (particle, dimension), or from the positions in an earlier result, with fresh
        /// noise; without MODEL, take that result's model too
        #[setting(value("FILE"), config_only, excludes(&["x0", "spread"]))]
        pub init: Option<PathBuf>,
        /// The `t` of formulas at the first step [default: 0, or where --init ended if both models use `t`]
        #[setting(value("T"))]
        pub start_time: Option<f64>,
        /// A factor on the model's diffusion or noise
        #[setting(value("FACTOR"), non_negative)]
        pub noise_scale: f64 = 1.0,
        /// That of the particles [default: f32, or f64 where f32 fails the run]
        pub precision: Option<Precision>,
        /// The seed of every random draw
        #[setting(seed)]
        pub seed: u64,
        /// Run only part I of N of the particles, for `merge` to join
        #[setting(value("I/N"), heading("Running"))]
        pub shard: Option<Shard>,
        /// Bracket a few steady launches for `nsys --capture-range=cudaProfilerApi`
        #[setting(transient, heading("Running"))]
        pub profile: bool,
    }
}
