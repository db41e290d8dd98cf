//! The distances and rates in a result of `converge`.

use super::fit::{PowerLaw, contraction_rate};
use crate::error::Result;
use crate::particles::distance::{Distance, Distribution};
use crate::particles::ensemble::Shape;
use crate::particles::exact::{ExactLaw, Laws};
use crate::particles::relaxation;
use crate::particles::sample::is_still;
use crate::particles::tally::{Moments, Record, Tallies};
use crate::particles::uncertainty::{self, Withheld};
use crate::store::Writer;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A distance below this many floors cannot be told from none.
const CLEAR_OF_FLOOR: f64 = 3.0;
/// A chain is not mixed while it has more than this share of its distance still to move.
const STILL_TO_MOVE: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Exact,
    /// The fine run is the last ensemble.
    Fine,
    SharedPath,
    Reflection,
}

impl Measure {
    pub fn name(self) -> &'static str {
        ["exact", "fine", "shared-path", "reflection"][self as usize]
    }
}

/// The grid, whose ensembles come a row of step sizes after another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    pub measure: Measure,
    pub time: f64,
    pub step_sizes: Vec<f64>,
    pub labels: Vec<String>,
    /// For a finite sum, the κ of each cell, and that of the limit.
    pub covariances: Vec<f64>,
    pub covariance: f64,
    pub fine_step: f64,
}

impl Analysis {
    /// An ensemble that does not have all of its `particles` at the end yet gives NaN.
    /// Returns what the reader must know of the numbers.
    pub(in crate::particles) fn write(
        &self,
        file: &Writer,
        shapes: &[Shape],
        all: &[&Tallies],
        particles: u64,
        laws: &Laws,
    ) -> Result<Vec<String>> {
        let (cells, dimension) = (&all[..self.labels.len() * self.step_sizes.len()], shapes[0].dimension);
        file.text("measure", self.measure.name())?;
        file.attribute("end_time", self.time)?;
        file.series("step_size", "step_size", &self.step_sizes)?;
        file.labels("noise", "noise", &self.labels)?;
        self.grid(file, "diverged", cells.iter().map(|cell| cell.last().diverged()))?;
        if !self.covariances.is_empty() {
            self.grid(file, "covariance", self.covariances.iter().copied())?;
        }
        if matches!(self.measure, Measure::Fine | Measure::SharedPath) {
            file.attribute("fine_step", self.fine_step)?;
        }
        let is_whole = |record: &Record| record.particles == particles && particles > 0 && record.diverged() == 0;
        let finished: Vec<Option<&Tallies>> = all.iter().map(|&cell| is_whole(&cell.last()).then_some(cell)).collect();
        let (reference, cells) = (finished[all.len() - 1], &finished[..cells.len()]);

        let statistics = ["mean", "variance", "third_cumulant"].into_iter().zip([
            Moments::average,
            Moments::variance,
            Moments::third_cumulant,
        ]);
        let chains = if matches!(self.measure, Measure::Exact | Measure::Fine) { &[""][..] } else { &["", "second_"] };
        for ((chain, prefix), (name, of)) in
            chains.iter().enumerate().flat_map(|chain| statistics.clone().map(move |statistic| (chain, statistic)))
        {
            let value = |cell: Option<&Tallies>, channel: usize| {
                cell.map_or(f64::NAN, |cell| of(&cell.last().moments[chain * dimension + channel]))
            };
            let values: Vec<f64> =
                cells.iter().flat_map(|&cell| (0..dimension).map(move |channel| value(cell, channel))).collect();
            file.array(&format!("{prefix}{name}"), &[&self.axes()[..], &[("dimension", dimension)]].concat(), &values)?;
        }
        if let Some(posterior) = &laws.posterior {
            let reference = [posterior.distribution()];
            let w1 = |cell: &Option<&Tallies>| Some(sliced(&distributions((*cell)?.last())?, &reference).w1);
            self.grid(file, "posterior_w1", cells.iter().map(|cell| w1(cell).unwrap_or(f64::NAN)))?;
        }
        let withheld = match (self.measure, &laws.limit) {
            (Measure::Reflection, _) => self.write_reflection(file, shapes, cells)?,
            (Measure::SharedPath, _) => self.write_shared_path(file, cells, 2 * dimension)?,
            (_, Some(law)) => self.write_w1(file, cells, Some(vec![law.distribution()]), Some(law), None)?,
            _ => {
                file.attribute("reference_diverged", all[all.len() - 1].last().diverged())?;
                file.attribute("slices", if dimension > 1 { shapes[0].layout.binnings().count() as u64 } else { 0 })?;
                let doubt = reference.and_then(|fine| check_distance(fine).err());
                self.write_w1(file, cells, reference.and_then(|fine| distributions(fine.last())), None, doubt)?
            }
        };
        let mut findings =
            Vec::from_iter(withheld.map(|reason| format!("some distances have no standard error: {reason}")));
        if cells.iter().flatten().any(|cell| is_still(cell, chains.len() * dimension)) {
            findings.push("nothing moved in some cells: their particles end where they started".into());
        }
        Ok(findings)
    }

