//! The numbers that a run of a sweep ends with, by name and with their standard errors.

use super::ensembles;
use super::rows::JsonRow;
use crate::error::Result;
use crate::particles::results::{EnsembleResult, SampleResult};
use crate::report::file::{self, AnyResult};
use crate::store::Reader;
use serde_json::Value;

/// What the name of a fact ends in if it is the error of another.
const ERROR_ENDINGS: [&str; 2] = ["_standard_error", "_error"];
/// Lists in a summary that do not run over the coordinates.
const OTHER_LISTS: [&str; 3] = ["probabilities", "quantiles", "quantile_standard_errors"];

/// A result of one run. Either number is NaN if it is withheld.
pub(super) struct NamedResult {
    pub name: String,
    pub value: f64,
    pub error: f64,
}

/// A name as the flags take it, which is the same for a column's heading and a summary's line.
pub(super) fn plain(name: &str) -> String {
    name.trim().replace([' ', '-'], "_")
}

/// Every number of the run's summary and of its row in the table. `name[i]` is that of a coordinate, and `name` the first.
pub(super) fn of(file: &Reader) -> Result<Vec<NamedResult>> {
    let result = AnyResult::read(file)?;
    let mut facts = file::summary(file.path())?.facts().clone();
    facts.retain(|name, _| !OTHER_LISTS.contains(&name.as_str()));
    for (name, value) in ensembles::final_values(&result) {
        facts.entry(plain(&name)).or_insert(value);
    }
    if let AnyResult::Ensemble(EnsembleResult::Sample(result)) = &result {
        add_details(result, &mut facts);
    }

    let is_error = |name: &str| {
        ERROR_ENDINGS.iter().any(|ending| name.strip_suffix(ending).is_some_and(|of| facts.contains_key(of)))
    };
    let number = |value: Option<&Value>| value.and_then(Value::as_f64).unwrap_or(f64::NAN);
    let is_numeric = |value: &Value| value.is_number() || value.is_null();
    let mut all = Vec::new();
    for (name, value) in facts.iter().filter(|(name, _)| !is_error(name)) {
        let error = ERROR_ENDINGS.iter().find_map(|ending| facts.get(&format!("{name}{ending}")));
        let mut add = |name, value, error| all.push(NamedResult { name, value: number(value), error: number(error) });
        match value {
            Value::Array(values) if values.iter().all(is_numeric) => {
                let error_at = |place: usize| error.and_then(|errors| errors.get(place));
                add(name.clone(), values.first(), error_at(0));
                for (place, value) in values.iter().enumerate() {
                    add(format!("{name}[{place}]"), Some(value), error_at(place));
                }
            }
            _ if is_numeric(value) => add(name.clone(), Some(value), error),
            _ => {}
        }
    }
    Ok(all)
}

/// What a summary has in another form, or not in full.
fn add_details(result: &SampleResult, facts: &mut JsonRow) {
    let mut add = |name: String, value: Value, error: Value| {
        facts.insert(format!("{name}_standard_error"), error);
        facts.insert(name, value);
    };
    if let Some(quantiles) = &result.quantiles {
        for (place, &probability) in quantiles.probability.iter().enumerate() {
            let name = if probability == 0.5 { "median".into() } else { format!("quantile_{probability}") };
            add(
                name,
                quantiles.quantile.column(place).to_vec().into(),
                quantiles.quantile_error.column(place).to_vec().into(),
            );
        }
    }
    if let Some(averages) = &result.averages {
        for (place, name) in averages.observable.iter().enumerate() {
            let at = (result.last_record(), place);
            add(format!("average_{name}"), averages.average[at].into(), averages.average_error[at].into());
        }
    }
    if let Some(error) = facts.remove("passage_standard_error") {
        facts.insert("mean_passage_time_standard_error".into(), error);
    }
    // Without an index, the summary has words.
    if let Some(words) = facts.get_mut("tail_index").filter(|index| index.is_string()) {
        *words = Value::Null;
    }
}
