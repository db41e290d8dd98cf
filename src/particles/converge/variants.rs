//! The rows of the grid: noise laws, numbers of draws, or methods.

use crate::error::{Context, Result, refuse, require};
use crate::method::{Method, MethodName, MethodOptions};
use crate::number;
use crate::particles::chain::Noise;
use crate::particles::dynamics::Dynamics;
use crate::particles::model::comma_separated;
use crate::particles::options::Setting;
use crate::random::Law;
use crate::store::RunSpec;
use clap::{Args, ValueEnum};
use std::fmt;
use std::str::FromStr;

/// Up to this many rows, the fine run is the limit SDE's own discretisation; beyond, it is large-noise SGD.
const MOST_ROWS_IN_FULL: u32 = 256;
const FINE_BATCH: u64 = 64;

/// A method, perhaps with a covariance of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MethodChoice {
    name: MethodName,
    covariance: Option<f64>,
}

impl FromStr for MethodChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, covariance) =
            text.split_once(':').map_or((text, None), |(name, covariance)| (name, Some(covariance)));
        let name = MethodName::from_str(name.trim(), false).map_err(|_| {
            format!("the methods are {}", comma_separated(MethodName::value_variants()).replace(',', ", "))
        })?;
        Ok(Self { name, covariance: covariance.map(number::positive).transpose()? })
    }
}

impl MethodChoice {
    fn named(self, name: &str) -> String {
        self.covariance.map_or(name.into(), |covariance| format!("{name}:{covariance}"))
    }
}

impl fmt::Display for MethodChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.named(&self.name.to_string()))
    }
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Grid")]
pub struct VariantOptions {
    /// The noise laws to compare, as `sample` names them
    #[arg(long, value_name = "LAW,…", value_delimiter = ',', default_value = "gaussian")]
    pub noise: Vec<Law>,
    /// The numbers of draws averaged in a step
    #[arg(long, value_name = "K,…", value_delimiter = ',', default_value = "1", value_parser = number::positive_count)]
    pub draws: Vec<u64>,
    /// A finite sum's methods, at --covariance or at the κ after a colon; sgd solves for its batch [default: sgd]
    #[arg(long, value_name = "METHOD[:K],…", value_delimiter = ',')]
    pub method: Vec<MethodChoice>,
    #[command(flatten)]
    pub method_options: MethodOptions,
}

impl VariantOptions {
    /// The κ of the limit that every row is compared with.
    pub(super) fn covariance(&self) -> f64 {
        self.method_options.covariance.unwrap_or(0.0)
    }

    pub(super) fn is_gaussian(&self) -> bool {
        self.noise == [Law::Gaussian]
    }

