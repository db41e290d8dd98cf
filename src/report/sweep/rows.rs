//! The settings of a sweep's runs as the rows of a table.

use crate::number::significant;
use serde_json::{Map, Value, json};
use toml::Table;

/// Settings that every table shows, even if all runs agree on them.
const ALWAYS_SHOWN: [&str; 5] = ["net", "method", "step_size", "batch", "covariance"];

pub type JsonRow = Map<String, Value>;

/// A run's settings as JSON. Scripts rely on the always-shown keys, so one that a method lacks is null.
pub fn settings_row(settings: &Table) -> JsonRow {
    let of_networks = settings.contains_key("net");
    let leading = ALWAYS_SHOWN.iter().filter(|key| of_networks || settings.contains_key(**key));
    let mut row: JsonRow = leading.map(|key| (key.to_string(), Value::Null)).collect();
    for (key, value) in settings.iter().filter(|(key, _)| *key != "model_source") {
        match value.as_table() {
            Some(inner) => row.extend(inner.iter().map(|(name, value)| (format!("{key}.{name}"), json!(value)))),
            None => drop(row.insert(key.clone(), json!(value))),
        }
    }
    row
}

/// Settings that make a run another by their absence, and what that stands for. Others are absent where they do not apply.
fn when_absent() -> JsonRow {
    let values = json!({
        "scheme": "euler", "optimizer": "sgd", "momentum": 0.0, "nesterov": false, "control_variate": "none",
        "schedule": "1", "warmup": 0, "escape": "none", "init": "none", "burn_in": "none",
        "sampling": "replacement", "label_noise": 0.0,
    });
    serde_json::from_value(values).expect("it is an object")
}

/// Removes the settings on which all rows that have them agree, and returns them. The rest become shared columns.
pub fn take_common(rows: &mut [JsonRow]) -> JsonRow {
    let all: JsonRow = rows.iter().flat_map(Map::clone).collect();
    for (key, value) in when_absent().into_iter().filter(|(key, _)| all.contains_key(key)) {
        rows.iter_mut().for_each(|row| _ = row.entry(&key).or_insert_with(|| value.clone()));
    }
    let mut common = all.clone();
    common.retain(|key, value| {
        !ALWAYS_SHOWN.contains(&key.as_str()) && rows.iter().filter_map(|row| row.get(key)).all(|other| other == value)
    });
    for row in rows {
        let columns = all.keys().filter(|key| !common.contains_key(*key));
        *row = columns.map(|key| (key.clone(), row.get(key).cloned().unwrap_or_default())).collect();
    }
    common
}

/// For each row, the settings that tell it from the others, as in `seed = 1, steps = 200`.
pub fn labels(rows: &[JsonRow]) -> Vec<String> {
    let differs = |key: &String| rows.iter().any(|row| row.get(key) != rows[0].get(key));
    let keys: Vec<&String> = rows.iter().take(1).flat_map(Map::keys).filter(|key| differs(key)).collect();
    let label = |row: &JsonRow| {
        let given = keys.iter().filter_map(|key| Some((key, row.get(*key).filter(|value| !value.is_null())?)));
        given.map(|(key, value)| format!("{key} = {}", words(value))).collect::<Vec<_>>().join(", ")
    };
    rows.iter().map(label).collect()
}

/// A setting as a label has it.
pub fn words(value: &Value) -> String {
    let text = value.to_string().replace('"', "");
    // A fraction such as 2/3.
    value.as_f64().filter(|_| value.is_f64() && text.len() > 15).map_or(text, |number| significant(number, 6))
}

/// A setting that is a number, or a list of one.
pub fn number(value: &Value) -> Option<f64> {
    match value.as_array().map(Vec::as_slice) {
        Some([only]) => only.as_f64(),
        _ => value.as_f64(),
    }
}
