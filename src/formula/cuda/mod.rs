//! Prints a program as device functions for the kernel in `kernels/particles/advance.cuh`.

mod arrays;

use super::{Code, Input, Line, Op, Program, RowPass, Stage, Turn, Variate, Word};
use std::hash::{DefaultHasher, Hash, Hasher};

/// The uniforms that a kernel's argument holds; any more become part of its source.
pub const MAX_UNIFORMS: usize = 128;
/// Threads in a block; `kernels/particles/advance.cuh` has the same number.
pub const THREADS: u32 = 128;
/// The most instructions that a round is unrolled to.
const LONGEST_UNROLLED: usize = 2000;
/// The registers of a multiprocessor, on every card that we support.
const REGISTERS: u32 = 65_536;

/// One way to compile the stepping kernel. All give the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The particles of a thread, or of a block if the program keeps its arrays.
    pub width: u32,
    /// The most registers that a thread may take, so that more threads fit on the card.
    pub registers: Option<u32>,
}

impl Variant {
    /// The same with one particle a thread, for launches too small to fill the card otherwise.
    pub fn narrow(self) -> Self {
        Self { width: 1, ..self }
    }
}

/// The kernel of a program that keeps its arrays, for so many particles in a block.
pub struct GroupKernel {
    pub width: u32,
    text: String,
    pub threads: u32,
    /// The values of a block's working memory: on its chip, and off it.
    pub chip: usize,
    pub spill: usize,
    pub constants: Vec<f64>,
}

/// A program as CUDA source.
pub struct KernelSource {
    /// A translation unit with a kernel for each of the `widths`.
    pub text: String,
    /// The same without any kernel.
    pub stages: String,
    pub uniforms: Vec<f64>,
    /// The widths and the register bounds that may be the fastest on some card, the plainest first.
    pub widths: Vec<u32>,
    pub bounds: Vec<Option<u32>>,
    pub untuned: Variant,
    /// One for each of the widths, if the program keeps its arrays.
    pub groups: Vec<GroupKernel>,
    name: String,
}

impl KernelSource {
    /// `real` is `f32` or `f64`.
    pub fn new(program: &Program, real: &str) -> Self {
        // Particles of one thread share the loop and the start of Philox, which counts when a step is short.
        let (width, widths) = match (program.substep.as_ref().unwrap_or(&program.step).cost() * program.fields, real) {
            (0..=64, "f32") => (4, vec![1, 2, 4, 8]),
            (0..=256, "f32") => (2, vec![1, 2, 4]),
            (0..=256, _) => (1, vec![1, 2]),
            _ => (1, vec![1]),
        };
        let bounds = match program.fields * if real == "f32" { 1 } else { 2 } {
            0..16 => vec![None],
            16..=32 => vec![None, Some(64), Some(96)],
            _ => vec![None, Some(128), Some(168)],
        };
        let untuned = Variant { width, registers: None };
        let mut source = Self { widths, bounds, untuned, ..Self::named(format!("advance_{}_{real}", program.name)) };
        source.print_stages(program, real);
        source.with_text()
    }

    fn named(name: String) -> Self {
        Self {
            text: String::new(),
            stages: String::new(),
            uniforms: Vec::new(),
            widths: Vec::new(),
            bounds: vec![None],
            untuned: Variant { width: 1, registers: None },
            groups: Vec::new(),
            name,
        }
    }

    fn with_text(self) -> Self {
        let unbounded: Vec<_> = self.widths.iter().map(|&width| Variant { width, registers: None }).collect();
        Self { text: self.unit(&unbounded), ..self }
    }

    pub fn group(&self, variant: Variant) -> Option<&GroupKernel> {
        self.groups.iter().find(|group| group.width == variant.width)
    }

    /// A translation unit with these kernels.
    pub fn unit(&self, variants: &[Variant]) -> String {
        let kernel = |&variant: &Variant| {
            if let Some(GroupKernel { width, text, threads, .. }) = self.group(variant) {
                return format!(
                    "{text}extern \"C\" __global__ void __launch_bounds__({threads}) {}(const __grid_constant__ Arguments run) {{\n    \
                     advance_groups<Routines{width}>(run);\n}}\n",
                    self.kernel_name(variant)
                );
            }
            let blocks = variant.registers.map_or(String::new(), |most| format!(", {}", REGISTERS / (most * THREADS)));
            format!(
                "extern \"C\" __global__ void __launch_bounds__(THREADS{blocks}) {}(const __grid_constant__ Arguments run) {{\n    \
                 advance<Start, Substep, Step, Observe, {}>(run);\n}}\n",
                self.kernel_name(variant),
                variant.width
            )
        };
        self.stages.clone() + &variants.iter().map(kernel).collect::<String>()
    }

    pub fn kernel_name(&self, variant: Variant) -> String {
        let bound = variant.registers.map_or(String::new(), |most| format!("_r{most}"));
        format!("{}_x{}{bound}", self.name, variant.width)
    }

    /// The name under which `build.rs` embeds this source's machine code, if it is a built-in model's.
    pub fn image_name(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.text.hash(&mut hasher);
        format!("models/{:016x}", hasher.finish())
    }

    fn print(&mut self, line: impl AsRef<str>) {
        self.stages.extend([line.as_ref(), "\n"]);
    }

