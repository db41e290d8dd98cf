//! The settings of `sample`.

use super::records::RecordSettings;
use crate::dynamics::{OptimizerSettings, ScheduleSettings, SchemeName};
use crate::method::{MethodName, MethodSettings};
use crate::particles::run::EnsembleSettings;
use crate::random::Law;
use crate::settings::settings;

settings! {
    /// The settings of [`sample`](crate::sample). Each is a flag of the command, and has the same meaning.
    pub struct SampleSettings {
        /// The particles, their start and the seed.
        #[setting(heading("Particles"))]
        pub ensemble: EnsembleSettings,
        /// The step δ [default: 0.01, or --time over --steps]
        #[setting(value("DELTA"), positive, heading("Steps"))]
        pub step_size: Option<f64>,
        /// The number of steps [default: 1000]
        #[setting(value("N"), config_only, heading("Steps"))]
        pub steps: Option<u64>,
        /// The length of the run, in place of --steps or of --step-size
        #[setting(value("T"), non_negative, config_only, heading("Steps"))]
        pub time: Option<f64>,
        /// The schedule of the step size.
        #[setting(heading("Steps"))]
        pub schedule: ScheduleSettings,
        /// How the SDE is discretised [default: euler]
        #[setting(value("NAME"), heading("Steps"))]
        pub scheme: Option<SchemeName>,
        /// The friction γ of baoab and badodab [default: 1]
        #[setting(value("GAMMA"), positive, heading("Steps"))]
        pub friction: Option<f64>,
        /// The law of θ
        #[setting(value("LAW"), heading("Steps"), more_help(laws()))]
        pub noise: Law = Law::Gaussian,
        /// Average K draws of the noise in each step, keeping its covariance
        #[setting(value("K"), positive, heading("Steps"))]
        pub draws: u64 = 1,
        /// Stop each particle when this condition first holds, and record when: `x >= 4`
        #[setting(value("FORMULA"), allows_minus, heading("Steps"))]
        pub escape: Option<String>,
        /// How a finite sum's gradient is drawn [default: sgd]
        #[setting(heading("Minibatch noise"))]
        pub method: Option<MethodName>,
        /// That method's parameters.
        #[setting(heading("Minibatch noise"))]
        pub minibatch: MethodSettings,
        /// Take each row's gradient relative to that at this point, and add the exact gradient there
        #[setting(value("W,…"), allows_minus, heading("Minibatch noise"))]
        pub control_variate: Vec<f64>,
        /// What takes a finite sum's gradient estimate.
        #[setting(heading("Optimizer"))]
        pub optimizer: OptimizerSettings,
        /// What is recorded, and how often.
        #[setting(heading("Records"))]
        pub records: RecordSettings,
    }
}

fn laws() -> String {
    let laws: Vec<String> = Law::named().map(|law| law.to_string()).collect();
    format!(": {}; the number after a colon may be changed or left out", laws.join(", "))
}
