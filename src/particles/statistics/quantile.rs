//! Quantiles with standard errors, which hold under any tail: both come from ranks alone.

use crate::particles::engine::tally::Record;

/// An interval of so many deviations of a rank gives the error.
const REACH: f64 = 1.96;
/// The particles that must lie beyond a quantile for it to have an error.
const FEWEST_BEYOND: f64 = 10.0;
/// Bins will do if they are at most this many standard errors wide.
const WIDEST_BIN: f64 = 2.0;

#[derive(Debug, Clone, Copy)]
pub struct RankEstimate {
    /// NaN if no particle is expected beyond it.
    pub value: f64,
    /// NaN if too few are.
    pub error: f64,
    /// The particles that it is taken from.
    pub count: u64,
}

/// The ranks of a quantile among `count` values, and of the ends of its interval. Value i covers ranks i to i + 1.
fn ranks(probability: f64, count: f64) -> [f64; 3] {
    let deviation = (count * probability * (1.0 - probability)).sqrt();
    [-REACH, 0.0, REACH].map(|side| (count * probability + side * deviation).clamp(0.0, count))
}

impl RankEstimate {
    /// From the values at its [`ranks`].
    fn new(probability: f64, count: f64, [low, value, high]: [f64; 3]) -> Self {
        let beyond = count * probability.min(1.0 - probability) + 1e-9;
        Self {
            value: if beyond >= 0.5 { value } else { f64::NAN },
            error: if beyond >= FEWEST_BEYOND { (high - low) / (2.0 * REACH) } else { f64::NAN },
            count: count as u64,
        }
    }
}

/// Puts the values that belong at some rising places there, with none larger before each and none smaller after it.
pub fn select(values: &mut [f64], places: &[usize]) {
    fn within(values: &mut [f64], offset: usize, places: &[usize]) {
        let Some(&middle) = places.get(places.len() / 2) else { return };
        let (below, _, above) = values.select_nth_unstable_by(middle - offset, f64::total_cmp);
        within(below, offset, &places[..places.partition_point(|&place| place < middle)]);
        within(above, middle + 1, &places[places.partition_point(|&place| place <= middle)..]);
    }
    within(values, 0, places);
}

/// Those of some values, which are reordered.
pub fn of_values(values: &mut [f64], probabilities: &[f64]) -> Vec<RankEstimate> {
    let count = values.len() as f64;
    let last = values.len().saturating_sub(1);
    let places_of = |probability| ranks(probability, count).map(|rank| (rank as usize).min(last));
    let mut places: Vec<usize> = probabilities.iter().flat_map(|&probability| places_of(probability)).collect();
    places.retain(|&place| place < values.len());
    places.sort_unstable();
    select(values, &places);
    let at = |place: usize| values.get(place).copied().unwrap_or(f64::NAN);
    probabilities
        .iter()
        .map(|&probability| RankEstimate::new(probability, count, places_of(probability).map(at)))
        .collect()
}

/// Those of a coordinate. Its histogram has every particle, and serves wherever its bins are fine enough. Elsewhere,
/// as under a heavy tail, the `kept` positions do if they tell more.
pub fn of_coordinate(
    record: Record,
    coordinate: usize,
    probabilities: &[f64],
    kept: impl FnOnce() -> Vec<f64>,
) -> Vec<RankEstimate> {
    let binning = record.layout.binnings().nth(coordinate).expect("each coordinate has a histogram");
    let [grid, _] = record.layout.grids(binning, record.moments);
    let moments = record.moments[coordinate];
    let counts = &record.counts[binning.offset..][..binning.size()];
    let mut ends = vec![moments.outside.below];
    for (bin, &count) in counts.iter().enumerate() {
        ends.push(ends[bin] + count as f64);
    }
    let at = |rank: f64| {
        let bin = ends.partition_point(|&end| end < rank.max(0.5)).wrapping_sub(1);
        let Some(&count) = counts.get(bin) else { return f64::NAN };
        let value = grid.edge(bin) + grid.width() * (rank - ends[bin]) / count as f64;
        value.max(moments.least).min(moments.most)
    };
    let width = grid.width().min(moments.most - moments.least);
    let binned =
        |&probability: &f64| RankEstimate::new(probability, moments.count, ranks(probability, moments.count).map(at));
    let mut quantiles: Vec<RankEstimate> = probabilities.iter().map(binned).collect();

    let is_fine = |quantile: &RankEstimate| width <= WIDEST_BIN * quantile.error;
    let coarse: Vec<usize> = (0..quantiles.len()).filter(|&place| !is_fine(&quantiles[place])).collect();
    if coarse.is_empty() {
        return quantiles;
    }
    let exact = of_values(&mut kept(), &coarse.iter().map(|&place| probabilities[place]).collect::<Vec<_>>());
    for (place, exact) in coarse.into_iter().zip(exact) {
        let binned = &mut quantiles[place];
        // All the particles of a bin may lie at one of its ends.
        binned.error = binned.error.hypot(width / REACH);
        if exact.count == binned.count || exact.error < binned.error || binned.value.is_nan() {
            *binned = exact;
        }
    }
    quantiles
}
