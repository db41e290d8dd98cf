//! The buffers of a program's loops, and their places in its working memory.

use super::kinds::{LOOP_AXES, Loop, LoopShape, PADDING, PARTICLE, ROW, Strided};
use std::ops::Range;
use std::sync::Arc;

/// How a backend wants its loops.
#[derive(Debug, Clone, Copy)]
pub struct LoopTiling {
    /// The particles that are advanced together. No sum's order depends on it.
    pub particles: usize,
    /// About how many values the rows of a tile should take.
    pub tile_values: usize,
    /// The fewest rows that a tile should have, if they are not very wide.
    pub shortest_tile: usize,
    /// Unused places after each tile's rows.
    pub skew: usize,
}

/// Where a buffer is: in the working memory, or among the constants if it has their values.
#[derive(Debug, Clone)]
pub struct Allotment {
    pub places: Range<usize>,
    pub constant: Option<Arc<[f64]>>,
}

pub(super) struct Buffers {
    pub tiling: LoopTiling,
    pub all: Vec<Allotment>,
}

impl Buffers {
    pub fn add(&mut self, domain: LoopShape) -> Strided {
        let mut place = self.row_major(Strided::at(self.all.len(), 0), domain);
        let length = domain[1..ROW].iter().fold(self.pitch(domain), |size, &length| size.saturating_mul(length));
        let length = length.min(1 << 40).next_multiple_of(PADDING);
        place.strides[PARTICLE] = if domain[PARTICLE] > 1 { length as isize } else { 0 };
        self.all.push(Allotment { places: 0..length * domain[PARTICLE], constant: None });
        place
    }

    pub fn constant(&mut self, values: &Arc<[f64]>, domain: LoopShape) -> Strided {
        let is_alike =
            |other: &Arc<[f64]>| other.iter().map(|one| one.to_bits()).eq(values.iter().map(|one| one.to_bits()));
        let known = self.all.iter().position(|buffer| buffer.constant.as_ref().is_some_and(is_alike));
        let buffer = known.unwrap_or_else(|| {
            self.all.push(Allotment { places: 0..values.len(), constant: Some(values.clone()) });
            self.all.len() - 1
        });
        self.row_major(Strided::at(buffer, 0), domain)
    }

    /// How far apart an array's elements are.
    pub fn pitch(&self, domain: LoopShape) -> usize {
        if domain[ROW] > 1 { domain[ROW] + self.tiling.skew } else { 1 }
    }

    /// The elements of a domain in their order, from where `start` begins for each particle.
    pub fn row_major(&self, start: Strided, domain: LoopShape) -> Strided {
        let stride = |axis: usize| match axis {
            PARTICLE => start.strides[PARTICLE],
            _ if domain[axis] == 1 => 0,
            ROW => 1,
            _ => domain[axis + 1..ROW]
                .iter()
                .fold(self.pitch(domain) as isize, |so_far, &length| so_far.saturating_mul(length as isize)),
        };
        Strided { strides: std::array::from_fn(stride), shifts: [0; LOOP_AXES], ..start }
    }

    /// Lets buffers that are never in use together share their places, with the short ones first, where a GPU has them on
    /// its chip. The first `lasting` are always in use, and the `results` from their loop on.
    pub fn place<'l>(&mut self, loops: impl Iterator<Item = &'l mut Loop>, lasting: usize, results: &[usize]) {
        let mut lives: Vec<Option<Range<usize>>> = vec![None; self.all.len()];
        let mut note = |buffer: usize, during: Range<usize>| {
            let life = lives[buffer].get_or_insert(during.clone());
            *life = life.start.min(during.start)..life.end.max(during.end);
        };
        let mut born = vec![usize::MAX; self.all.len()];
        let mut time = 0;
        for outer in loops {
            let body = if let Loop::Pass { body, .. } = outer { &mut body[..] } else { std::slice::from_mut(outer) };
            let whole = time..time + body.len();
            for inner in body {
                inner.each_place(&mut |place| {
                    born[place.buffer] = born[place.buffer].min(time);
                    // Every tile reads again what came before its pass.
                    note(place.buffer, if born[place.buffer] < whole.start { whole.clone() } else { time..time + 1 });
                });
                time += 1;
            }
        }
        (0..lasting).for_each(|buffer| note(buffer, 0..time + 1));
        results.iter().for_each(|&buffer| note(buffer, time..time + 1));

        let mut order: Vec<usize> = (0..self.all.len()).collect();
        order.sort_by_key(|&buffer| self.all[buffer].places.len());
        let mut placed: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        let mut constants = 0;
        for buffer in order {
            let Allotment { places, constant } = &mut self.all[buffer];
            let Some(life) = lives[buffer].clone() else {
                *places = 0..0;
                continue;
            };
            if constant.is_some() {
                *places = constants..constants + places.len();
                constants = places.end;
                continue;
            }
            let mut start = 0;
            for (taken, _) in placed.iter().filter(|(_, other)| other.start < life.end && life.start < other.end) {
                start = if taken.start < start + places.len() { start.max(taken.end) } else { start };
            }
            *places = start..start + places.len();
            placed.insert(placed.partition_point(|other| other.0.start < start), (places.clone(), life));
        }
    }
}
