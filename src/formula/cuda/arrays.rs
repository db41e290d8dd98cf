//! Prints a program that keeps its arrays, as routines for the kernel in `kernels/particles/arrays.cuh`.

use super::{GroupKernel, KernelSource, Variant};
use crate::formula::loops::{
    EVERY_AXIS, FieldRange, LOOP_AXES, Loop, LoopShape, LoopTiling, PARTICLE, ROW, Routines, Strided, StridedAxis,
};
use crate::formula::{ArrayOp, Fold, Program};

/// An odd distance between a tile's columns keeps a warp's reads in separate banks, whichever way it goes.
const ALONE: LoopTiling = LoopTiling { particles: 1, tile_values: 4096, shortest_tile: 1, skew: 1 };
/// The particles that may share the rows of a pass, the most first.
const GROUPS: [usize; 2] = [8, 4];
const FEWEST_THREADS: usize = 64;
const GROUP_THREADS: usize = 256;
const MOST_THREADS: usize = 512;
/// The elements of the largest loop that a thread should have.
const THREAD_ELEMENTS: usize = 8;
/// A thread's part of a sum is not split below the first length, and above the second it is partly added in f64.
const SHORTEST_PART: usize = 4;
const LONGEST_PART: usize = 256;

impl KernelSource {
    /// `chip_bytes` are those of the shared memory that a block may have. They decide no bit of a result.
    pub fn of_arrays(program: &Program, real: &str, chip_bytes: usize) -> Self {
        let mut source = Self::named(format!("advance_arrays_{}_{real}", program.name));
        let chip = chip_bytes / if real == "f32" { 4 } else { 8 };
        let alone = Routines::new(program, ALONE);
        let threads = (widest(&alone.step).max(widest(&alone.substep)) / THREAD_ELEMENTS).next_power_of_two();
        let threads = threads.clamp(FEWEST_THREADS, MOST_THREADS);
        let together = |particles| Routines::new(program, LoopTiling { particles, ..ALONE });
        let mut groups = GROUPS.into_iter().filter(|_| shares_rows(&alone.step)).map(|size| (size, together(size)));
        let group = groups.find(|(_, routines)| routines.working_length() <= chip);
        for (group, routines) in [(1, alone)].iter().chain(&group) {
            let block = if *group > 1 { threads.max(GROUP_THREADS) } else { threads };
            let mut printer = Printer { source: &mut source, routines, chip, block, most_split: threads };
            printer.routines(program, *group);
            let working = routines.buffers.iter().filter(|buffer| buffer.constant.is_none());
            let ends = working.map(|buffer| buffer.places.end);
            source.groups.push(GroupKernel {
                width: *group as u32,
                text: std::mem::take(&mut source.stages),
                threads: block as u32,
                chip: ends.filter(|&end| end <= chip).max().unwrap_or(0),
                spill: spill(routines, chip),
                constants: routines.constants(),
            });
        }
        source.print(format!("using real = {};", if real == "f32" { "float" } else { "double" }));
        source.print("#include \"particles/arrays.cuh\"");
        source.widths = source.groups.iter().map(|group| group.width).collect();
        source.untuned = Variant { width: source.widths[source.widths.len() - 1], registers: None };
        source.with_text()
    }
}

/// The values that a block needs off its chip.
fn spill(routines: &Routines, chip: usize) -> usize {
    Some(routines.working_length()).filter(|&length| length > chip).unwrap_or(0)
}

fn widest(loops: &[Loop]) -> usize {
    let size = |one: &Loop| match one {
        Loop::Map { domain, .. } | Loop::Cells { domain, .. } => domain.iter().product(),
        Loop::Pass { body, .. } => widest(body),
        _ => 0,
    };
    loops.iter().map(size).max().unwrap_or(0)
}

/// Whether all particles read the same rows, so that a group of them makes a product of matrices with those.
fn shares_rows(loops: &[Loop]) -> bool {
    loops.iter().any(|one| match one {
        Loop::Pass { body, .. } => shares_rows(body),
        Loop::Cells { rows, domain, .. } => rows.is_none() && domain[ROW - 1] >= SHORTEST_PART,
        _ => false,
    })
}

struct Printer<'p> {
    source: &'p mut KernelSource,
    routines: &'p Routines,
    chip: usize,
    block: usize,
    /// The most threads that share a sum, which is the same for every group.
    most_split: usize,
}

