//! Estimates the constants that are not given, and notes each assumption that the model breaks.

use super::process::{ModelNoise, SAMPLES};
use super::result::Assessment;
use super::settings::BoundsSettings;
use crate::error::{Result, require};
use crate::job::RunSpec;
use crate::particles::model::Model;
use crate::random::Law;
use crate::settings::Settings;
use crate::theory::{ConstantEstimate, Constants, Estimator, NoisyGradient};

impl BoundsSettings {
    pub fn assess(&self, model: &Model) -> Result<Assessment> {
        self.validate()?;
        let given = &self.given;
        require!((1e-9..=1e12).contains(&self.extent), "--extent must be from 1e-9 to 1e12");
        let estimates = [given.lipschitz, given.convexity, given.noise_bound, given.noise_lipschitz, given.ellipticity]
            .contains(&None);
        require!(
            !(estimates && model.definition.depends_on_time),
            "{} depends on the time t, and the theorems do not",
            model.name()
        );
        require!(self.noise.has_variance(), "--noise {} has no variance, and the theorems need one", self.noise);
        require!(
            model.definition.boundaries.is_empty(),
            "{} has walls or a periodic coordinate, and the theorems are about the whole space",
            model.name()
        );
        let is_unbounded = self.noise.bound().is_none() && model.definition.thetas > 0;
        let law = if is_unbounded && model.definition.noise_is_linear { Law::Rademacher } else { self.noise };
        model.refuse_test_data("bounds")?;
        let process = ModelNoise::new(model, law, self.noise_scale, self.step_size, self.batch)?;
        let estimator = Estimator { model: &process, extent: self.extent };
        let mut warnings = Vec::new();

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
            dimension: given.dimension.unwrap_or(process.dimension() as f64),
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
        let mut spec = RunSpec::new("bounds", 0, 0);
        model.describe(&mut spec);
        spec.add(self);
        Ok(Assessment {
            spec,
            constants,
            estimated: given.values().map(|value| estimates && value.is_none()),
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
}
