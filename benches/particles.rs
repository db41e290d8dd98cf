//! Particle-steps a second of whole `sample` and `converge` runs, from the model file to the result on disk.
//! `peers/particles.py` does Figure 1 and the 10-dimensional formula, without records, and `peers/schemes.py` the schemes.

use clap::Parser;
use langevin::Result;
use langevin::internal::cli::EnsembleCommand;
use langevin::internal::device::{Device, DeviceChoice};
use langevin::internal::random::Law;
use langevin::internal::store::Reader;
use std::path::Path;
use std::time::Instant;

/// As a user would write it. It is no built-in model's source, so on a GPU it goes through NVRTC.
const USERS_FORMULA: &str = r#"
    dimension = 10
    potential = "sum(i, x[i]^4/4 - x[i]^2/2 + (x[i+1] - x[i])^2/4)"
    diffusion = "0.7 * sqrt(1 + x[i]^2/4)""#;
/// Figure 1 with its pieces in another order, for the same reason.
const USERS_FIGURE1: &str = r#"
    potential = "if(x > 4, (x - 8)^2/2 - 16, if(x > -1, -x^2/2, (x + 2)^2/2 - 1))"
    diffusion = "max(1, min(6, x/2 + 2))""#;
/// What the peers do: steps, and no records on the way.
const PLAIN: &str = "--record-every 1e9 --keep 0";
/// The step size of every run with `--escape` or a scheme.
const STEP_SIZE: f64 = 0.01;
const SGHMC_BATCH: u32 = 8;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// The timed span of each cell
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// Time only the cells whose work contains this text
    #[arg(long, default_value = "")]
    only: String,
    /// Add every law, f64, more dimensions, finite sums and unusual shapes
    #[arg(long)]
    width: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// A command line, ending in the flag whose value grows until a run takes long enough.
struct Cell {
    work: String,
    side: &'static str,
    line: String,
}

fn cell(work: &str, flags: &str) -> Cell {
    Cell { work: format!("sample {work}"), side: "langevin", line: format!("sample {flags}") }
}

fn source(model: &str) -> String {
    format!("--model-source '{model}'")
}

fn main_cells() -> Vec<Cell> {
    let figure1 = |side, flags: &str| Cell { side, ..cell("figure1", flags) };
    vec![
        cell("figure1", "--particles"),
        figure1("our user's formula", &format!("{} --particles", source(USERS_FIGURE1))),
        figure1("our bare loop", &format!("{PLAIN} --particles")),
        cell("10-d formula", &format!("{} {PLAIN} --particles", source(USERS_FORMULA))),
        cell("figure1, escape", &format!("--escape 'x >= 4' --step-size {STEP_SIZE} --steps 1e5 --particles")),
        Cell { work: "converge figure1".into(), side: "langevin", line: "converge --particles".into() },
        // A finite sum's rate counts each slot as a step.
        cell("table", "least-squares --batch 8 --particles"),
    ]
}

/// 1e5 chains in a double well. SGHMC's row i tilts it by `a`, which `table` holds.
fn scheme_cells(table: &Path) -> Vec<Cell> {
    let well = |diffusion| format!("potential = \"x^4/4 - x^2/2\"\ndiffusion = \"{diffusion}\"");
    let cell = |name: &str, model: &str, flags: &str| Cell {
        work: format!("scheme {name}"),
        side: "langevin",
        line: format!("sample {} {flags} {PLAIN} --step-size {STEP_SIZE} --particles 1e5 --steps", source(model)),
    };
    let plain = ["euler", "leimkuhler-matthews", "tamed", "mala", "baoab", "badodab"];
    let mut cells: Vec<Cell> = plain.map(|name| cell(name, &well("1"), &format!("--scheme {name}"))).into();
    let sum = format!("loss = \"x^4/4 - x^2/2 + a * x\"\ndiffusion = 1\ndata = {table:?}");
    cells.extend([
        cell("milstein", &well("sqrt(1 + x^2/4)"), "--scheme milstein"),
        cell("sghmc", &sum, &format!("--scheme baoab --batch {SGHMC_BATCH}")),
    ]);
    cells
}

