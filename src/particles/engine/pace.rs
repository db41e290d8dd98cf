//! How many substeps go into a slice. That decides how soon a run can stop, and never a result.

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
    substeps: u64,
    /// The largest wave so far, and the fewest substeps that any slice could have afforded since it began.
    particles: u64,
    slowest: u64,
    is_anyone_running: bool,
}

impl<'a> Pace<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, substeps: 1, particles: 0, slowest: u64::MAX, is_anyone_running: true }
    }

    /// Returns whether the slices before this wave say as much about it as its own will.
    pub fn begin_wave(&mut self, particles: u64) -> bool {
        self.is_anyone_running = true;
        if particles > self.particles {
            self.substeps = self.substeps_in(FIRST_SLICE, particles.max(FEWEST_BUSY));
            self.particles = particles;
            self.slowest = u64::MAX;
            return false;
        }
        // Particles that stop make the end of a wave much faster than the start of the next.
        if self.program.running.is_some() {
            self.substeps = self.substeps.min(self.slowest);
        }
        self.program.running.is_none()
    }

    /// The length of the slice that follows so many substeps.
    pub fn substeps_after(&self, substeps: u64) -> u64 {
        if self.program.running.is_none() || !self.is_anyone_running {
            return self.substeps;
        }
        let aged = substeps + ((substeps as f64 * AGEING) as u64).max(self.program.substeps);
        self.substeps.min(aged.next_multiple_of(Program::STEPS_BETWEEN_LOOKS) - substeps)
    }

    pub fn substeps_in_trial(&self, particles: u64) -> u64 {
        self.substeps_in(TRIAL, particles.max(FEWEST_ON_A_CARD))
    }

    /// Takes note of a slice, after which so many particles may still be running.
    pub fn learn(&mut self, substeps: u64, took: Duration, running: u64) {
        self.is_anyone_running = running > 0;
        if substeps == 0 {
            return;
        }
        let affordable = ((substeps as f64 * SLICE_SECONDS / took.as_secs_f64()) as u64).max(1);
        self.slowest = self.slowest.min(affordable);
        let grown = affordable.min((substeps as f64 * GROWTH) as u64);
        self.substeps = if grown < substeps { grown } else { grown.max(self.substeps.min(affordable)) };
    }

    fn substeps_in(&self, instructions: f64, particles: u64) -> u64 {
        let substep = particles as f64 * self.program.cost() / self.program.substeps as f64;
        ((instructions / substep) as u64).max(1)
    }
}
