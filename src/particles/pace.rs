//! How many ticks go into a slice. That decides how soon a run can stop, and never a result.

use crate::formula::Program;
use std::time::Duration;

const SLICE_SECONDS: f64 = 0.1;
/// The instructions of a first slice, whose speed is not known yet, and how fast slices may grow from there.
const FIRST_SLICE: f64 = 2e8;
const GROWTH: f64 = 8.0;
/// A small wave takes as long as one of this many particles.
const FEWEST_BUSY: u64 = 1024;
/// The instructions of a trial for tuning, a few milliseconds of a large card, and the particles that fill one.
const TRIAL: f64 = 2e11;
const FEWEST_ON_A_CARD: u64 = 1 << 18;
/// Running particles are compacted between slices, and so a slice adds at most this share to their age.
const AGEING: f64 = 0.125;

pub struct Pace<'a> {
    program: &'a Program,
    ticks: u64,
    /// The largest wave so far, and the fewest ticks that any slice could have afforded since it began.
    particles: u64,
    slowest: u64,
    is_anyone_running: bool,
}

impl<'a> Pace<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, ticks: 1, particles: 0, slowest: u64::MAX, is_anyone_running: true }
    }

    /// Returns whether the slices before this wave say as much about it as its own will.
    pub fn begin_wave(&mut self, particles: u64) -> bool {
        self.is_anyone_running = true;
        if particles > self.particles {
            self.ticks = self.ticks_in(FIRST_SLICE, particles.max(FEWEST_BUSY));
            (self.particles, self.slowest) = (particles, u64::MAX);
            return false;
        }
        // Particles that stop make the end of a wave much faster than the start of the next.
        if self.program.running.is_some() {
            self.ticks = self.ticks.min(self.slowest);
        }
        self.program.running.is_none()
    }

    /// The length of the slice that follows so many ticks.
    pub fn ticks_after(&self, ticks: u64) -> u64 {
        if self.program.running.is_none() || !self.is_anyone_running {
            return self.ticks;
        }
        let aged = ticks + ((ticks as f64 * AGEING) as u64).max(self.program.ticks);
        self.ticks.min(aged.next_multiple_of(Program::STEPS_BETWEEN_LOOKS) - ticks)
    }

    pub fn ticks_in_trial(&self, particles: u64) -> u64 {
        self.ticks_in(TRIAL, particles.max(FEWEST_ON_A_CARD))
    }

    /// Takes note of a slice, after which so many particles may still be running.
    pub fn learn(&mut self, ticks: u64, took: Duration, running: u64) {
        self.is_anyone_running = running > 0;
        if ticks == 0 {
            return;
        }
        let affordable = ((ticks as f64 * SLICE_SECONDS / took.as_secs_f64()) as u64).max(1);
        self.slowest = self.slowest.min(affordable);
        let grown = affordable.min((ticks as f64 * GROWTH) as u64);
        self.ticks = if grown < ticks { grown } else { grown.max(self.ticks.min(affordable)) };
    }

    fn ticks_in(&self, instructions: f64, particles: u64) -> u64 {
        let tick = particles as f64 * self.program.cost() / self.program.ticks as f64;
        ((instructions / tick) as u64).max(1)
    }
}
