//! Takes an ensemble through its run: in waves of particles, so that memory is flat, and each wave in slices of time,
//! so that it can stop at once. The devices share each wave and keep in step, so sums are merged in a fixed order.
//!
//! The next slice is always queued before this one is tallied, so that a card never waits for the host.

use super::accumulator::{Accumulator, Wave};
use super::backend::{Array, ParticleBackend, RecordGrid, Span, Task, records_at_once};
use super::devices;
use super::ensemble::{Ensemble, Shape};
use super::loss_curve::LossMeter;
use super::pace::Pace;
use super::paths::{Observations, below};
use super::pool::Segment;
use super::real::Real;
use super::tally::{Layout, Moments, Record};
use crate::control::Control;
use crate::device::Device;
use crate::error::Result;
use crate::gpu;
use crate::job::Shard;
use std::ops::Range;

const MOST_COUNTS_IN_SLICE: usize = 1 << 22;
const MOST_RECORDS_IN_SLICE: usize = 4096;
/// Observing between the records shortens slices, so a wave that is so observed need only be this part of a full one.
const FOLLOWED_PART: u64 = 16;

/// An ensemble on some devices.
pub struct Runner<'a, T> {
    ensemble: &'a Ensemble<'a>,
    backends: Vec<Box<dyn ParticleBackend<T> + 'a>>,
    /// The slice that follows the accumulator, once the first has been taken.
    queued: Option<Slice>,
    pace: Pace<'a>,
    pub most_substeps_in_slice: u64,
    pub loss_meter: Option<LossMeter<'a>>,
}

/// A stretch of time of one wave.
struct Slice {
    wave: Range<u64>,
    substeps: Range<u64>,
    span: Span,
    /// The steps at which the wave is observed, and those of them that the slice has.
    grid: RecordGrid,
    rows: Range<usize>,
    /// The segment of a pooled run that it lies in.
    segment: Option<Segment>,
    /// Whether the time of the slice before this one tells how long those after it will take.
    is_like_the_last: bool,
}

/// The tallies of some records on one backend.
pub struct SpanTallies {
    pub moments: Vec<Moments>,
    pub counts: Vec<u32>,
}

impl<'a, T: Real> Runner<'a, T> {
    pub fn new(ensemble: &'a Ensemble<'a>, devices: &[Device], control: &Control) -> Result<Self> {
        let task = Task { program: ensemble.program, table: ensemble.table, seed: ensemble.seed };
        Ok(Self::on(
            ensemble,
            devices.iter().map(|device| devices::open(device, task, control)).collect::<Result<_>>()?,
        ))
    }

    /// The backends must have the ensemble's task.
    pub fn on(ensemble: &'a Ensemble<'a>, backends: Vec<Box<dyn ParticleBackend<T> + 'a>>) -> Self {
        Self {
            ensemble,
            backends,
            queued: None,
            pace: Pace::new(ensemble.program),
            most_substeps_in_slice: u64::MAX,
            loss_meter: None,
        }
    }

