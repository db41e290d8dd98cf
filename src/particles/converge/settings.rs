//! The settings of `converge`.

use crate::dynamics::SchemeName;
use crate::method::{MethodName, MethodSettings};
use crate::number;
use crate::particles::run::EnsembleSettings;
use crate::random::Law;
use crate::settings::{choices, items_as_text, settings};
use std::fmt;
use std::str::FromStr;

settings! {
    /// The settings of [`converge`](crate::converge). Each is a flag of the command, and has the same meaning.
    pub struct ConvergeSettings {
        /// The particles of each cell, their start and the seed.
        #[setting(heading("Particles"))]
        pub ensemble: EnsembleSettings,
        /// The steps to compare; each must divide --time
        #[setting(value("DELTA,…"), alias("step-size"), positive, heading("Grid"))]
        pub step_sizes: Vec<f64> = vec![0.2, 0.1, 0.05, 0.025],
        /// The length of every run [default: 150, or 10 against a fine run or with a coupling]
        #[setting(value("T"), positive, heading("Grid"))]
        pub time: Option<f64>,
        /// The schemes to compare, as `sample` names them [default: euler]
        #[setting(value("NAME,…"), heading("Grid"))]
        pub scheme: Vec<SchemeName>,
        /// The friction γ of baoab and badodab [default: 1]
        #[setting(value("GAMMA"), positive, heading("Grid"))]
        pub friction: Option<f64>,
        /// The noise laws to compare, as `sample` names them
        #[setting(value("LAW,…"), heading("Grid"))]
        pub noise: Vec<Law> = vec![Law::Gaussian],
        /// The numbers of draws averaged in a step
        #[setting(value("K,…"), positive, heading("Grid"))]
        pub draws: Vec<u64> = vec![1],
        /// A finite sum's methods, at --covariance or at the κ after a colon; sgd solves for its batch [default: sgd]
        #[setting(value("METHOD[:K],…"), heading("Grid"))]
        pub method: Vec<MethodChoice>,
        /// Those methods' parameters.
        #[setting(heading("Minibatch noise"))]
        pub minibatch: MethodSettings,
        /// What W1 is measured to [default: exact where that is known]
        #[setting(excludes(&["coupling"]), heading("Measure"))]
        pub reference: Option<Reference>,
        /// The step of the fine run or chain [default: a sixteenth of the smallest]
        #[setting(value("DELTA"), positive, heading("Measure"))]
        pub fine_step: Option<f64>,
        /// Directions of the sliced W1, in two or more dimensions [default: 32]
        #[setting(value("N"), up_to(256), heading("Measure"))]
        pub slices: Option<u64>,
        /// Measure the distance between coupled chains, in place of W1
        #[setting(heading("Measure"))]
        pub coupling: Option<Coupling>,
        /// reflection: where the second chain starts
        #[setting(value("Y,…"), allows_minus, heading("Measure"))]
        pub y0: Vec<f64>,
        /// reflection: the most noise to reflect, the paper's c_m [default: all that both chains have]
        #[setting(value("C"), positive, heading("Measure"))]
        pub reflected: Option<f64>,
    }
}

choices! {
    /// The law that W1 is measured to.
    pub enum Reference {
        /// The invariant law p* of the limit, in one dimension
        Exact = "exact",
        /// A run with Gaussian noise and a fine step, to the same time
        Fine = "fine",
    }
}

choices! {
    /// How two chains share their noise.
    pub enum Coupling {
        /// E|x − y| between each chain and a fine one on the same Brownian path
        SharedPath = "shared-path",
        /// The distance over time between chains from --x0 and --y0, with reflected noise
        Reflection = "reflection",
    }
}

/// A method as a row of the grid.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MethodChoice {
    /// The method.
    pub name: MethodName,
    /// Its own κ, in place of that of the grid.
    pub covariance: Option<f64>,
}

items_as_text!(MethodChoice);

impl FromStr for MethodChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, covariance) =
            text.split_once(':').map_or((text, None), |(name, covariance)| (name, Some(covariance)));
        Ok(Self { name: name.parse()?, covariance: covariance.map(number::positive).transpose()? })
    }
}

impl MethodChoice {
    pub(super) fn named(self, name: &str) -> String {
        self.covariance.map_or(name.into(), |covariance| format!("{name}:{covariance}"))
    }
}

impl fmt::Display for MethodChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.named(&self.name.to_string()))
    }
}
