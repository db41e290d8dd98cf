//! What `sample` records, and how often.

use crate::dynamics::RunningSums;
use crate::error::{Result, require};
use crate::formula::{Program, SMALL_DIMENSION, name};
use crate::particles::engine::backend::RecordGrid;
use crate::particles::engine::ensemble::{Shape, StridedPaths};
use crate::particles::engine::pool::Pooling;
use crate::particles::engine::tally::{HistogramSet, Layout};
use crate::particles::run::Setup;
use crate::settings::{Amount, Domain, Item, settings};

pub(super) const MOST_DEFAULT_RECORDS: u64 = 50;
const DEFAULT_KEPT_VALUES: u64 = 1_000_000;
const MAX_KEPT_VALUES: u64 = 1 << 32;
const MAX_PATH_VALUES: u64 = 1 << 28;
/// Records times channels.
const MAX_MOMENTS: u64 = 1 << 22;
/// The records times channels that a default stays near, if it can with a start, a middle and an end.
const DEFAULT_MOMENTS: u64 = 1 << 18;
const FEWEST_PARTS: u64 = 2;
const MAX_AVERAGES: usize = 64;
/// The bins of one set of histograms over a whole run: by default, by default where W1 is taken, and at most.
const DEFAULT_COUNTS: usize = 1 << 22;
const DEFAULT_FINE_COUNTS: usize = 1 << 24;
const MAX_COUNTS: usize = 1 << 27;
/// The default bins where W1 is taken from them, and elsewhere.
const FINE_BINS: usize = 8192;
const PLAIN_BINS: usize = 256;
const JOINT_BINS: usize = 64;

settings! {
    /// What [`sample`](crate::sample) records, and how often.
    pub struct RecordSettings {
        /// Steps between records [default: 1, 5, 10, 50, 100, …, for at most 50 of them]
        #[setting(value("STEPS"), positive)]
        pub record_every: Option<u64>,
        /// Final positions to store; moments and histograms always cover every particle [default: up to 1e6 numbers]
        #[setting(value("N|all"))]
        pub keep: Option<Amount>,
        /// Store the position of the first N particles at every record, or as --path-every says [default: 0]
        #[setting(value("N"))]
        pub paths: Option<u64>,
        /// Steps between the stored positions of --paths, which then cost no records
        #[setting(value("STEPS"), positive)]
        pub path_every: Option<u64>,
        /// Pool every later step of every chain: means, covariances, split R-hat and ESS
        #[setting(value("STEPS"))]
        pub burn_in: Option<u64>,
        /// Record the ensemble's mean of a formula; may be repeated
        #[setting(value("[NAME=]FORMULA"), allows_minus)]
        pub average: Vec<Average>,
        /// Pairs of coordinates for two-dimensional histograms [default: 0,1, up to 64 dimensions]
        #[setting(value("I,J,…"))]
        pub joint: Vec<u64>,
        /// Bins in each coordinate's histogram [default: 8192 in one dimension, else 256; fewer with many records, and no histograms above 64 dimensions]
        #[setting(value("N"), positive)]
        pub bins: Option<u64>,
        /// Leave values beyond these out of the histograms, and count them [default: bins follow the particles]
        #[setting(value("LOW,HIGH"), allows_minus)]
        pub range: Vec<f64>,
    }
}

/// A formula of the position and the time, whose mean over the particles is recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Average {
    /// Letters, digits and `_`. Without one it is named after its place: `f0`, `f1`, ….
    pub name: Option<String>,
    /// Such as `x^2`.
    pub formula: String,
}

/// The first of 1, 5, 10, 50, … that cuts a length into at most so many parts. Each divides the next.
pub(super) fn round_stride(length: u64, parts: u64) -> u64 {
    let mut ladder = (0..).map(|rung| 10u64.pow(rung / 2) * if rung % 2 == 1 { 5 } else { 1 });
    ladder.find(|stride| length.div_ceil(*stride) <= parts).unwrap_or(1)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

impl Item for Average {
    const IS_NAMED: bool = true;

    fn parse(text: &str, _: Domain) -> Result<Self, String> {
        let named = text.split_once('=').filter(|(name, formula)| is_name(name.trim()) && !formula.starts_with('='));
        Ok(Self { name: named.map(|(name, _)| name.trim().into()), formula: named.map_or(text, |both| both.1).into() })
    }

    fn stored(&self) -> toml::Value {
        self.formula.trim().into()
    }

    fn name(&self, place: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("f{place}"))
    }
}

impl RecordSettings {
    /// Each average's name and formula.
    pub(super) fn named_averages(&self) -> Result<Vec<[String; 2]>> {
        require!(self.average.len() <= MAX_AVERAGES, "--average may be given at most {MAX_AVERAGES} times");
        let mut averages: Vec<[String; 2]> = Vec::new();
        for (place, average) in self.average.iter().enumerate() {
            let name = average.name(place);
            require!(is_name(&name), "`{name}` cannot be the name of an average");
            require!(averages.iter().all(|[other, _]| *other != name), "two of --average are named `{name}`");
            averages.push([name, average.formula.trim().into()]);
        }
        Ok(averages)
    }

    /// These settings as a run's identity has them. Defaults that depend on its length stay open, since that may change.
    pub(super) fn resolve(&self, setup: &Setup) -> Self {
        let dimension = setup.model.dimension() as u64;
        let keep = self.keep.unwrap_or(Amount::Count((DEFAULT_KEPT_VALUES / dimension).max(1)));
        Self {
            keep: Some(Amount::Count(keep.out_of(setup.particles))),
            paths: self.paths.map(|paths| paths.min(setup.particles)).filter(|&paths| paths > 0),
            joint: if self.joint.is_empty() && (2..=SMALL_DIMENSION as u64).contains(&dimension) {
                vec![0, 1]
            } else {
                self.joint.clone()
            },
            ..self.clone()
        }
    }