    fn axes(&self) -> [(&'static str, usize); 2] {
        [("noise", self.labels.len()), ("step_size", self.step_sizes.len())]
    }

    fn grid<V: hdf5::H5Type>(&self, file: &Writer, name: &str, values: impl Iterator<Item = V>) -> Result<()> {
        file.array(name, &self.axes(), &values.collect::<Vec<_>>())
    }

    /// `doubt` is why a fine run leaves every W1 without an error. Returns why some W1 has none.
    fn write_w1(
        &self,
        file: &Writer,
        cells: &[Option<&Tallies>],
        reference: Option<Vec<Distribution>>,
        law: Option<&ExactLaw>,
        doubt: Option<Withheld>,
    ) -> Result<Option<Withheld>> {
        let measure = |cell: &Option<&Tallies>| Some(sliced(&distributions((*cell)?.last())?, reference.as_ref()?));
        let distances: Vec<Distance> =
            cells.par_iter().map(|cell| measure(cell).unwrap_or(Distance::UNKNOWN)).collect();
        let at_floor: Vec<bool> =
            distances.iter().map(|one| one.w1 < (CLEAR_OF_FLOOR * one.floor).max(one.bound)).collect();
        let mut unmixed = vec![false; cells.len()];
        if let Some(law) = law {
            // A slow drift hides in the particles' noise, but not in the limit's own law.
            let start = cells.iter().flatten().find_map(|cell| distributions(cell.row(0)));
            let remaining = start.map_or(0.0, |start| relaxation::remaining(law, &start[0], self.time));
            for (place, unmixed) in unmixed.iter_mut().enumerate() {
                let row = &distances[place - place % self.step_sizes.len()..][..self.step_sizes.len()];
                let Distance { w1, floor, .. } = distances[place];
                let is_early = remaining > STILL_TO_MOVE * w1.max(CLEAR_OF_FLOOR * floor);
                *unmixed = cells[place]
                    .is_some_and(|cell| is_early || is_moving(cell, w1) || self.is_trapped(place, row, law));
            }
        }
        self.grid(file, "w1", distances.iter().map(|one| one.w1))?;
        let doubts: Vec<_> =
            cells.iter().map(|cell| doubt.or(cell.and_then(|cell| check_distance(cell).err()))).collect();
        let error = |place: usize| if doubts[place].is_some() { f64::NAN } else { distances[place].error };
        self.grid(file, "w1_error", (0..cells.len()).map(error))?;
        self.grid(file, "w1_floor", distances.iter().map(|one| one.floor))?;
        self.grid(file, "w1_bound", distances.iter().map(|one| one.bound))?;
        self.grid(file, "at_floor", at_floor.iter().copied().map(u8::from))?;
        self.grid(file, "unmixed", unmixed.iter().copied().map(u8::from))?;
        let usable =
            |place: usize| (!at_floor[place] && !unmixed[place]).then_some([distances[place].w1, error(place)]);
        self.write_slopes(file, &(0..cells.len()).map(usable).collect::<Vec<_>>())?;
        Ok(doubts.into_iter().flatten().next())
    }

    /// Chains behind a barrier do not move, but they stay far from the law whatever the step. So do those of
    /// another covariance, which are left to show it.
    fn is_trapped(&self, place: usize, row: &[Distance], law: &ExactLaw) -> bool {
        let (least, most) =
            row.iter().fold((f64::INFINITY, 0.0), |(least, most), one| (one.w1.min(least), one.w1.max(most)));
        let is_apart = self.covariances.get(place).is_some_and(|own| (own / self.covariance - 1.0).abs() > 1e-6);
        !is_apart && row.len() > 1 && least > 0.25 * law.spread() && least > 0.9 * most
    }

    fn write_shared_path(&self, file: &Writer, cells: &[Option<&Tallies>], channel: usize) -> Result<Option<Withheld>> {
        let error = |cell: &Tallies| distance_error(&cell.last().moments[channel]);
        let point = |cell: &Tallies| [cell.last().moments[channel].average(), error(cell).unwrap_or(f64::NAN)];
        let points: Vec<Option<[f64; 2]>> = cells.iter().map(|cell| cell.map(point)).collect();
        for (part, name) in ["distance", "distance_error"].into_iter().enumerate() {
            self.grid(file, name, points.iter().map(|point| point.map_or(f64::NAN, |point| point[part])))?;
        }
        self.write_slopes(file, &points)?;
        Ok(cells.iter().flatten().find_map(|cell| error(cell).err()))
    }

    /// Each cell has a distance and its error, or is left out. So is one whose error is withheld.
    fn write_slopes(&self, file: &Writer, cells: &[Option<[f64; 2]>]) -> Result<()> {
        let cells: Vec<_> =
            cells.iter().map(|cell| cell.filter(|[distance, error]| *distance > 0.0 && error.is_finite())).collect();
        let fit = |row: &[Option<[f64; 2]>]| {
            let points = row
                .iter()
                .zip(&self.step_sizes)
                .filter_map(|(cell, &step)| cell.map(|[distance, error]| [step, distance, error]));
            PowerLaw::fit(&points.collect::<Vec<_>>())
        };
        let laws: Vec<PowerLaw> = cells.chunks(self.step_sizes.len()).map(fit).collect();
        let column =
            |name, of: fn(&PowerLaw) -> f64| file.series(name, "noise", &laws.iter().map(of).collect::<Vec<_>>());
        self.grid(file, "fitted", cells.iter().map(|cell| u8::from(cell.is_some())))?;
        column("slope", |law| law.slope)?;
        column("slope_low", |law| law.interval[0])?;
        column("slope_high", |law| law.interval[1])?;
        column("factor", |law| law.factor)
    }

    /// Step sizes with fewer records than the others end in NaN.
    fn write_reflection(
        &self,
        file: &Writer,
        shapes: &[Shape],
        cells: &[Option<&Tallies>],
    ) -> Result<Option<Withheld>> {
        let (records, channel) =
            (shapes.iter().map(|shape| shape.schedule.rows()).max().unwrap_or(0), 2 * shapes[0].dimension);
        let history = |((cell, shape), step_size): ((&Option<&Tallies>, &Shape), &f64)| {
            let record = |row: usize| match cell
                .filter(|cell| row < cell.rows())
                .map(|cell| &cell.row(row).moments[channel..])
            {
                Some([distance, met]) => [
                    shape.schedule.step_of(row) as f64 * step_size,
                    distance.average(),
                    distance.standard_error(),
                    met.average(),
                    distance_error(distance).unwrap_or(f64::NAN),
                ],
                _ => [f64::NAN; 5],
            };
            (0..records).map(record).collect::<Vec<_>>()
        };
        let histories: Vec<_> = cells.iter().zip(shapes).zip(&self.step_sizes).map(history).collect();
        for (part, name) in [(0, "record_time"), (1, "distance"), (4, "distance_error"), (3, "met")] {
            let values: Vec<f64> = histories.iter().flatten().map(|record| record[part]).collect();
            file.array(name, &[self.axes()[1], ("record", records)], &values)?;
        }
        let rate = |history: &Vec<[f64; 5]>| {
            contraction_rate(
                &history.iter().map(|&[time, distance, error, ..]| [time, distance, error]).collect::<Vec<_>>(),
            )
        };
        file.series("contraction_rate", "step_size", &histories.iter().map(rate).collect::<Vec<_>>())?;
        // The last few pairs to meet always lack an error, which the summary does not show.
        Ok(None)
    }
}

/// The error of a mean distance between coupled chains, which is 0 if they never differ otherwise.
fn distance_error(distances: &Moments) -> Result<f64, Withheld> {
    uncertainty::of_mean(distances, 1.0)
        .or_else(|reason| if reason == Withheld::OneValue { Ok(0.0) } else { Err(reason) })
}

/// Whether the W1 along every slice has an error.
fn check_distance(cell: &Tallies) -> Result<(), Withheld> {
    cell.layout
        .binnings()
        .try_for_each(|binning| uncertainty::check_distance(&cell.last().moments[binning.channels[0]], 1.0))
}

/// The law along each slice; in one dimension there is one.
fn distributions(record: Record) -> Option<Vec<Distribution>> {
    record.layout.binnings().map(|binning| Distribution::binned(record, binning)).collect()
}

fn sliced(sample: &[Distribution], reference: &[Distribution]) -> Distance {
    Distance::mean(
        &sample.iter().zip(reference).map(|(sample, reference)| sample.distance(reference)).collect::<Vec<_>>(),
    )
}

/// Whether the law's last two moves, continued as a geometric series, add up to much of its distance from p*.
fn is_moving(cell: &Tallies, w1: f64) -> bool {
    let back = |rows: usize| distributions(cell.row(cell.rows().saturating_sub(1 + rows)));
    let (Some(earlier), Some(late), Some(last)) = (back(2), back(1), back(0)) else { return false };
    let (before, latest) = (sliced(&earlier, &late), sliced(&late, &last));
    let ratio = latest.w1 / before.w1;
    latest.w1 > CLEAR_OF_FLOOR * latest.floor
        && (ratio >= 1.0 || latest.w1 * ratio / (1.0 - ratio) > STILL_TO_MOVE * w1)
}
