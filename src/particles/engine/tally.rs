//! What is kept of an ensemble at each record: moments and histograms that merge in any order.
//!
//! A histogram's bins are the narrowest multiples of a power of two that hold its values. Coarser such grids contain
//! finer ones, so no range has to be known beforehand, and counts do not depend on how the particles were split.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::Range;

/// The particles whose sums are taken together; `kernels/particles/tally.cu` has the same number.
pub const CHUNK: usize = 32_768;

/// What a backend reports of the finite values in a chunk of a column.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Sums {
    pub count: f64,
    /// The middle of the values, and the sums of three powers of their offsets from it.
    pub shift: f64,
    pub powers: [f64; 3],
    pub least: f64,
    pub most: f64,
    pub outside: Outside,
}

/// The values beyond a channel's limits, and their summed distances from those.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Outside {
    pub below: f64,
    pub above: f64,
    pub shortfall: f64,
    pub excess: f64,
}

/// The finite values of one channel at one record.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sums of squared and cubed deviations from the mean.
    pub squares: f64,
    pub cubes: f64,
    pub least: f64,
    pub most: f64,
    pub outside: Outside,
}

impl From<Sums> for Moments {
    fn from(Sums { count, shift, powers: [first, second, third], least, most, outside }: Sums) -> Self {
        let offset = first / count;
        let squares = second - offset * first;
        let cubes = third - 3.0 * offset * second + 2.0 * offset * offset * first;
        Self { count, mean: shift + offset, squares: squares.max(0.0), cubes, least, most, outside }
    }
}

impl Moments {
    /// The union, by the formulas of Chan, Golub and LeVeque.
    pub fn merged(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if other.count == 0.0 { self } else { other };
        }
        let count = self.count + other.count;
        let gap = other.mean - self.mean;
        let mine = self.count / count;
        let theirs = other.count / count;
        let between = gap * gap * count * mine * theirs;
        let skew = gap * (between * (mine - theirs) + 3.0 * (mine * other.squares - theirs * self.squares));
        let near = self.outside;
        let far = other.outside;
        Self {
            count,
            mean: self.mean + gap * theirs,
            squares: self.squares + other.squares + between,
            cubes: self.cubes + other.cubes + skew,
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            outside: Outside {
                below: near.below + far.below,
                above: near.above + far.above,
                shortfall: near.shortfall + far.shortfall,
                excess: near.excess + far.excess,
            },
        }
    }

    /// The mean, which is NaN without values, like the rest.
    pub fn average(&self) -> f64 {
        if self.count > 0.0 { self.mean } else { f64::NAN }
    }

    pub fn variance(&self) -> f64 {
        self.squares / self.count
    }

    pub fn third_cumulant(&self) -> f64 {
        self.cubes / self.count
    }

    pub fn standard_error(&self) -> f64 {
        (self.variance() / (self.count - 1.0).max(1.0)).sqrt()
    }
}

/// Bin i is [(first + i)·2^power, (first + i + 1)·2^power).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grid {
    power: i32,
    first: i64,
}

impl Grid {
    /// The finest grid of at least two `bins` that holds the values within `limits`. One bin stands for no axis.
    fn new(moments: &Moments, [low, high]: [f64; 2], bins: usize) -> Self {
        if bins == 1 {
            return Self { power: 0, first: 0 };
        }
        let least = moments.least.clamp(low, high);
        let most = moments.most.clamp(low, high);
        // Below this, bin numbers would not be exact, or the scale would not fit f32.
        let finest = (libm::ilogb(least.abs().max(most.abs())).saturating_sub(40)).max(-100);
        let hopeless = libm::ilogb((most / 2.0 - least / 2.0) / bins as f64);
        let number = |value: f64, power: i32| libm::scalbn(value, -power).floor() as i64;
        let fits = |&power: &i32| number(most, power) - number(least, power) < bins as i64;
        let power = (finest.max(hopeless)..).find(fits).unwrap_or(finest);
        Self { power, first: number(least, power) }
    }