    /// What [resolved](Self::resolve) settings keep of a program. Whatever depends on the run's length here changes only
    /// by whole factors, so that a run can be extended.
    pub(super) fn shape(
        &self,
        setup: &Setup,
        program: &Program,
        mut limits: Vec<[f64; 2]>,
        steps: u64,
        sums: Option<RunningSums>,
    ) -> Result<Shape> {
        let dimension = setup.model.dimension();
        let particles = setup.particles;
        let channels = program.channels();
        let most_rows = (MAX_MOMENTS / channels as u64).max(FEWEST_PARTS + 1);
        let (records, path_stride) = self.strides(steps, channels, most_rows);
        let rows = records.rows();
        require!(
            rows as u64 <= most_rows,
            "that is {rows} records, and this run may have {most_rows}; raise --record-every"
        );
        let keep = self.keep.map_or(0, |keep| keep.out_of(particles));
        require!(
            keep * dimension as u64 <= MAX_KEPT_VALUES,
            "--keep may store at most 2^32 numbers; statistics cover every particle anyway"
        );
        let paths = self.paths.unwrap_or(0);
        require!(paths > 0 || path_stride.is_none(), "--path-every needs --paths");
        let path_rows = RecordGrid { steps, stride: path_stride.unwrap_or(records.stride) }.rows();
        require!(
            paths.saturating_mul(path_rows.saturating_mul(dimension) as u64) <= MAX_PATH_VALUES,
            "--paths may store at most 2^28 numbers; raise --path-every, or pool the steps with --burn-in"
        );

        if !self.range.is_empty() {
            let range: Vec<f64> = self.range.iter().map(|&end| (end as f32).into()).collect();
            require!(range.len() == 2 && range[0] < range[1], "--range takes two numbers, the lower first");
            limits[..dimension].fill([range[0], range[1]]);
        }
        let affordable =
            |counts: usize, sides: u32, most: usize| most.min(1 << ((counts / rows).max(1).ilog2() / sides)).max(4);
        let bins = match (self.bins, dimension) {
            (Some(bins), _) => bins as usize,
            // One particle's place is known without bins.
            (None, 1) => affordable(DEFAULT_FINE_COUNTS, 1, if particles == 1 { 4 } else { FINE_BINS }),
            (None, _) => affordable(DEFAULT_COUNTS / dimension, 1, PLAIN_BINS),
        };
        let most_bins = (MAX_COUNTS / (rows * dimension)).min(1 << 20);
        let mut histograms = Vec::new();
        if dimension <= SMALL_DIMENSION || self.bins.is_some() {
            require!((2..=most_bins).contains(&bins), "--bins must be from 2 to {most_bins} for this many records");
            histograms.push(HistogramSet::of_each("histogram", "dimension", 0..dimension, bins));
        }
        let joint: Vec<usize> = self.joint.iter().map(|&coordinate| coordinate as usize).collect();
        let (pairs, odd) = joint.as_chunks();
        require!(
            odd.is_empty() && pairs.len() <= MAX_AVERAGES && joint.iter().all(|&coordinate| coordinate < dimension),
            "--joint takes up to {MAX_AVERAGES} pairs of coordinates, each below {dimension}"
        );
        if !pairs.is_empty() {
            let bins = [affordable(DEFAULT_COUNTS / pairs.len(), 2, JOINT_BINS); 2];
            histograms.push(HistogramSet { name: "joint".into(), axis: "pair".into(), channels: pairs.into(), bins });
        }
        if let Some(channel) = program.channel_names.find(name::PASSAGE_STEPS) {
            histograms.push(HistogramSet::of_each(
                name::PASSAGE_STEPS,
                "condition",
                channel,
                affordable(DEFAULT_COUNTS, 1, 4 * PLAIN_BINS),
            ));
        }

        let pooled = [name::POSITION, name::AVERAGE].into_iter().flat_map(|name| program.channel_names.places(name));
        Ok(Shape {
            keep,
            paths: if path_stride.is_some() { 0 } else { paths },
            strided_paths: path_stride.map(|stride| StridedPaths { particles: paths, stride }),
            pooling: self.burn_in.zip(sums).map(|(burn_in, sums)| Pooling::new(burn_in, steps, sums, pooled.collect())),
            ..Shape::new(program, dimension, records, Layout { limits, histograms })
        })
    }

    /// The records, and the stride of the paths if they have their own. Where `record_every` asks for more records than
    /// a run may have, and paths are wanted, it is theirs.
    fn strides(&self, steps: u64, channels: usize, most_rows: u64) -> (RecordGrid, Option<u64>) {
        let usual = round_stride(steps, (DEFAULT_MOMENTS / channels as u64).clamp(FEWEST_PARTS, MOST_DEFAULT_RECORDS));
        let asked = RecordGrid { steps, stride: self.record_every.unwrap_or(usual) };
        match self.path_every {
            None if self.paths.is_some() && asked.rows() as u64 > most_rows => {
                (RecordGrid { steps, stride: usual }, Some(asked.stride))
            }
            given => (asked, given),
        }
    }

    /// A warning, if the shape has fewer records than were asked for.
    pub(super) fn thinning_warning(&self, shape: &Shape) -> Option<String> {
        let asked = self.record_every.filter(|&asked| asked != shape.records.stride)?;
        Some(format!(
            "--record-every {asked} is more records than a run may have, so it is taken as --path-every {asked}, and \
             the records are {} steps apart",
            shape.records.stride
        ))
    }
}