/// The axes that an index runs through, the slowest first.
type Index<'i> = (&'i str, &'i [usize]);

fn size(domain: &LoopShape, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| domain[axis]).product()
}

/// How far from its start an operand has the element of an index.
fn distance(domain: &LoopShape, place: &Strided, (name, axes): Index) -> String {
    let runs: Vec<(StridedAxis<1>, usize)> = match place.is_shifted() {
        true => axes
            .iter()
            .map(|&at| (StridedAxis { length: domain[at], strides: [place.strides[at]] }, place.shifts[at]))
            .collect(),
        false => StridedAxis::along(domain, axes.iter().copied(), [place]).into_iter().map(|run| (run, 0)).collect(),
    };
    let mut inner = size(domain, axes);
    let term = |(which, (StridedAxis { length, strides: [stride] }, shift)): (usize, (StridedAxis<1>, usize))| {
        inner /= length;
        let wrapped = if which == 0 && shift == 0 { String::new() } else { format!(" % {length}") };
        (stride != 0).then(|| format!(" + int(({name} / {inner} + {shift}){wrapped}) * {stride}"))
    };
    runs.into_iter().enumerate().filter_map(term).collect()
}

/// The number along one axis of element `i`.
fn along(domain: &LoopShape, axis: usize) -> String {
    format!("i / {} % {}", size(domain, &EVERY_AXIS[axis + 1..]), domain[axis])
}