    /// Works for about a tenth of a second, on an accumulator that is not finished and that nothing else changes. How it is
    /// sliced changes no result.
    pub fn slice(&mut self, accumulator: &mut Accumulator<T>) -> Result<()> {
        let ensemble @ Ensemble { program, shape, particles, .. } = self.ensemble;
        let slice = match self.queued.take() {
            Some(slice) => slice,
            None => {
                let first = particles.start + accumulator.done;
                let wave = accumulator.wave.take().unwrap_or_else(|| self.wave_from(first, accumulator));
                self.begin_wave(first, &wave, accumulator)?
            }
        };
        let ends_wave = slice.substeps.end == shape.records.steps * program.substeps;
        let ended_segment =
            slice.segment.as_ref().filter(|segment| slice.substeps.end == segment.steps.end * program.substeps);
        self.queued = match slice.wave.end {
            // The wave is loaded again once its sums have been taken.
            _ if !ends_wave && ended_segment.is_some() => None,
            _ if !ends_wave => Some(self.continue_wave(&slice)?),
            next if next < particles.end => {
                Some(self.begin_wave(next, &self.wave_from(next, accumulator), accumulator)?)
            }
            _ => None,
        };

        let (places, records): (Vec<_>, Vec<_>) = shape.records.among(slice.grid, slice.rows.clone()).unzip();
        let measured = self.loss_meter.as_ref().map_or(0, |meter| meter.particles_for(&records));
        let read_of = |part: &Range<u64>| below(part, shape.paths.max(shape.followed()).max(measured));
        let parts = self.parts(&slice.wave);
        let results = self.on_each(&parts, |backend, part| {
            let stepping = gpu::range("advance particles");
            let effort = backend.wait()?;
            drop(stepping);
            let _range = gpu::range("tally records");
            let observed = read(backend, Array::Observed, slice.rows.len() * program.channels(), read_of(part))?;
            Ok((effort, SpanTallies::of(backend, &shape.layout, &places)?, observed))
        })?;
        if self.queued.as_ref().is_some_and(|next| next.is_like_the_last) {
            let efforts = results.iter().map(|result| result.0);
            let took = efforts.clone().map(|effort| effort.took).max().unwrap_or_default();
            self.pace.learn(
                slice.substeps.end - slice.substeps.start,
                took,
                efforts.map(|effort| effort.running).sum(),
            );
        }

        let _range = gpu::range("merge tallies");
        accumulator.pool.iter_mut().for_each(|pool| pool.fit_wave(&slice.wave));
        for ((_, tallies, values), part) in results.iter().zip(&parts) {
            tallies.add_to(accumulator, &shape.layout, part, &records);
            let channels = program.channels();
            let seen = Observations { values, grid: slice.grid, rows: &slice.rows, channels, particles: read_of(part) };
            for (set, paths) in shape.path_sets().iter().zip(&mut accumulator.paths) {
                set.fill(paths, ensemble.particles.start, part, seen);
            }
            if let Some((pool, segment)) = accumulator.pool.as_mut().zip(slice.segment.as_ref()) {
                pool.trace(segment, slice.wave.start, part, seen);
            }
            if let Some((meter, tally)) = self.loss_meter.as_mut().zip(accumulator.losses.as_mut()) {
                meter.add(part, seen, tally)?;
            }
        }
        let particles = slice.wave.end - slice.wave.start;
        let mut state = Vec::new();
        if let Some((pool, segment)) = accumulator.pool.as_mut().zip(ended_segment) {
            state = self.state_of(&slice.wave)?;
            pool.collect(segment, &mut state, particles as usize);
        }
        accumulator.wave = (!ends_wave).then_some(Wave { particles, substeps: Some(slice.substeps.end), state });
        if ends_wave { self.finish_wave(&parts, accumulator) } else { Ok(()) }
    }

    /// Copies the state of the particles under way into the accumulator.
    pub fn save(&mut self, accumulator: &mut Accumulator<T>) -> Result<()> {
        let (Some(wave), Some(next)) = (&mut accumulator.wave, &self.queued) else { return Ok(()) };
        wave.state = self.state_of(&next.wave.clone())?;
        Ok(())
    }

    /// That of a wave after the slice that was last waited for: [field][particle].
    fn state_of(&mut self, wave: &Range<u64>) -> Result<Vec<T>> {
        let fields = self.ensemble.program.fields;
        let parts = self.parts(wave);
        let states = self.on_each(&parts, |backend, part| backend.read(Array::State, fields, below(part, u64::MAX)))?;
        let field = |field| states.iter().flat_map(move |state| state.chunks(state.len() / fields).nth(field));
        Ok((0..fields).flat_map(field).collect::<Vec<_>>().concat())
    }