fn width_cells(table: &Path) -> Vec<Cell> {
    let mut cells: Vec<Cell> = Law::ALL[1..]
        .iter()
        .map(|law| cell(&format!("figure1 {law}"), &format!("--noise {law} --particles")))
        .collect();
    cells.extend([
        cell("figure1 f64", "--precision f64 --particles"),
        cell("figure1, 10 steps", "--steps 10 --particles"),
        cell("figure1, every step recorded", "--record-every 1 --particles"),
        cell("figure1, 1 particle", "--particles 1 --steps"),
        cell("mixture", "mixture --particles"),
    ]);
    for dimension in [3, 16, 64] {
        let ring = USERS_FORMULA.replace("= 10", &format!("= {dimension}"));
        cells.push(cell(&format!("{dimension}-d formula"), &format!("{} --particles", source(&ring))));
        let row = |row: i32| {
            (0..dimension).map(|column: i32| 0.5f64.powi((row - column).abs()) + 0.001 * f64::from(row)).collect()
        };
        let matrix: Vec<Vec<f64>> = (0..dimension).map(row).collect();
        let full = format!("dimension = {dimension}\ndrift = \"-x[i]\"\ndiffusion = {matrix:?}");
        cells.push(cell(&format!("{dimension}-d full matrix"), &format!("{} --particles", source(&full))));
    }
    let large = format!("least-squares --data '{}'", table.display());
    cells.extend([
        cell("sgd batch 1", "least-squares --particles"),
        cell("sgld batch 8", "logistic --batch 8 --particles"),
        cell(
            "large-noise 8+2x8",
            "least-squares --method large-noise --batch 8 --covariance 0.01 --steps 100 --particles",
        ),
        cell("gaussian method, 64 rows", "least-squares --method gaussian --covariance 0.01 --steps 100 --particles"),
        cell("sgd batch 32, 1e6 rows", &format!("{large} --batch 32 --steps 100 --particles")),
    ]);
    cells
}

/// The particle-steps of one run, and its seconds. A particle that escapes counts only until it does.
fn run(cell: &Cell, size: f64, device: &Device, output: &Path) -> Result<(f64, f64)> {
    let line = format!("langevin {} {size:.0} --force -o '{}'", cell.line, output.display());
    let command = EnsembleCommand::parse_from(shlex::split(&line).expect("the quotes match"));
    let (settings, options) = command.parts();
    let started = Instant::now();
    let particle_steps = settings.with_experiment(|experiment| {
        experiment.run(&options, std::slice::from_ref(device), &langevin::Control::default())?;
        Ok(experiment.particle_steps())
    })?;
    let seconds = started.elapsed().as_secs_f64();
    if cell.line.contains("--escape") {
        let mean_passage_time: f64 = Reader::open(output)?.attribute("mean_passage_time")?;
        return Ok((size.round() * mean_passage_time / STEP_SIZE, seconds));
    }
    // Its peer counts steps, not slots.
    let slots = if cell.work == "scheme sghmc" { SGHMC_BATCH } else { 1 };
    Ok((particle_steps / f64::from(slots), seconds))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    let device = arguments.device.open(&langevin::Control::default())?;
    let folder = tempfile::tempdir()?;
    let mut cells = main_cells();
    let tilts = (0..64).map(|row| format!("{}\n", (std::f64::consts::TAU * f64::from(row) / 64.0).cos()));
    std::fs::write(folder.path().join("tilts.csv"), "a\n".to_owned() + &tilts.collect::<String>())?;
    cells.extend(scheme_cells(&folder.path().join("tilts.csv")));
    if arguments.width {
        let rows = (0..1_000_000).map(|row| format!("{:.4},{:.4}\n", f64::from(row).sin(), f64::from(row).cos()));
        std::fs::write(folder.path().join("large.csv"), "dose,response\n".to_owned() + &rows.collect::<String>())?;
        cells.extend(width_cells(&folder.path().join("large.csv")));
    }
    let output = folder.path().join("run.h5");
    for cell in cells.iter().filter(|cell| cell.work.contains(&arguments.only)) {
        // The first run compiles the kernel.
        let mut size = 256.0;
        run(cell, size, &device, &output)?;
        let rate = loop {
            let (steps, seconds) = run(cell, size, &device, &output)?;
            if seconds > 0.7 * arguments.seconds {
                break steps / seconds;
            }
            size *= (arguments.seconds / seconds).min(64.0);
        };
        println!(
            "{}",
            serde_json::json!({"work": cell.work, "side": cell.side, "rate": rate, "unit": "particle-steps/s"})
        );
    }
    Ok(())
}
