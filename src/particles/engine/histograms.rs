//! A set of histograms at every record, with the edges of their bins.

use super::tally::{Tallies, columns};
use crate::error::Result;
use crate::store::{Loader, Location, Reader, Stored, Writer, write_array};
use ndarray::{Array2, ArrayD};

/// Histograms of one shape. The first two axes of every array are the record and the histogram.
///
/// Bin k covers [start + k·width, start + (k + 1)·width). Histograms of two coordinates have two axes of bins, and a
/// start and a width for each.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Histograms {
    /// The particles in each bin.
    pub count: ArrayD<u64>,
    /// The lowest edge.
    pub start: ArrayD<f64>,
    /// The width of a bin, which is a power of two.
    pub width: ArrayD<f64>,
    /// The particles beyond the range.
    pub outside: Array2<u64>,
}

impl Histograms {
    /// The set of this name, if it is tallied.
    pub(crate) fn of(tallies: &Tallies, name: &str) -> Option<Self> {
        let layout = &tallies.layout;
        let place = layout.histograms.iter().position(|set| set.name == name)?;
        let set = &layout.histograms[place];
        let earlier = layout.histograms[..place].iter().map(|set| set.channels.len()).sum();
        let binnings: Vec<_> = layout.binnings().skip(earlier).take(set.channels.len()).collect();
        let sides = if set.bins[1] == 1 { 1 } else { 2 };
        let counts = columns(&tallies.counts, layout.counts(), binnings[0].offset..binnings[0].offset + set.size());

        let mut grids = Vec::new();
        let mut outside = Vec::new();
        for record in tallies.iter() {
            for &binning in &binnings {
                grids.extend_from_slice(&layout.grids(binning, record.moments)[..sides]);
                let held: u64 = record.counts[binning.offset..][..binning.size()].iter().sum();
                outside.push((record.moments[binning.channels[0]].count as u64).saturating_sub(held));
            }
        }
        let outer = [tallies.rows(), binnings.len()];
        let grids = ArrayD::from_shape_vec([&outer, &[2][..sides - 1]].concat(), grids).expect("a grid for each side");
        Some(Self {
            count: ArrayD::from_shape_vec([&outer, &set.bins[..sides]].concat(), counts.into()).expect("as laid out"),
            start: grids.mapv(|grid| grid.edge(0)),
            width: grids.mapv(|grid| grid.width()),
            outside: Array2::from_shape_vec(outer, outside).expect("a count for each histogram"),
        })
    }

    /// `axis` names the second axis.
    pub(crate) fn write_to(&self, file: &Writer, group: &str, axis: &str) -> Result<()> {
        write_array(file, &format!("{group}/count"), &["time", axis, "bin", "second_bin"], self.count.view())?;
        write_array(file, &format!("{group}/start"), &["time", axis, "side"], self.start.view())?;
        write_array(file, &format!("{group}/width"), &["time", axis, "side"], self.width.view())?;
        write_array(file, &format!("{group}/outside"), &["time", axis], self.outside.view().into_dyn())
    }
}

/// Its location has the name of the second axis, and then `side` if there are two coordinates.
impl Stored for Histograms {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        self.write_to(file, &at.path(), at.axes[0])
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        let path = |name: &str| format!("{}/{name}", at.path());
        let of_grids = [&["time"], at.axes].concat();
        Ok(Self {
            count: loader.array(&path("count"), &["time", at.axes[0], "bin", "second_bin"][..2 + at.axes.len()], at)?,
            start: loader.array(&path("start"), &of_grids, at)?,
            width: loader.array(&path("width"), &of_grids, at)?,
            outside: loader.array(&path("outside"), &of_grids[..2], at)?,
        })
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        file.has(&at.path())
    }
}
