//! Writes the loops of one code.

use super::allocate::{Buffers, LoopTiling};
use super::kinds::{FieldRange, LOOP_AXES, Loop, LoopShape, PADDING, PARTICLE, ROW, Strided};
use super::order::{Cluster, Survey, Variation, columns};
use crate::formula::code::{Code, Line};
use crate::formula::op::Input;
use crate::formula::rewrite::redirected;
use crate::formula::row_range::RowRange;
use crate::formula::shaped::{AXES, ArrayOp, Extents, View};
use std::collections::HashMap;

const LONGEST_TILE: usize = 512;
/// Columns are read so many at a time.
const COLUMNS_AT_ONCE: usize = 16;

pub(super) struct Emitter<'e> {
    survey: Survey<'e>,
    buffers: &'e mut Buffers,
    state: &'e [FieldRange],
    /// The lines that read each line.
    readers: Vec<Vec<usize>>,
    places: Vec<Option<Strided>>,
    /// For a line that is computed where it is joined to others: the line that joins them, and the first element.
    homes: HashMap<usize, (usize, usize)>,
    loops: Vec<Loop>,
    /// Of the pass under way: the rows of a tile, the totals of each sum that has some, and for each line that gives rows,
    /// the first column that has been read and its place.
    tile: usize,
    totals: HashMap<usize, Strided>,
    cells: HashMap<usize, (usize, Strided)>,
}

impl<'e> Emitter<'e> {
    /// Also gives the places of the code's outputs.
    pub fn loops(code: &'e Code, buffers: &'e mut Buffers, state: &'e [FieldRange]) -> (Vec<Loop>, Vec<Strided>) {
        let survey = Survey::new(code);
        let clusters = survey.clusters();
        let mut readers = vec![Vec::new(); code.lines.len()];
        for line in survey.needed_by(&code.outputs, |_| true) {
            survey.reads[line].iter().for_each(|&read| readers[read].push(line));
        }
        let mut emitter = Self {
            homes: homes(&survey),
            survey,
            buffers,
            state,
            readers,
            places: vec![None; code.lines.len()],
            loops: Vec::new(),
            tile: 1,
            totals: HashMap::new(),
            cells: HashMap::new(),
        };
        clusters.iter().for_each(|cluster| emitter.cluster(cluster));
        let results = code.outputs.iter().map(|&output| emitter.place(output)).collect();
        (emitter.loops, results)
    }

    fn domain_of(&self, Variation { extents, by_row, by_particle }: Variation) -> LoopShape {
        std::array::from_fn(|axis| match axis {
            PARTICLE if by_particle => self.buffers.tiling.particles,
            ROW if by_row => self.tile,
            PARTICLE | ROW => 1,
            _ => extents.0[axis - 1] as usize,
        })
    }

    fn domain(&self, line: usize) -> LoopShape {
        self.domain_of(self.survey.variations[line])
    }

    fn place(&mut self, line: usize) -> Strided {
        match self.survey.code.lines[line] {
            Line::Literal(value) | Line::Uniform(value) => self.buffers.constant(&[value].into(), [1; LOOP_AXES]),
            _ => self.places[line].expect("a line is computed before it is read"),
        }
    }

    /// Where a line is to be computed.
    fn target(&mut self, line: usize) -> Strided {
        let domain = self.domain(line);
        let place = match (self.places[line], self.homes.get(&line).copied()) {
            (Some(place), _) if !self.survey.variations[line].by_row => place,
            (_, Some((join, first))) => {
                let whole = self.target(join);
                self.buffers.row_major(Strided { offset: whole.offset + first, ..whole }, domain)
            }
            _ => self.buffers.add(domain),
        };
        *self.places[line].insert(place)
    }

