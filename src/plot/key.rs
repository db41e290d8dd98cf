//! Tells series apart when there are more of them than colours.

use super::{ColourBar, Panel, Scale};

/// The colours of the palette.
pub const COLOURS: usize = 9;
/// The most labels that a key spells out.
const MOST_LISTED: usize = 60;

/// The panel as it is drawn. If its colours would repeat, a colour bar numbers them, and a note gives their labels.
pub(super) fn with_distinct_colours(panel: &Panel) -> Panel {
    let mut panel = panel.clone();
    let colours = panel.series.iter().filter_map(|series| series.colour).max().map_or(0, |last| last + 1);
    if colours <= COLOURS || panel.colour_bar.is_some() {
        return panel;
    }
    let mut labels = vec![String::new(); colours];
    for series in &mut panel.series {
        if let Some(label) = series.colour.map(|place| &mut labels[place]).filter(|label| label.is_empty()) {
            *label = std::mem::take(&mut series.label);
        }
    }
    let listed = labels.iter().zip(1..).take(MOST_LISTED).map(|(label, number)| format!("({number}) {label}"));
    let more = if colours > MOST_LISTED { format!("; and so on to ({colours})") } else { String::new() };
    panel.notes.insert(0, format!("Key: {}{more}", listed.collect::<Vec<_>>().join("; ")));
    let values = (1..=colours).map(|number| number as f64).collect();
    panel.colour_bar = Some(ColourBar { label: "number in the key".into(), scale: Scale::Linear, values });
    panel
}
