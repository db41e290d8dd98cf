//! `bounds`: the constants of Assumptions A and B, given or estimated from a model, and what the theorems then need.

mod process;
mod result;

pub use result::Assessment;

use crate::error::{Result, require};
use crate::number;
use crate::particles::ModelOptions;
use crate::random::Law;
use crate::store::RunSpec;
use crate::theory::{ConstantEstimate, Constants, Estimator, NoisyGradient};
use clap::Args;
use process::{Process, SAMPLES};

/// The options of `bounds`.
#[derive(Debug, Clone, Args)]
pub struct BoundsOptions {
    /// The ε̂ for which W1 ≤ 2ε̂ is wanted
    #[arg(long, default_value_t = 0.1, value_parser = number::positive)]
    pub accuracy: f64,
    #[command(flatten)]
    pub model: ModelOptions,
    /// The law of θ; Assumption B needs a bounded one
    #[arg(long, value_name = "LAW", default_value = "rademacher")]
    pub noise: Law,
    /// A factor on the noise
    #[arg(long, default_value_t = 1.0, value_parser = number::positive)]
    pub noise_scale: f64,
    /// For a finite sum, the step of the SGD whose noise is meant
    #[arg(long, default_value_t = 0.01, value_parser = number::positive)]
    pub step_size: f64,
    /// For a finite sum, its batch
    #[arg(long, default_value_t = 1, value_parser = number::positive_count)]
    pub batch: u64,
    /// How far from the origin the estimates look
    #[arg(long, default_value_t = 20.0, value_parser = number::positive)]
    pub extent: f64,
    #[command(flatten)]
    pub given: Given,
}

/// Constants that are known, and so not estimated.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Constants (any that are not given are estimated from the model)")]
pub struct Given {
    /// d
    #[arg(long, value_parser = number::positive_count)]
    pub dimension: Option<u64>,
    /// L: ∇U is L-Lipschitz
    #[arg(long, value_name = "L", value_parser = number::positive)]
    pub lipschitz: Option<f64>,
    /// L_R: the same within distance R [default: L]
    #[arg(long, value_name = "L_R", value_parser = number::non_negative)]
    pub local_lipschitz: Option<f64>,
    /// m: the strong convexity beyond distance R
    #[arg(long, value_name = "M", value_parser = number::positive, requires = "radius")]
    pub convexity: Option<f64>,
    /// R [default: the one that makes the contraction rate largest]
    #[arg(long, value_name = "R", value_parser = number::non_negative)]
    pub radius: Option<f64>,
    /// β: the bound on ‖ξ‖
    #[arg(long, value_name = "BETA", value_parser = number::positive)]
    pub noise_bound: Option<f64>,
    /// L_ξ: ξ is L_ξ-Lipschitz in x
    #[arg(long, value_name = "L_XI", value_parser = number::non_negative)]
    pub noise_lipschitz: Option<f64>,
    /// c_m: M exceeds 2·c_m·I
    #[arg(long, value_name = "C_M", value_parser = number::positive)]
    pub ellipticity: Option<f64>,
}