    /// A line's place, or that of a copy in row-major order unless the former will do.
    fn copied_unless(&mut self, line: usize, will_do: impl Fn(Strided, Strided) -> bool) -> Strided {
        let from = self.place(line);
        let domain = self.domain(line);
        if will_do(from, self.buffers.row_major(from, domain)) {
            return from;
        }
        let to = self.buffers.add(domain);
        self.loops.push(Loop::Copy { domain, from, to });
        to
    }

    fn in_order(&mut self, line: usize) -> Strided {
        self.copied_unless(line, |place, in_order| place == in_order)
    }

    fn cluster(&mut self, cluster: &Cluster) {
        match cluster {
            Cluster::Elements(lines) => self.map(lines),
            Cluster::Single(line) => self.single(*line),
            Cluster::Rows { rows, sums, body } => self.pass(*rows, sums, body),
        }
    }

    fn map(&mut self, lines: &[usize]) {
        let source = self.survey.code;
        let mut code = Code::default();
        let mut inputs = Vec::new();
        let mut renumbered = HashMap::new();
        for &line in lines {
            for &operand in source.lines[line].operands() {
                if renumbered.contains_key(&operand) {
                    continue;
                }
                renumbered.insert(operand, code.lines.len());
                code.lines.push(match source.lines[operand] {
                    number @ (Line::Literal(_) | Line::Uniform(_)) => number,
                    _ => {
                        inputs.push(self.place(operand));
                        Line::Input(Input::State(inputs.len() - 1))
                    }
                });
            }
            code.lines.push(match source.lines[line] {
                Line::Array(ArrayOp::Random(variate, word, _) | ArrayOp::RowRandom(variate, word), _) => {
                    Line::Input(Input::Random(variate, word))
                }
                other => redirected(other, |operand| renumbered[&operand]),
            });
            renumbered.insert(line, code.lines.len() - 1);
        }
        let is_wanted = |line: &&usize| {
            source.outputs.contains(line) || self.readers[**line].iter().any(|reader| !lines.contains(reader))
        };
        let wanted: Vec<usize> = lines.iter().filter(is_wanted).copied().collect();
        code.outputs = wanted.iter().map(|line| renumbered[line]).collect();
        let outputs = wanted.into_iter().map(|line| self.target(line)).collect();
        self.loops.push(Loop::Map { domain: self.domain(lines[0]), code, inputs, outputs });
    }

    fn single(&mut self, line: usize) {
        let code = self.survey.code;
        let domain = self.domain(line);
        let place = match code.lines[line] {
            Line::Input(Input::State(first)) | Line::Array(ArrayOp::Inputs(Input::State(first), _), _) => {
                self.state.iter().find(|stretch| stretch.first == first).expect("the state is read as it is set").place
            }
            Line::Array(ArrayOp::Constant(which, _), _) => self.buffers.constant(&code.constants[which], domain),
            cells if columns(&cells).is_some() => self.cells(line),
            Line::Array(ArrayOp::View(view), [source, ..]) => self.view(source, view),
            Line::Array(op, operands) => return self.rearrange(line, op, operands),
            _ => return,
        };
        self.places[line] = Some(place);
    }

    fn view(&mut self, source: usize, view: View) -> Strided {
        let own = self.survey.variations[source].extents;
        // A view that only moves whole axes about can follow any other.
        let origin = |axis: usize| {
            let is_it =
                |&other: &usize| own.strides()[other] == view.strides[axis] && own.0[other] == view.extents.0[axis];
            (0..AXES).find(is_it).filter(|_| view.shifts[axis] == 0)
        };
        let moving = || (0..AXES).filter(|&axis| view.strides[axis] != 0);
        if moving().count() == own.long_axes().count_ones() as usize
            && moving().all(|axis| origin(axis).is_some())
            && view.offset == 0
        {
            let from = self.place(source);
            let mut to = from;
            for axis in 0..AXES {
                let origin = origin(axis).filter(|_| view.strides[axis] != 0);
                to.strides[axis + 1] = origin.map_or(0, |origin| from.strides[origin + 1]);
                to.shifts[axis + 1] = origin.map_or(0, |origin| from.shifts[origin + 1]);
            }
            return to;
        }
        let from = self.in_order(source);
        through(from, view, self.buffers.pitch(self.domain(source)))
    }

