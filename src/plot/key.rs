//! Tells series apart when a legend cannot: there are more of them than colours, or their labels are too long.

use super::{ColourBar, Panel, Scale};

/// The colours of the palette.
pub const COLOURS: usize = 9;
/// The most labels that a key spells out, and the most letters that a legend has room for.
const MOST_LISTED: usize = 60;
const MOST_LETTERS: usize = 58;

/// Numbers the series of such panels, and returns the keys to those numbers. Panels share a key where they can.
pub(super) fn number_crowded(panels: &mut [Panel]) -> Vec<String> {
    let mut keys: Vec<(String, Vec<&str>)> = Vec::new();
    for panel in panels {
        let Some(key) = number_colours(panel).or_else(|| number_labels(panel)).map(spelt_out) else { continue };
        match keys.iter_mut().find(|(known, _)| *known == key) {
            Some((_, titles)) => titles.push(&panel.title),
            None => keys.push((key, vec![&panel.title])),
        }
    }
    keys.into_iter().map(|(key, titles)| format!("Key to {}: {key}", titles.join(", "))).collect()
}

/// If colours would repeat, gives the panel a colour bar, and takes a label for each colour.
fn number_colours(panel: &mut Panel) -> Option<Vec<String>> {
    let colours = panel.series.iter().filter_map(|series| series.colour).max()? + 1;
    if colours <= COLOURS || panel.colour_bar.is_some() {
        return None;
    }
    let mut labels = vec![String::new(); colours];
    for series in &mut panel.series {
        if let Some(label) = series.colour.map(|place| &mut labels[place]).filter(|label| label.is_empty()) {
            *label = std::mem::take(&mut series.label);
        }
    }
    let values = (1..=colours).map(|number| number as f64).collect();
    panel.colour_bar = Some(ColourBar { label: "number in the key".into(), scale: Scale::Linear, values });
    Some(labels)
}

/// If a label is too long, takes them all and leaves their numbers.
fn number_labels(panel: &mut Panel) -> Option<Vec<String>> {
    let is_long = panel.series.iter().any(|series| series.label.chars().count() > MOST_LETTERS);
    let labelled = panel.series.iter_mut().filter(|series| !series.label.is_empty()).zip(1..);
    is_long
        .then(|| labelled.map(|(series, number)| std::mem::replace(&mut series.label, format!("({number})"))).collect())
}

fn spelt_out(labels: Vec<String>) -> String {
    let listed = labels.iter().zip(1..).take(MOST_LISTED).map(|(label, number)| format!("({number}) {label}"));
    let more = (labels.len() > MOST_LISTED).then(|| format!("and so on to ({})", labels.len()));
    listed.chain(more).collect::<Vec<_>>().join("; ")
}
