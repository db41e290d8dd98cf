//! Where a legend hides the least. Places are shares of the plotting area, from its lower left corner.

use super::axis::PlotAxis;
use super::{Mark, Panel, Series};

/// In pixels: the plotting area, a line of the legend, and the space around it.
const AREA: (f64, f64) = (420.0, 300.0);
pub(super) const LINE: f64 = 15.0;
pub(super) const GAP: f64 = 6.0;
/// The factors by which the y axis may grow to make room.
const STRETCHES: [f64; 5] = [1.0, 1.1, 1.25, 1.45, 1.7];
/// The points at which a line across the whole area is looked at.
const SAMPLES: f64 = 60.0;

pub(super) struct Legend<'a> {
    pub entries: Vec<&'a Series>,
    /// In pixels.
    pub size: (f64, f64),
    /// How far right and up it is, from 0 to 1 of the room that it has.
    pub place: (f64, f64),
}

impl<'a> Legend<'a> {
    /// Lengthens a `y` that the panel leaves open, if that clears a place.
    pub fn new(panel: &'a Panel, x: &PlotAxis, y: &mut PlotAxis) -> Option<Self> {
        let entries: Vec<&Series> = panel.series.iter().filter(|series| !series.label.is_empty()).collect();
        let letters = entries.iter().map(|series| series.label.chars().count()).max()?;
        let size = (36.0 + 6.2 * letters as f64, LINE * entries.len() as f64 + GAP);
        let width = (size.0 + 2.0 * GAP) / AREA.0;
        let height = (size.1 + 2.0 * GAP) / AREA.1;
        let ink: Vec<_> = panel.series.iter().flat_map(|series| ink(series, x, y)).collect();
        let hidden = |&(stretch, (right, up)): &(f64, (f64, f64))| {
            let left = right * (1.0 - width);
            let bottom = up * (1.0 - height);
            let covers = |at: &&(f64, f64)| {
                (left..=left + width).contains(&at.0) && (bottom..=bottom + height).contains(&(at.1 / stretch))
            };
            ink.iter().filter(covers).count()
        };
        let places = [(1.0, 1.0), (0.0, 1.0), (1.0, 0.0), (0.0, 0.0), (1.0, 0.5), (0.0, 0.5), (0.5, 1.0)];
        let at = |stretch: f64| places.map(|place| (stretch, place));
        let is_open = panel.y_range.is_none() && panel.heatmap.is_none();
        let clear = STRETCHES.into_iter().filter(|_| is_open).flat_map(at).find(|choice| hidden(choice) == 0);
        let (stretch, place) = clear.or_else(|| at(1.0).into_iter().min_by_key(hidden))?;
        *y = y.stretched(stretch);
        Some(Self { entries, size, place })
    }
}

/// Places all along a series' marks, lines and bars.
fn ink(series: &Series, x: &PlotAxis, y: &PlotAxis) -> Vec<(f64, f64)> {
    let mut ink = Vec::new();
    for (place, &point) in series.points.iter().enumerate().filter(|(_, point)| x.holds(point.0) && y.holds(point.1)) {
        let reach = series.errors.get(place).into_iter().flat_map(|error| [point.1 - error, point.1 + error]);
        let upright = reach.chain((series.mark == Mark::Bars).then_some(0.0)).map(|end| (point.0, y.clamp(end)));
        let next = series.points.get(place + 1).filter(|_| matches!(series.mark, Mark::Line | Mark::Dashed));
        for end in upright.chain(next.copied()).chain([point]).filter(|end| x.holds(end.0) && y.holds(end.1)) {
            let [from, to] = [point, end].map(|point| (x.share(point.0), y.share(point.1)));
            let looks = 1 + (SAMPLES * (to.0 - from.0).hypot(to.1 - from.1)) as usize;
            let along = |part: f64| (from.0 + part * (to.0 - from.0), from.1 + part * (to.1 - from.1));
            ink.extend((1..=looks).map(|look| along(look as f64 / looks as f64)));
        }
    }
    ink
}