    /// Reads at once all the columns that any line takes from the same rows.
    fn cells(&mut self, line: usize) -> Strided {
        let code = self.survey.code;
        let source = code.lines[line].operands()[0];
        let mut domain = self.domain(line);
        if !self.cells.contains_key(&source) {
            let read = || code.lines.iter().filter(|other| other.operands() == [source]).filter_map(columns);
            let first = read().map(|[first, _]| first).min().unwrap_or(0);
            let count = read().map(|[first, count]| first + count).max().unwrap_or(0) - first;
            domain[ROW - 1] = count.next_multiple_of(COLUMNS_AT_ONCE);
            let to = self.buffers.add(domain);
            domain[ROW - 1] = count;
            let rows = self.survey.reads[line].first().copied().map(|rows| self.in_order(rows));
            self.loops.push(Loop::Cells { domain, first, rows, to });
            self.cells.insert(source, (first, to));
        }
        let (read, all) = self.cells[&source];
        let [first, count] = columns(&code.lines[line]).expect("it reads cells");
        through(all, View::consecutive(first - read, Extents::vector(count)), self.buffers.pitch(domain))
    }

    fn rearrange(&mut self, line: usize, op: ArrayOp, operands @ [a, b, ..]: [usize; 4]) {
        let variation = self.survey.variations[line];
        let domain = self.domain(line);
        let pitch = self.buffers.pitch(domain);
        let is_unshifted = |place: Strided, _| !place.is_shifted();
        let to = self.target(line);
        let copy_in = |emitter: &mut Self, part: usize, view: View| {
            let from = emitter.place(part);
            let to = through(to, view, pitch);
            let domain = emitter.domain_of(Variation { extents: view.extents, ..variation });
            emitter.loops.extend((from != to).then_some(Loop::Copy { domain, from, to }));
        };
        match op {
            ArrayOp::Spread(view, extents) => {
                if view.extents.size() < extents.size() {
                    let from = self.buffers.constant(&[0.0].into(), [1; LOOP_AXES]);
                    self.loops.push(Loop::Copy { domain, from, to });
                }
                copy_in(self, a, view);
            }
            ArrayOp::Join(count) => {
                let mut end = 0;
                for &part in &operands[..count] {
                    let extents = self.survey.variations[part].extents;
                    copy_in(self, part, View::consecutive(end, extents));
                    end += extents.size();
                }
            }
            ArrayOp::Reduce { fold, axes, rows } => {
                let reads = self.survey.reads[line].clone();
                let factors = reads.into_iter().map(|factor| self.copied_unless(factor, is_unshifted)).collect();
                let axes = axes << 1 | u8::from(rows.is_some()) << ROW;
                self.loops.push(Loop::Reduce { domain: self.domain(a), axes, fold, factors, to });
                let totals = self.totals.get(&line);
                self.loops.extend(totals.map(|&totals| Loop::Accumulate { count: count(domain), from: to, totals }));
            }
            ArrayOp::Gather => {
                let [from, numbers] = [a, b].map(|operand| self.in_order(operand));
                let length = self.survey.variations[a].extents.size();
                self.loops.push(Loop::Gather { domain, from, length, numbers, to });
            }
            ArrayOp::Scatter { extents, rows } => {
                let totals = if rows.is_some() { self.totals[&line] } else { self.cleared_totals(line) };
                let by_row = rows.is_some();
                let over =
                    self.domain_of(Variation { extents: self.survey.variations[b].extents, by_row, ..variation });
                let [terms, numbers] = [a, b].map(|operand| self.in_order(operand));
                self.loops.push(Loop::Scatter { domain: over, terms, numbers, totals, length: extents.size() });
                self.loops.extend(rows.is_none().then_some(Loop::Round { count: count(domain), totals, to }));
            }
            _ => unreachable!("{op:?} is no rearrangement"),
        }
    }