impl Printer<'_> {
    fn print(&mut self, line: impl AsRef<str>) {
        self.source.print(line);
    }

    fn start(&self, place: &Strided) -> String {
        let buffer = &self.routines.buffers[place.buffer];
        let memory = match buffer.constant {
            Some(_) => "constants",
            None if buffer.places.end <= self.chip => "chip",
            None => "spill",
        };
        format!("(space.{memory} + {})", buffer.places.start + place.offset)
    }

    fn element(&self, domain: &LoopShape, place: &Strided, indices: &[Index]) -> String {
        let distances: String = indices.iter().map(|&index| distance(domain, place, index)).collect();
        format!("{}[0{distances}]", self.start(place))
    }

    /// Element `i` of a whole domain.
    fn own(&self, domain: &LoopShape, place: &Strided) -> String {
        self.element(domain, place, &[("i", &EVERY_AXIS)])
    }

    fn each(&mut self, count: usize, statement: &str) {
        self.print(format!("each<{}, {count}>([&](u32 i) {{ {statement} }});", self.block));
    }

    fn routines(&mut self, program: &Program, group: usize) {
        let routines @ Routines { start, substep, step, observe, state, channels, .. } = self.routines;
        self.print(format!("struct Routines{group} {{"));
        self.print(format!("static constexpr u32 GROUP = {group}, CHANNELS = {};", program.channels()));
        self.print(format!("static constexpr u64 SPILL = {};", spill(routines, self.chip)));
        let running = state.iter().find(|stretch| Some(stretch.first) == program.running);
        self.print(format!("static constexpr bool SUBSTEPS = {}, STOPS = {};", !substep.is_empty(), running.is_some()));
        let flag = |one: &FieldRange| format!("{}[member * {}]", self.start(&one.place), one.place.strides[PARTICLE]);
        let flag = running.map_or("1".into(), flag);
        self.print(format!("static DEVICE real running(const Workspace& space, u32 member) {{ return {flag}; }}"));
        for (name, stretches) in [("each_field", state), ("each_channel", channels)] {
            self.print(format!(
                "template <class Visit> static DEVICE void {name}(const Workspace& space, Visit visit) {{"
            ));
            for FieldRange { first, length, place } in stretches {
                let shape = format!("{}, GROUP, {first}, {length}, {}", self.block, place.strides[PARTICLE]);
                self.print(format!("each_of_stretch<{shape}>({}, visit);", self.start(place)));
            }
            self.print("}");
        }
        for (name, loops) in [("start", start), ("substep", substep), ("step", step), ("observe", observe)] {
            self.print(format!(
                "static DEVICE void {name}(const Workspace& space, u64 iteration, real step, real slot) {{"
            ));
            self.print("[[maybe_unused]] const auto& run = space.run;");
            loops.iter().for_each(|one| self.one(one));
            self.print("}");
        }
        self.print("};");
    }

    /// In a pass, the tile has `rows` rows from `first_row` on.
    fn one(&mut self, one: &Loop) {
        let totals_of = |printer: &Self, totals: &Strided, member: &str| {
            format!("reinterpret_cast<double*>({} + {member} * {})", printer.start(totals), totals.strides[PARTICLE])
        };
        // Total `i`, and the value that goes with it.
        let paired = |printer: &Self, [_, length]: [usize; 2], totals: &Strided, values: &Strided| {
            let total = format!("{}[i % {length}]", totals_of(printer, totals, &format!("i / {length}")));
            (total, format!("{}[i / {length} * {} + i % {length}]", printer.start(values), values.strides[PARTICLE]))
        };
        match one {
            Loop::Map { domain, code, inputs, outputs } => {
                let inputs: String = inputs.iter().map(|input| self.own(domain, input) + ", ").collect();
                let element = match domain[ROW] {
                    1 => format!("i % {}", size(domain, &EVERY_AXIS[1..])),
                    _ => format!("first_row + {}", along(domain, ROW)),
                };
                self.print(format!("each<{}, {}>([&](u32 i) {{", self.block, size(domain, &EVERY_AXIS)));
                self.print(format!("    const u32 number = {element};"));
                let round = format!("iteration << {} | number", ArrayOp::ELEMENT_BITS);
                self.print(format!(
                    "    [[maybe_unused]] const u64 particle = space.first + {}, round = {round};",
                    along(domain, PARTICLE)
                ));
                self.print(format!(
                    "    [[maybe_unused]] const real state[] = {{{inputs}0}};\n    real out[{}];",
                    outputs.len()
                ));
                self.source.statements(code);
                for (which, output) in outputs.iter().enumerate() {
                    self.print(format!("    {} = out[{which}];", self.own(domain, output)));
                }
                self.print("});");
            }
            Loop::Copy { domain, from, to } => {
                self.each(
                    size(domain, &EVERY_AXIS),
                    &format!("{} = {};", self.own(domain, to), self.own(domain, from)),
                );
            }
            Loop::Reduce { domain, axes, fold, factors, to } => self.reduce(domain, *axes, *fold, factors, to),
            Loop::Cells { domain, first, rows, to } => {
                // Neighbouring threads read neighbouring cells.
                let index = ("i", &[PARTICLE, ROW, ROW - 1][..]);
                let columns = domain[ROW - 1];
                let row = match rows {
                    Some(rows) => format!("min(u32({}), run.rows - 1)", self.element(domain, rows, &[index])),
                    None => format!("(first_row + min(i / {columns}, rows - 1))"),
                };
                let cell = format!("__ldg(run.table + {row} * run.columns + {first} + i % {columns})");
                self.each(size(domain, &EVERY_AXIS), &format!("{} = {cell};", self.element(domain, to, &[index])));
            }
            Loop::Gather { domain, from, length, numbers, to } => {
                let number = format!("min(u32({}), {}u)", self.own(domain, numbers), length - 1);
                let value = format!(
                    "{}[{} * {} + {number}]",
                    self.start(from),
                    along(domain, PARTICLE),
                    from.strides[PARTICLE]
                );
                self.each(size(domain, &EVERY_AXIS), &format!("{} = {value};", self.own(domain, to)));
            }
            Loop::Scatter { domain, terms, numbers, totals, length } => {
                let indices = [("member", &[PARTICLE][..]), ("i", &[ROW, 1, 2, 3, 4, 5, 6][..])];
                let count =
                    format!("{} * {}", if domain[ROW] > 1 { "rows" } else { "1" }, size(domain, &EVERY_AXIS[1..ROW]));
                let [term, number] = [terms, numbers].map(|place| self.element(domain, place, &indices));
                self.print(format!("#pragma unroll 1\nfor (u32 member = 0; member < {}; ++member)", domain[PARTICLE]));
                self.print(format!("scatter<{}>({count}, {},", self.block, totals_of(self, totals, "member")));
                self.print(format!("[&](u32 i) {{ return min(u32({number}), {}u); }},", length - 1));
                self.print(format!("[&](u32 i) {{ return {term}; }});"));
            }
            Loop::Clear { count, totals } => {
                self.each(count[0] * count[1], &format!("{} = 0;", paired(self, *count, totals, totals).0));
            }
            Loop::Accumulate { count, from, totals } => {
                let (total, value) = paired(self, *count, totals, from);
                self.each(count[0] * count[1], &format!("{total} = op::add({total}, double({value}));"));
            }
            Loop::Round { count, totals, to } => {
                let (total, value) = paired(self, *count, totals, to);
                self.each(count[0] * count[1], &format!("{value} = real({total});"));
            }
            Loop::Pass { rows, tile, body } => {
                let end = rows.numbers().end;
                self.print("#pragma unroll 1");
                self.print(format!("for (u32 first_row = {}; first_row < {end}; first_row += {tile}) {{", rows.first));
                self.print(format!("const u32 rows = min({tile}u, {end} - first_row);"));
                body.iter().for_each(|inner| self.one(inner));
                self.print("}");
            }
        }
    }

    fn reduce(&mut self, domain: &LoopShape, axes: u8, fold: Fold, factors: &[Strided], to: &Strided) {
        let is_summed = |axis: &usize| axes >> axis & 1 == 1;
        // The rows come first, so that those of a short tile are the start of the depth.
        let summed: Vec<usize> = [ROW].into_iter().chain(0..ROW).filter(is_summed).collect();
        let kept: Vec<usize> = (0..LOOP_AXES).filter(|axis| !is_summed(axis) && domain[*axis] > 1).collect();
        let (left, right) = match factors {
            [a, b] if kept.last().is_some_and(|&axis| a.strides[axis] != 0) => (Some(b), a),
            [a, b] => (Some(a), b),
            _ => (None, &factors[0]),
        };
        let (columns, others): (Vec<usize>, Vec<usize>) =
            kept.iter().partition(|&&axis| left.is_none_or(|left| left.strides[axis] == 0));
        let (rows, outer): (Vec<usize>, Vec<usize>) = others.iter().partition(|&&axis| right.strides[axis] == 0);
        let [count, height, width, depth] = [&outer, &rows, &columns, &summed].map(|axes| size(domain, axes));

        let results = size(domain, &kept) / domain[PARTICLE];
        let split = 1 << (self.most_split / results).min(depth / SHORTEST_PART).max(1).ilog2();
        let blocks = [[4, 4], [4, 2], [2, 4], [2, 2], [4, 1], [1, 4], [2, 1], [1, 2]];
        let fills = |&[high, wide]: &[usize; 2]| {
            high <= height && wide <= width && count * (height / high) * (width / wide) * split >= self.block / 2
        };
        let [high, wide] = blocks.into_iter().find(fills).filter(|_| left.is_some() && split <= 32).unwrap_or([1, 1]);
        let is_long = fold == Fold::Sum && depth / split > LONGEST_PART;
        let blocking = format!("Blocking<{count}, {height}, {width}, {high}, {wide}, {split}, {is_long}>");

        let indices = [("outer", &outer[..]), ("row", &rows[..]), ("column", &columns[..]), ("k", &summed[..])];
        let of = |place: &Strided, which: [usize; 3]| self.element(domain, place, &which.map(|at| indices[at]));
        let take = if left.is_some() { "op::muladd(a, b, sum)".into() } else { format!("{fold:?}::of(sum, b)") };
        let depth = if is_summed(&ROW) { format!("rows * {}", depth / domain[ROW]) } else { depth.to_string() };
        let identity = format!("real(__longlong_as_double({:#x}ull))", fold.identity().to_bits());
        let lines = [
            format!("reduce<{}, {blocking}>({depth}, {identity},", self.block),
            format!(
                "[&](u32 outer, u32 row, u32 k) {{ return {}; }},",
                left.map_or("real(1)".into(), |left| of(left, [0, 1, 3]))
            ),
            format!("[&](u32 outer, u32 column, u32 k) {{ return {}; }},", of(right, [0, 2, 3])),
            format!("[](real sum, real a, real b) {{ return {take}; }}, {fold:?}(),"),
            format!("[&](u32 outer, u32 row, u32 column, real value) {{ {} = value; }});", of(to, [0, 1, 2])),
        ];
        lines.into_iter().for_each(|line| self.print(line));
    }
}
