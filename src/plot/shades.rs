//! The colours of a panel, and the scale that explains them.

use super::axis::PlotAxis;
use super::key::COLOURS;
use super::{Panel, Scale, Series};
use plotters::prelude::{RGBColor, ViridisRGB};

pub(super) const GREY: RGBColor = RGBColor(55, 55, 55);
/// Okabe and Ito's colours, which stay distinct for colour-blind readers, and three more.
const PALETTE: [RGBColor; COLOURS] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(102, 51, 153),
    RGBColor(140, 86, 75),
    RGBColor(150, 150, 30),
];
/// Lines stop short of the palest yellow, which does not show on white.
const LINE_SHADES: f64 = 0.9;

/// What a colour bar shows.
pub(super) struct Shades<'a> {
    pub label: &'a str,
    pub axis: PlotAxis,
    /// Those of the series' colours; none for a heatmap.
    values: &'a [f64],
}

impl<'a> Shades<'a> {
    pub fn of(panel: &'a Panel) -> Option<Self> {
        if let Some(map) = &panel.heatmap {
            let peak = map.values.iter().copied().fold(0.0, f64::max);
            let axis = PlotAxis::new(Scale::Linear, Some(0.0..peak), std::iter::empty());
            return Some(Self { label: &map.label, axis, values: &[] });
        }
        let bar = panel.colour_bar.as_ref()?;
        let [least, most] = [f64::min, f64::max].map(|pick| bar.values.iter().copied().fold(f64::NAN, pick));
        let axis = PlotAxis::new(bar.scale, Some(least..most), bar.values.iter().copied());
        Some(Self { label: &bar.label, axis, values: &bar.values })
    }

    pub fn at(&self, value: f64) -> RGBColor {
        let share = self.axis.share(value).clamp(0.0, 1.0);
        // The root brings out where a density is thin.
        ViridisRGB::get_color(if self.values.is_empty() { 1.0 - share.sqrt() } else { LINE_SHADES * share })
    }
}

pub(super) fn colour_of(series: &Series, shades: Option<&Shades>) -> RGBColor {
    let Some(place) = series.colour else { return GREY };
    shades.and_then(|shades| Some(shades.at(*shades.values.get(place)?))).unwrap_or(PALETTE[place % COLOURS])
}