    fn cleared_totals(&mut self, line: usize) -> Strided {
        let mut domain = self.domain(line);
        let count = count(domain);
        domain[ROW - 1] *= 2;
        let totals = self.buffers.add(domain);
        self.loops.push(Loop::Clear { count, totals });
        totals
    }

    /// A tile is summed in the run's precision, and the tiles in f64.
    fn pass(&mut self, rows: RowRange, sums: &[usize], body: &[Cluster]) {
        self.tile = self.tile_for(rows, sums);
        for &sum in sums {
            let is_scattered = matches!(self.survey.code.lines[sum], Line::Array(ArrayOp::Scatter { .. }, _));
            if is_scattered || self.tile < rows.count as usize {
                let totals = self.cleared_totals(sum);
                self.totals.insert(sum, totals);
            }
        }
        let outside = std::mem::take(&mut self.loops);
        body.iter().for_each(|cluster| self.cluster(cluster));
        let body = std::mem::replace(&mut self.loops, outside);
        self.loops.push(Loop::Pass { rows, tile: self.tile, body });
        for &sum in sums {
            if let Some(totals) = self.totals.remove(&sum) {
                let to = self.target(sum);
                self.loops.push(Loop::Round { count: count(self.domain(sum)), totals, to });
            }
        }
        self.cells.clear();
    }

    fn tile_for(&self, rows: RowRange, sums: &[usize]) -> usize {
        let size = |line: usize| self.survey.variations[line].extents.size();
        let lines = self.survey.needed_by(sums, |read| self.survey.variations[read].by_row);
        let widest = lines.into_iter().filter(|line| !sums.contains(line)).map(size).max().unwrap_or(1);
        let LoopTiling { tile_values: budget, shortest_tile, .. } = self.buffers.tiling;
        // Sums too large for the cache are fetched for every tile, which then had better be long.
        let shortest = if sums.iter().map(|&sum| size(sum)).sum::<usize>() > budget.max(widest) {
            128
        } else {
            shortest_tile.min(16 * budget / widest)
        };
        let longest = (budget / widest).clamp(shortest, LONGEST_TILE).max(PADDING) / PADDING * PADDING;
        let count = rows.count as usize;
        count.div_ceil(count.div_ceil(longest)).next_multiple_of(PADDING)
    }
}

/// The particles of a domain, and the elements of each.
fn count(domain: LoopShape) -> [usize; 2] {
    [domain[PARTICLE], domain[1..].iter().product()]
}

/// A view of elements that lie in order, so far apart.
fn through(mut place: Strided, view: View, pitch: usize) -> Strided {
    place.offset += view.offset as usize * pitch;
    for axis in 0..AXES {
        place.strides[axis + 1] = view.strides[axis] as isize * pitch as isize;
        place.shifts[axis + 1] = view.shifts[axis] as usize;
    }
    place
}

/// The parts that can be computed where they are joined, since they have no padding to spoil their neighbours with.
fn homes(survey: &Survey) -> HashMap<usize, (usize, usize)> {
    let mut homes = HashMap::new();
    for (join, line) in survey.code.lines.iter().enumerate() {
        let Line::Array(ArrayOp::Join(_), _) = line else { continue };
        let mut end = 0;
        for &part in line.operands() {
            let size = survey.variations[part].extents.size();
            let source = match survey.code.lines[part] {
                Line::Array(ArrayOp::View(view), [source, ..]) if view.is_consecutive() => source,
                _ => part,
            };
            let own = survey.variations[source];
            let whole = survey.variations[join];
            if own.extents.size() == size
                && size.is_multiple_of(PADDING)
                && !whole.by_row
                && own.by_particle == whole.by_particle
            {
                homes.entry(source).or_insert((join, end));
            }
            end += size;
        }
    }
    homes
}