    /// The wave that begins with this particle, before it has run.
    fn wave_from(&self, first: u64, accumulator: &Accumulator<T>) -> Wave<T> {
        let Ensemble { program, shape, particles, starts, .. } = self.ensemble;
        let mut room = self.backends[0].capacity().particles * self.backends.len() as u64;
        if first < shape.followed() {
            room = (shape.followed() - first).clamp(room / FOLLOWED_PART, room);
        }
        let count = room.min(particles.end - first).min((1 << 32) - first % (1 << 32)) as usize;
        let gather = |fields: &[usize], value: &dyn Fn(usize, usize) -> T| {
            let mut state = vec![T::of(0.0); program.fields * count];
            for (place, field) in fields.iter().enumerate() {
                state[field * count..][..count]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(particle, slot)| *slot = value(particle, place));
            }
            state
        };
        let state = match accumulator.origin {
            Some(_) => gather(&program.lasting, &|particle, place| {
                accumulator.kept[((first - particles.start) as usize + particle) * shape.lasting + place]
            }),
            None if starts.is_empty() => Vec::new(),
            None => gather(&program.lasting[..shape.dimension], &|particle, place| {
                T::of(starts[((first as usize + particle) * shape.dimension + place) % starts.len()])
            }),
        };
        Wave { particles: count as u64, substeps: accumulator.origin.map(|step| step * program.substeps), state }
    }

    /// Loads a wave, and queues its next slice.
    fn begin_wave(&mut self, first: u64, wave: &Wave<T>, accumulator: &Accumulator<T>) -> Result<Slice> {
        let _range = gpu::range("load particles");
        let numbers = first..first + wave.particles;
        let is_like_the_last = self.pace.begin_wave(wave.particles);
        let parts = self.parts(&numbers);
        let instructions = self.sure_instructions(accumulator);
        let column = wave.particles.div_ceil(parts.len() as u64);
        let trial = self.plan(&numbers, wave.substeps, self.pace.substeps_in_trial(column));
        let slice = self.plan(&numbers, wave.substeps, self.pace.substeps_after(wave.substeps.unwrap_or(0)));
        self.on_each(&parts, |backend, part| {
            let places = (part.start - first) as usize..(part.end - first) as usize;
            let own: Vec<T> =
                wave.state.chunks(wave.particles as usize).flat_map(|field| &field[places.clone()]).copied().collect();
            backend.load(part.clone(), (!own.is_empty()).then_some(&own))?;
            backend.tune(&trial.span, trial.rows.len(), instructions)?;
            backend.queue(&slice.span, slice.rows.len())
        })?;
        Ok(Slice { is_like_the_last, ..slice })
    }

    /// Queues the slice after one that does not end its wave.
    fn continue_wave(&mut self, last: &Slice) -> Result<Slice> {
        let slice = self.plan(&last.wave, Some(last.substeps.end), self.pace.substeps_after(last.substeps.end));
        let busy = self.parts(&slice.wave).len();
        self.backends[..busy].iter_mut().try_for_each(|backend| backend.queue(&slice.span, slice.rows.len()))?;
        Ok(slice)
    }

    /// Up to so many substeps of a wave, from its start or after some, as far as there is room for their records.
    fn plan(&self, wave: &Range<u64>, after: Option<u64>, substeps: u64) -> Slice {
        let program = self.ensemble.program;
        let shape @ Shape { layout, pooling, .. } = self.ensemble.shape;
        let grid = shape.observed_from(wave.start);
        let rows_to_a_record = (shape.records.stride / grid.stride) as usize;
        let column = (wave.end - wave.start).div_ceil(self.backends.len() as u64) as usize;
        let capacity = self.backends[0].capacity();
        let records = (capacity.observed / (column * program.channels()))
            .min(records_at_once(program, column, capacity.work))
            .min((MOST_COUNTS_IN_SLICE / layout.counts().max(1)).max(1).saturating_mul(rows_to_a_record))
            .clamp(1, MOST_RECORDS_IN_SLICE);
        let first_row = after.map_or(0, |substeps| grid.rows_by(substeps / program.substeps));
        let last_record = grid.step_of(first_row + records - 1) * program.substeps;
        let from = after.unwrap_or(0);
        let segment = pooling.as_ref().map(|pooling| pooling.segment_after(from / program.substeps));
        let latest =
            segment.as_ref().map_or(last_record, |segment| last_record.min(segment.steps.end * program.substeps));
        let to = latest.min(from.saturating_add(substeps.min(self.most_substeps_in_slice)));
        let (span, rows) = Span::new(grid, program.substeps, after, to);
        Slice { wave: wave.clone(), substeps: from..to, span, grid, rows, segment, is_like_the_last: true }
    }

    /// What is left for each device, unless particles may stop at any time.
    fn sure_instructions(&self, accumulator: &Accumulator<T>) -> f64 {
        let ensemble @ Ensemble { program, shape, .. } = self.ensemble;
        let steps = ensemble.count() as f64 * shape.records.steps as f64 - accumulator.progress(ensemble);
        if program.running.is_some() { 0.0 } else { steps * program.cost() / self.backends.len() as f64 }
    }

    fn finish_wave(&mut self, parts: &[Range<u64>], accumulator: &mut Accumulator<T>) -> Result<()> {
        let _range = gpu::range("keep positions");
        let Ensemble { program, shape, .. } = self.ensemble;
        accumulator.pool.iter_mut().for_each(|pool| pool.fit_wave(&(0..0)));
        let states =
            self.on_each(parts, |backend, part| read(backend, Array::State, program.fields, below(part, shape.keep)))?;
        for (state, part) in states.iter().zip(parts) {
            let kept = below(part, shape.keep);
            let rows =
                (0..kept).flat_map(|particle| program.lasting.iter().map(move |field| state[field * kept + particle]));
            match accumulator.origin {
                Some(_) => accumulator.kept[accumulator.done as usize * shape.lasting..]
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(old, new)| *old = new),
                None => accumulator.kept.extend(rows),
            }
            accumulator.done += part.end - part.start;
        }
        Ok(())
    }

    /// The particles of a wave that each backend holds, for those that hold any.
    fn parts(&self, wave: &Range<u64>) -> Vec<Range<u64>> {
        let particles = wave.end - wave.start;
        let count = (self.backends.len() as u64).min(particles) as u32;
        let shares = (0..count).map(|index| Shard { index, count }.share(particles));
        shares.map(|share| wave.start + share.start..wave.start + share.end).collect()
    }

    /// Has each backend do something with its part, side by side.
    fn on_each<R: Send>(
        &mut self,
        parts: &[Range<u64>],
        work: impl Fn(&mut dyn ParticleBackend<T>, &Range<u64>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        std::thread::scope(|scope| {
            let mut busy = self.backends.iter_mut().zip(parts);
            let work = &work;
            let own = busy.next();
            let others: Vec<_> =
                busy.map(|(backend, part)| scope.spawn(move || work(backend.as_mut(), part))).collect();
            let joined =
                others.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            own.map(|(backend, part)| work(backend.as_mut(), part)).into_iter().chain(joined).collect()
        })
    }
}