    /// Each row's label, and its chain at each step size.
    pub(super) fn resolve<'a>(
        &self,
        setting: &'a Setting,
        step_sizes: &[f64],
        spec: &mut RunSpec,
    ) -> Result<Vec<(String, Vec<Dynamics<'a>>)>> {
        let (model, mut rows) = (&setting.model, Vec::new());
        let has_method = !self.method.is_empty() || self.method_options != MethodOptions::default();
        setting.check_noise(!self.is_gaussian(), self.draws != [1], has_method)?;
        let (methods, largest) = (self.methods(setting, spec)?, step_sizes.iter().copied().fold(0.0, f64::max));
        if model.definition.thetas > 0 {
            spec.set("noise", comma_separated(&self.noise));
        }
        for choice in methods {
            for (&law, &draws) in self.noise.iter().flat_map(|law| self.draws.iter().map(move |draws| (law, draws))) {
                let words = [
                    choice.map(|choice| choice.named(&setting.name_of(choice.name))),
                    (choice.is_none() || !self.is_gaussian()).then(|| law.to_string()),
                    (self.draws != [1]).then(|| format!("K={draws}")),
                ];
                let label = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
                require!(rows.iter().all(|(other, _)| *other != label), "`{label}` is in the grid twice");
                let cell = |&step_size: &f64| {
                    let method = choice.map(|choice| {
                        self.method(choice, step_size, largest).or_input(format_args!("{choice} at step {step_size}"))
                    });
                    Ok(Dynamics {
                        model,
                        step_size,
                        noise: Noise { law, scale: setting.noise_scale, draws },
                        method: method.transpose()?,
                    })
                };
                rows.push((label, step_sizes.iter().map(cell).collect::<Result<_>>()?));
            }
        }
        Ok(rows)
    }

    fn methods(&self, setting: &Setting, spec: &mut RunSpec) -> Result<Vec<Option<MethodChoice>>> {
        let options = &self.method_options;
        if setting.model.table.is_none() {
            spec.set("draws", comma_separated(&self.draws));
            return Ok(vec![None]);
        }
        require!(
            options.covariance.is_some() || setting.model.definition.thetas > 0,
            "a finite sum needs --covariance, the κ of the limit that its methods are compared with"
        );
        let methods = if self.method.is_empty() {
            vec![MethodChoice { name: MethodName::Sgd, covariance: None }]
        } else {
            self.method.clone()
        };
        spec.set("method", comma_separated(&methods));
        options.settings().for_each(|(key, value)| spec.set(key, value));
        // At a given covariance, sgd solves for its batch and so takes no setting.
        let takes_settings = |choice: &&MethodChoice| {
            choice.name != MethodName::Sgd || choice.covariance.or(options.covariance).is_none()
        };
        let names: Vec<_> = methods.iter().filter(takes_settings).map(|choice| choice.name).collect();
        if let Some(flag) = options.unused_by(&names) {
            refuse!("--{flag} applies to none of --method {}", comma_separated(&methods));
        }
        Ok(methods.into_iter().map(Some).collect())
    }

    fn method(&self, choice: MethodChoice, step_size: f64, largest_step: f64) -> Result<Method> {
        let options = MethodOptions {
            covariance: choice.covariance.or(self.method_options.covariance),
            ..self.method_options.clone()
        };
        let Some(covariance) = options.covariance else {
            return options.restricted_to(choice.name).resolve(choice.name, step_size, 1);
        };
        let matching = step_size / covariance;
        if choice.name != MethodName::Sgd {
            // One batch for the whole row, at which at least half of the noise is the method's own.
            let batch = ((2.0 * largest_step / covariance * (1.0 - 1e-12)).ceil() as u64).clamp(2, u32::MAX.into());
            return options.restricted_to(choice.name).resolve(choice.name, step_size, batch);
        }
        if (matching - matching.round()).abs() > 1e-9 * matching || matching > u32::MAX.into() {
            refuse!(
                "its covariance is step/batch, and {covariance} would take a batch of {}",
                number::significant(matching, 6)
            );
        }
        MethodOptions::default().resolve(choice.name, step_size, matching.round() as u64)
    }

    /// The chain that stands in for the limit.
    pub(super) fn fine<'a>(&self, cell: &Dynamics<'a>, step_size: f64) -> Result<Dynamics<'a>> {
        let covariance = self.covariance();
        let method = cell.model.table.as_ref().map(|table| {
            let (name, batch) = match table.rows {
                rows if rows <= MOST_ROWS_IN_FULL => return Ok(Method::Gaussian { covariance }),
                _ if covariance == 0.0 => return Ok(Method::Sgd { batch: FINE_BATCH }),
                _ => (MethodName::LargeNoise, FINE_BATCH.max(((step_size / covariance).ceil() as u32).into())),
            };
            MethodOptions { covariance: Some(covariance), ..Default::default() }.resolve(name, step_size, batch)
        });
        Ok(Dynamics {
            step_size,
            noise: Noise { scale: cell.noise.scale, ..Noise::STANDARD },
            method: method.transpose()?,
            ..*cell
        })
    }
}