    pub fn width(self) -> f64 {
        libm::scalbn(1.0, self.power)
    }

    pub fn edge(self, bin: usize) -> f64 {
        (self.first + bin as i64) as f64 * self.width()
    }

    /// The bin of a coarser grid that holds `bin`.
    fn within(self, coarser: Self, bins: usize, bin: usize) -> usize {
        let number = (self.first + bin as i64) >> (coarser.power - self.power).clamp(0, 63);
        (number - coarser.first).clamp(0, bins as i64 - 1) as usize
    }
}

/// HistogramSet of one shape, stored together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistogramSet {
    /// The group in the result file, and the name of the axis along `channels`.
    pub name: String,
    pub axis: String,
    /// The channels of each histogram's two axes.
    pub channels: Vec<[usize; 2]>,
    /// The second is 1 for a histogram of one channel.
    pub bins: [usize; 2],
}

impl HistogramSet {
    pub fn of_each(name: &str, axis: &str, channels: Range<usize>, bins: usize) -> Self {
        Self { name: name.into(), axis: axis.into(), channels: channels.map(|one| [one; 2]).collect(), bins: [bins, 1] }
    }

    pub fn size(&self) -> usize {
        self.channels.len() * self.bins[0] * self.bins[1]
    }
}

/// What is tallied at each record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// For each channel, the values that histograms may hold. Both limits are exact in f32.
    #[serde(with = "super::repeats")]
    pub limits: Vec<[f64; 2]>,
    pub histograms: Vec<HistogramSet>,
}

/// Where one histogram is among a record's counts.
#[derive(Debug, Clone, Copy)]
pub struct Binning {
    pub channels: [usize; 2],
    pub bins: [usize; 2],
    pub offset: usize,
}

impl Binning {
    pub fn size(&self) -> usize {
        self.bins[0] * self.bins[1]
    }
}

/// One axis of a histogram, as a backend needs it: a value's bin is ⌊value·scale⌋ − first.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// The extremes of the values to count.
    pub low: f64,
    pub high: f64,
    pub scale: f64,
    pub first: f64,
    pub column: u32,
    pub bins: u32,
}

/// One histogram for a backend to count.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    pub axes: [Axis; 2],
    pub offset: u64,
}

impl Layout {
    pub const UNLIMITED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

    pub fn counts(&self) -> usize {
        self.histograms.iter().map(HistogramSet::size).sum()
    }

    pub fn binnings(&self) -> impl Iterator<Item = Binning> {
        let all = self.histograms.iter().flat_map(|set| set.channels.iter().map(|&channels| (channels, set.bins)));
        all.scan(0, |end, (channels, bins)| {
            let binning = Binning { channels, bins, offset: *end };
            *end += binning.size();
            Some(binning)
        })
    }

    /// `moments` are those of one record.
    pub fn grids(&self, binning: Binning, moments: &[Moments]) -> [Grid; 2] {
        [0, 1].map(|axis| {
            let channel = binning.channels[axis];
            Grid::new(&moments[channel], self.limits[channel], binning.bins[axis])
        })
    }

    /// Every histogram of records with these moments, which were observed at these places in a span.
    pub fn frames(&self, moments: &[Moments], places: &[usize]) -> Vec<Frame> {
        let channels = self.limits.len();
        let counts = self.counts();
        let frame = |record: usize, moments: &[Moments], binning: Binning| {
            let grids = self.grids(binning, moments);
            let axes = [0, 1].map(|axis| {
                let channel = binning.channels[axis];
                Axis {
                    low: self.limits[channel][0].max(moments[channel].least),
                    high: self.limits[channel][1].min(moments[channel].most),
                    scale: 1.0 / grids[axis].width(),
                    first: grids[axis].first as f64,
                    column: (places[record] * channels + channel) as u32,
                    bins: binning.bins[axis] as u32,
                }
            });
            Frame { axes, offset: (record * counts + binning.offset) as u64 }
        };
        let records = moments.chunks(channels).enumerate();
        records
            .flat_map(|(record, moments)| self.binnings().map(move |binning| frame(record, moments, binning)))
            .collect()
    }
}