    fn print_stages(&mut self, program: &Program, real: &str) {
        self.print(format!("using real = {};", if real == "f32" { "float" } else { "double" }));
        self.print(format!("constexpr int FIELDS = {}, CHANNELS = {};", program.products().start, program.channels()));
        self.print(format!(
            "constexpr int FIRST_FACTOR = {}, FACTORS = {};",
            program.factors.start,
            program.factors.len()
        ));
        self.print(format!("constexpr bool SUBSTEPS = {};", program.substep.is_some() && program.substeps > 1));
        self.print(format!("constexpr int RUNNING = {};", program.running.map_or(-1, |field| field as i64)));
        self.print(format!("constexpr int STEPS_BETWEEN_LOOKS = {};", Program::STEPS_BETWEEN_LOOKS));
        self.print("#include \"particles/advance.cuh\"");
        match &program.substep {
            Some(substep) if program.substeps == 1 => {
                self.stage("Substep", substep);
                self.stage("AfterSubstep", &program.step);
                self.print("using Step = Joined<Substep, AfterSubstep>;");
            }
            Some(substep) => {
                self.stage("Substep", substep);
                self.stage("Step", &program.step);
            }
            None => {
                self.stage("Step", &program.step);
                self.print("using Substep = Step;");
            }
        }
        self.stage("Start", &program.start);
        self.print("struct Observe {");
        self.function("channels(const Arguments& run, const real* state, real step, real* out)", &program.observe);
        self.print("};");
    }

    fn stage(&mut self, name: &str, stage: &Stage) {
        self.print(format!("struct {name} {{"));
        let period = stage.period;
        let draws = stage.draws_per_iteration();
        let unroll = if period * stage.update.cost() <= LONGEST_UNROLLED { period } else { 1 };
        self.print(format!("static constexpr int PERIOD = {period}, DRAWS = {draws}, UNROLL = {unroll};"));
        self.print(format!("static constexpr bool ENDS_STEP = {};", matches!(name, "Step" | "AfterSubstep")));
        self.function("draw(const Arguments& run, u64 particle, u64 round, real* out)", &stage.draws);
        self.function(
            "update(const Arguments& run, const real* state, const real* draws, real step, real slot, real* out)",
            &stage.update,
        );
        self.print("};");
    }

    fn function(&mut self, signature: &str, code: &Code) {
        self.print(format!("static DEVICE void {signature} {{"));
        self.statements(code);
        self.print("}");
    }

    fn pass(&mut self, pass: &RowPass) {
        let RowPass { rows, means, given, body } = pass;
        let name = format!("pass{}", means[0]);
        let state = means.iter().map(|_| "0".into()).chain(given.iter().map(|line| format!("v{line}")));
        self.print(format!("    real {name}[] = {{{}}};", state.collect::<Vec<String>>().join(", ")));
        let shape = format!("{}, {}, {}, {}", means.len(), rows.first, rows.count, rows.block());
        self.print(format!("    take_means<{shape}>(run, {name}, [&](const real* state, Cells draws, real* out) {{"));
        self.statements(body);
        self.print("    });");
        for (place, line) in means.iter().enumerate() {
            self.print(format!("    const real v{line} = {name}[{place}];"));
        }
    }

    fn statements(&mut self, code: &Code) {
        for (purpose, block) in code.blocks() {
            let words = match purpose {
                Word::NUMBERED => "{{u32(particle), u32(particle), u32(particle), u32(particle)}}".into(),
                _ => {
                    let bits = Word::counter_bits(block);
                    format!("random_words(run.keys, Purpose({purpose}), particle, round | {bits:#x}ull)")
                }
            };
            self.print(format!("    const Words words{purpose}_{block} = {words};"));
        }
        for turn in code.turns() {
            let place = match turn {
                Turn::Line(place) => place,
                Turn::Pass(pass) => {
                    self.pass(&pass);
                    continue;
                }
            };
            let value = match code.lines[place] {
                Line::Uniform(value) if self.uniforms.len() < MAX_UNIFORMS => {
                    self.uniforms.push(value);
                    format!("run.uniforms[{}]", self.uniforms.len() - 1)
                }
                Line::Literal(value) | Line::Uniform(value) if value.is_finite() => format!("real({value:e})"),
                Line::Literal(value) | Line::Uniform(value) => {
                    format!("real(__longlong_as_double({:#x}ull))", value.to_bits())
                }
                Line::Input(input) => input_text(input),
                Line::Apply(op, operands) => op_text(op, operands),
                Line::Array(..) => unreachable!("a routine's loops take whole arrays apart"),
            };
            self.print(format!("    const real v{place} = {value};"));
        }
        for (place, output) in code.outputs.iter().enumerate() {
            self.print(format!("    out[{place}] = v{output};"));
        }
    }
}

fn input_text(input: Input) -> String {
    match input {
        Input::State(field) => format!("state[{field}]"),
        Input::Draw(draw) => format!("draws[{draw}]"),
        Input::Step => "step".into(),
        Input::Slot => "slot".into(),
        Input::Row => "real(number)".into(),
        Input::Random(variate, word) => {
            let (purpose, block) = word.block();
            let at = |offset| format!("words{purpose}_{block}.at[{}]", word.index % 4 + offset);
            match variate {
                Variate::Bit(bit) => format!("{} & 1u << {bit} ? real(1) : real(0)", at(0)),
                Variate::Row => format!("real(index_below(run.rows, {}, {}))", at(0), at(1)),
                _ => format!("Variates<real>::{}({})", format!("{variate:?}").to_lowercase(), at(0)),
            }
        }
    }
}

fn op_text(op: Op, operands: [usize; 4]) -> String {
    let [a, b, c, d] = operands;
    match op {
        Op::Choose(test) => format!("v{a} {} v{b} ? v{c} : v{d}", ["<", "<=", "=="][test as usize]),
        Op::Cell(column) => format!("cell(run, v{a}, {column})"),
        _ => {
            let operands: Vec<String> = operands[..op.arity()].iter().map(|operand| format!("v{operand}")).collect();
            format!("op::{}({})", format!("{op:?}").to_lowercase(), operands.join(", "))
        }
    }
}