/// [`ParticleBackend::read`], where there may be nothing to read.
fn read<T: Real>(
    backend: &mut dyn ParticleBackend<T>,
    array: Array,
    columns: usize,
    particles: usize,
) -> Result<Vec<T>> {
    if columns * particles == 0 { Ok(Vec::new()) } else { backend.read(array, columns, particles) }
}

impl SpanTallies {
    /// Of the rows at these rising places in the span that the backend last finished.
    pub fn of<T: Real>(backend: &mut dyn ParticleBackend<T>, layout: &Layout, places: &[usize]) -> Result<Self> {
        let mut tallies = Self { moments: Vec::new(), counts: Vec::new() };
        let Some(last) = places.last() else { return Ok(tallies) };
        let channels = layout.limits.len();
        let columns = (last + 1) * channels;
        let sums = backend.sums(columns, &layout.limits)?;
        let chunks = sums.len() / columns;
        let merged =
            |chunks: &[_]| chunks.iter().map(|&sums| Moments::from(sums)).fold(Moments::default(), Moments::merged);
        let of_row = |place: &usize| sums[place * channels * chunks..].chunks(chunks).take(channels).map(merged);
        tallies.moments = places.iter().flat_map(of_row).collect();
        if layout.counts() > 0 {
            tallies.counts =
                backend.counts(&layout.frames(&tallies.moments, places), places.len() * layout.counts())?;
        }
        Ok(tallies)
    }

    fn add_to<T>(&self, accumulator: &mut Accumulator<T>, layout: &Layout, part: &Range<u64>, rows: &[usize]) {
        let channels = layout.limits.len();
        let counts = layout.counts();
        for (record, &row) in rows.iter().enumerate() {
            let moments = &self.moments[record * channels..][..channels];
            let counts = &self.counts[record * counts..][..counts];
            accumulator.tallies.add(row, Record { layout, particles: part.end - part.start, moments, counts });
        }
    }
}