impl Given {
    /// Each constant's flag, and its value if it is given, in the order of [`Constants::values`].
    fn flags(&self) -> [(&'static str, Option<f64>); 8] {
        [
            ("dimension", self.dimension.map(|count| count as f64)),
            ("lipschitz", self.lipschitz),
            ("local_lipschitz", self.local_lipschitz),
            ("convexity", self.convexity),
            ("radius", self.radius),
            ("noise_bound", self.noise_bound),
            ("noise_lipschitz", self.noise_lipschitz),
            ("ellipticity", self.ellipticity),
        ]
    }
}

impl BoundsOptions {
    /// Estimates whatever is not given, and notes each assumption that the model breaks.
    pub fn assess(&self) -> Result<Assessment> {
        let (model, given) = (self.model.load()?, &self.given);
        require!((1e-9..=1e12).contains(&self.extent), "--extent must be from 1e-9 to 1e12");
        let estimates = [given.lipschitz, given.convexity, given.noise_bound, given.noise_lipschitz, given.ellipticity]
            .contains(&None);
        require!(
            !(estimates && model.definition.depends_on_time),
            "{} depends on the time t, and the theorems do not",
            model.name()
        );
        let is_unbounded = self.noise.bound().is_none() && model.definition.thetas > 0;
        let law = if is_unbounded && model.definition.noise_is_linear { Law::Rademacher } else { self.noise };
        let process = Process::new(&model, law, self.noise_scale, self.step_size, self.batch)?;
        let (estimator, mut warnings) = (Estimator { model: &process, extent: self.extent }, Vec::new());

        let mut settle = |assumption: char, given: Option<f64>, estimate: &dyn Fn() -> ConstantEstimate| {
            given.unwrap_or_else(|| {
                let finding = estimate();
                warnings.extend(finding.failure.map(|failure| format!("Assumption {assumption} fails: {failure}")));
                finding.value
            })
        };
        let lipschitz = settle('A', given.lipschitz, &|| estimator.lipschitz());
        settle('A', given.lipschitz, &|| estimator.gradient_at_origin());
        let known = Constants {
            dimension: given.dimension.map_or(process.dimension() as f64, |count| count as f64),
            lipschitz,
            local_lipschitz: given.local_lipschitz.unwrap_or(lipschitz),
            convexity: given.convexity.unwrap_or(f64::NAN),
            radius: given.radius.unwrap_or(0.0),
            noise_bound: settle('B', given.noise_bound, &|| estimator.noise_bound()),
            noise_lipschitz: settle('B', given.noise_lipschitz, &|| estimator.noise_lipschitz()),
            ellipticity: settle('B', given.ellipticity, &|| estimator.ellipticity()),
        };
        let constants =
            if given.convexity.is_some() { known } else { self.with_convexity(known, &estimator, &mut warnings) };

        if estimates {
            if is_unbounded && law != self.noise {
                warnings.push(format!("Assumption B fails: {} noise is unbounded; the constants are those of ±1 noise with the same covariance", self.noise));
            } else if is_unbounded {
                warnings.push(format!("{} is unbounded, so β holds only if the noise formula bounds it", self.noise));
            }
            if process.bias() > 5.0 {
                warnings.push("Assumption B fails: the mean of ξ is not 0".into());
            }
            if model.table.as_ref().is_some_and(|table| table.rows as usize > SAMPLES) {
                warnings.push(format!("the estimates use at most {SAMPLES} evenly spaced rows of the table"));
            }
            warnings.push(format!(
                "the estimates for {} are the worst cases that a search found within {} of the origin; the true constants can only be worse",
                model.name(),
                self.extent
            ));
        }
        let mut spec = self.spec();
        model.describe(&mut spec);
        Ok(Assessment {
            spec,
            constants,
            estimated: given.flags().map(|(_, value)| estimates && value.is_none()),
            accuracy: self.accuracy,
            warnings,
        })
    }

    /// Every R has its m. Unless R is given, this takes the pair that contracts fastest.
    fn with_convexity(&self, known: Constants, estimator: &Estimator, warnings: &mut Vec<String>) -> Constants {
        let (mut ladder, failure) = estimator.convexity(known.radius);
        ladder.truncate(if self.given.radius.is_some() { 1 } else { usize::MAX });
        let candidates = ladder
            .iter()
            .map(|&(radius, convexity)| Constants { radius, convexity, ..known })
            .filter(|one| one.convexity > 0.0);
        // R_q alone decides λ's exponent, and has a value even where the other constants leave λ none.
        let best = candidates.min_by(|a, b| {
            [a.coupling_radius(), a.radius]
                .partial_cmp(&[b.coupling_radius(), b.radius])
                .unwrap_or(a.radius.total_cmp(&b.radius))
        });
        let failure = failure.or(best.is_none().then_some("U is not strongly convex beyond this radius"));
        warnings.extend(failure.map(|failure| format!("Assumption A fails: {failure}")));
        best.unwrap_or(known)
    }

    fn spec(&self) -> RunSpec {
        let mut spec = RunSpec::new("bounds", 0, 0);
        spec.config.remove("seed");
        spec.set("noise", self.noise.to_string());
        spec.set_count("batch", self.batch);
        let always = [
            ("accuracy", self.accuracy),
            ("noise_scale", self.noise_scale),
            ("step_size", self.step_size),
            ("extent", self.extent),
        ];
        let given = self.given.flags().into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        always.into_iter().chain(given).for_each(|(flag, value)| spec.set(flag, value));
        spec
    }
}
