//! An axis: its range, its ticks, and the map from values to places along it.

use super::Scale;
use crate::number::significant;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use std::ops::Range;

/// Sub-pixel resolution: plotters places everything on whole units, so we draw this much too large.
pub(super) const OVERSAMPLING: i32 = 10;

/// Values beyond this cannot be scaled to the page without overflow.
const LARGEST: f64 = 1e300;
/// The letters that fit along an axis.
const LETTERS: f64 = 65.0;

#[derive(Clone)]
pub(super) struct PlotAxis {
    scale: Scale,
    /// In logarithms on a logarithmic axis.
    ends: Range<f64>,
    /// Of the ticks at 1, 2, 3, …, if they are not numbers.
    pub names: Vec<String>,
}

impl Scale {
    pub(crate) fn shows(self, value: f64) -> bool {
        value.abs() < LARGEST && (self == Self::Linear || value > 0.0)
    }

    fn forward(self, value: f64) -> f64 {
        if self == Self::Log { value.log10() } else { value }
    }

    fn back(self, place: f64) -> f64 {
        if self == Self::Log { 10f64.powf(place) } else { place }
    }
}

impl PlotAxis {
    /// The chosen range, or else one that holds `values` with a margin.
    pub fn new(scale: Scale, chosen: Option<Range<f64>>, values: impl Iterator<Item = f64>) -> Self {
        if let Some(range) =
            chosen.filter(|range| scale.shows(range.start) && scale.shows(range.end) && !range.is_empty())
        {
            return Self { scale, ends: scale.forward(range.start)..scale.forward(range.end), names: Vec::new() };
        }
        let places = values.filter(|value| scale.shows(*value)).map(|value| scale.forward(value));
        let (low, high) =
            places.map(|place| (place, place)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let margin = if high - low > 1e-12 * high.abs() { 0.05 * (high - low) } else { (0.05 * high.abs()).max(0.5) };
        let start = if scale == Scale::Linear && low == 0.0 && high > 0.0 { 0.0 } else { low - margin };
        Self { scale, ends: start..high + margin, names: Vec::new() }
    }

    /// This axis, so many times as long from the same start.
    pub fn stretched(&self, factor: f64) -> Self {
        let Range { start, end } = self.ends;
        Self {
            ends: start..self.scale.forward(self.scale.back(start + factor * (end - start)).min(LARGEST)),
            ..self.clone()
        }
    }

    /// 0 at the start and 1 at the end.
    pub fn share(&self, value: f64) -> f64 {
        (self.scale.forward(value) - self.ends.start) / (self.ends.end - self.ends.start)
    }

    /// The value at a [`share`](Self::share).
    pub fn at(&self, share: f64) -> f64 {
        self.scale.back(self.ends.start + share * (self.ends.end - self.ends.start))
    }

    pub fn holds(&self, value: f64) -> bool {
        self.scale.shows(value) && (-1e-9..=1.0 + 1e-9).contains(&self.share(value))
    }

    pub fn clamp(&self, value: f64) -> f64 {
        let range = self.range();
        value.clamp(range.start, range.end)
    }
}

impl Ranged for PlotAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let most = hint.max_num_points();
        let decades = self.ends.end - self.ends.start;
        if let Some(longest) = self.names.iter().map(|name| name.chars().count()).max().filter(|_| most > 0) {
            let stride = ((self.ends.end - self.ends.start) * (longest + 1) as f64 / LETTERS).ceil() as usize;
            return (1..=self.names.len()).step_by(stride).map(|place| place as f64).collect();
        }
        if self.scale == Scale::Linear || decades < 0.7 || most == 0 {
            return RangedCoordf64::from(self.range()).key_points(most);
        }
        let multiples: &[f64] = if decades < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let stride = (decades / most as f64).ceil() as usize;
        (self.ends.start.floor() as i32..=self.ends.end.ceil() as i32)
            .step_by(stride)
            .flat_map(|power| multiples.iter().map(move |multiple| multiple * 10f64.powi(power)))
            .filter(|tick| self.holds(*tick))
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.scale.back(self.ends.start)..self.scale.back(self.ends.end)
    }
}

impl ValueFormatter<f64> for PlotAxis {
    fn format_ext(&self, value: &f64) -> String {
        if let Some(name) = self.names.get((*value as usize).wrapping_sub(1)) {
            return name.clone();
        }
        let range = self.range();
        let is_zero = self.scale == Scale::Linear && value.abs() < 1e-9 * (range.end - range.start);
        significant(if is_zero { 0.0 } else { *value }, 10).replace('-', "−")
    }
}
