//! A colour bar in place of a legend, for many runs that one setting tells apart.

use super::rows::{JsonRow, number, words};
use crate::plot::{COLOURS, ColourBar, Panel, Scale};
use std::collections::HashMap;

/// Values that span this factor get a logarithmic bar.
const WIDE: f64 = 20.0;

/// `rows` are the settings behind each of the panel's colours. Runs that differ only in their seeds share a shade.
pub(super) fn shade_by_setting(panel: &mut Panel, rows: &[&JsonRow]) {
    if rows.len() <= COLOURS {
        return;
    }
    let mut keys: Vec<&String> =
        rows[0].keys().filter(|key| rows.iter().any(|row| row.get(*key) != rows[0].get(*key))).collect();
    let has_seeds = keys.len() > 1 && keys.iter().any(|key| *key == "seed");
    keys.retain(|key| !has_seeds || *key != "seed");
    let Some(&key) = keys.first() else { return };
    // Any others must follow it, as the steps of a fixed time follow the step size.
    let mut firsts = HashMap::new();
    for &row in rows {
        let first = *firsts.entry(row.get(key).map(words)).or_insert(row);
        if keys.iter().any(|&other| first.get(other) != row.get(other)) {
            return;
        }
    }
    let Some(values) = rows.iter().map(|row| number(row.get(key)?)).collect::<Option<Vec<f64>>>() else { return };
    let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
    let scale = if least > 0.0 && most >= WIDE * least { Scale::Log } else { Scale::Linear };
    let label = if has_seeds { format!("{key}; a curve for each seed") } else { key.clone() };
    panel.colour_bar = Some(ColourBar { label, scale, values });
    panel.series.iter_mut().for_each(|series| series.label.clear());
}