/// Some particles at one record.
#[derive(Clone, Copy)]
pub struct Record<'a, Count = u64> {
    pub layout: &'a Layout,
    /// How many there are, diverged or not.
    pub particles: u64,
    pub moments: &'a [Moments],
    pub counts: &'a [Count],
}

impl Record<'_> {
    /// The first channel is finite unless the particle has diverged.
    pub fn diverged(&self) -> u64 {
        self.particles.saturating_sub(self.moments[0].count as u64)
    }
}

/// The records of a run.
#[derive(Debug, Clone)]
pub struct Tallies {
    pub layout: Layout,
    pub particles: Vec<u64>,
    pub moments: Vec<Moments>,
    pub counts: Vec<u64>,
}

impl Tallies {
    pub fn new(layout: Layout, rows: usize) -> Self {
        let moments = vec![Moments::default(); rows * layout.limits.len()];
        let counts = vec![0; rows * layout.counts()];
        Self { layout, particles: vec![0; rows], moments, counts }
    }

    pub fn rows(&self) -> usize {
        self.particles.len()
    }

    pub fn row(&self, row: usize) -> Record<'_> {
        let channels = self.layout.limits.len();
        let counts = self.layout.counts();
        Record {
            layout: &self.layout,
            particles: self.particles[row],
            moments: &self.moments[row * channels..][..channels],
            counts: &self.counts[row * counts..][..counts],
        }
    }

    pub fn last(&self) -> Record<'_> {
        self.row(self.rows() - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.rows()).map(|row| self.row(row))
    }

    /// Adds more particles to a row. Their histograms may have more bins than ours.
    pub fn add<Count: Copy + Into<u64>>(&mut self, row: usize, more: Record<Count>) {
        let channels = self.layout.limits.len();
        let counts = self.layout.counts();
        let moments = &mut self.moments[row * channels..][..channels];
        let counts = &mut self.counts[row * counts..][..counts];
        let before = moments.to_vec();
        moments.iter_mut().zip(more.moments).for_each(|(ours, theirs)| *ours = ours.merged(*theirs));
        for (ours, theirs) in self.layout.binnings().zip(more.layout.binnings()) {
            let old = self.layout.grids(ours, &before);
            let new = self.layout.grids(ours, moments);
            let target = &mut counts[ours.offset..][..ours.size()];
            if old != new && self.particles[row] > 0 {
                let moved = target.to_vec();
                target.fill(0);
                pour((&moved, ours, old), (target, ours, new));
            }
            let source = &more.counts[theirs.offset..][..theirs.size()];
            pour((source, theirs, more.layout.grids(theirs, more.moments)), (target, ours, new));
        }
        self.particles[row] += more.particles;
    }
}

/// Adds counts to those of a grid that is no finer.
fn pour<Count: Copy + Into<u64>>(
    (source, from, fine): (&[Count], Binning, [Grid; 2]),
    (target, to, coarse): (&mut [u64], Binning, [Grid; 2]),
) {
    let bin = |axis: usize, bin| fine[axis].within(coarse[axis], to.bins[axis], bin);
    if from.bins[1] == 1 {
        return source.iter().enumerate().for_each(|(place, &count)| target[bin(0, place)] += count.into());
    }
    for (row, counts) in source.chunks(from.bins[1]).enumerate() {
        let target = &mut target[bin(0, row) * to.bins[1]..];
        counts.iter().enumerate().for_each(|(column, &count)| target[bin(1, column)] += count.into());
    }
}

/// Some columns of a row-major array.
pub fn columns<T: Copy>(array: &[T], width: usize, taken: Range<usize>) -> Cow<'_, [T]> {
    match taken.len() == width {
        true => array.into(),
        false => array.chunks(width).flat_map(|row| &row[taken.clone()]).copied().collect(),
    }
}
