//! Chooses a run's kernels: those that it began with, or else the fastest family that passes its check on the card.

use super::bf16_passes::Bf16Passes;
use super::f32_passes::F32Passes;
use super::network::CudaNetwork;
use super::selection::{KernelFamily, KernelSelection, SelectionTable};
use super::tile::Tile;
use super::variant::StepVariant;
use crate::control::Control;
use crate::error::{Error, Result, require};
use crate::gpu::{Check, Gpu};
use crate::net::backend::{NetBackend, NetPrecision, Problem};
use crate::store::Reader;
use std::sync::Arc;

/// A network on this GPU, with streams of its own: several may be driven at once, each by one thread.
///
/// `record` is told of whatever keeps the run from the kernels that it began with or would prefer.
pub fn open(
    gpu: &Arc<Gpu>,
    problem: Problem,
    checkpoint: Option<&Reader>,
    record: &mut dyn FnMut(String),
    control: &Control,
) -> Result<Box<dyn NetBackend>> {
    if problem.precision == NetPrecision::F32 {
        gpu.require(Check::Cublas, control)?;
        let version = Check::Cublas.library()?;
        if let Some(earlier) = stored(checkpoint, "cublas_version")?.filter(|earlier| *earlier != version) {
            record(format!("cuBLAS changes from {earlier} to {version}, which may change the bits from here on"));
        }
        return open_f32(gpu, &problem, control);
    }
    let overlap = std::env::var_os("LANGEVIN_OVERLAP").filter(|value| !value.is_empty()).unwrap_or("on".into());
    require!(overlap == "on" || overlap == "off", "LANGEVIN_OVERLAP is {overlap:?}; it can be on or off");
    let selection = match checkpoint {
        Some(file) => continued_selection(gpu, file, record, control)?,
        None => passing_selection(gpu, record, control)?,
    };
    let mut overlap = overlap == "on" && gpu.can_overlap();
    if overlap && let Some(failure) = gpu.verdict(selection.family.checks()[1], control)?.failure() {
        record(format!("kernels run one at a time, as overlap failed its check on {} ({failure})", gpu.name));
        overlap = false;
    }
    open_unchecked(gpu, problem, selection, StepVariant::untuned(overlap), control)
}

/// A network with the caller's kernels, whether or not they pass: for the checks themselves, and for tests.
/// In f32 there is only one way, and `selection` and `variant` are not used.
pub fn open_unchecked(
    gpu: &Arc<Gpu>,
    problem: Problem,
    selection: KernelSelection,
    variant: StepVariant,
    control: &Control,
) -> Result<Box<dyn NetBackend>> {
    if problem.precision == NetPrecision::F32 {
        return open_f32(gpu, &problem, control);
    }
    let stream = gpu.stream()?;
    let passes = Bf16Passes::new(&stream, &problem, selection, variant, control)?;
    Ok(Box::new(CudaNetwork::new(stream, &problem, passes, control)?))
}

fn open_f32(gpu: &Arc<Gpu>, problem: &Problem, control: &Control) -> Result<Box<dyn NetBackend>> {
    let stream = gpu.stream()?;
    Ok(Box::new(CudaNetwork::new(stream.clone(), problem, F32Passes::new(&stream, problem)?, control)?))
}

/// The first of the card's [preferences](Selection::preferences) whose family passes.
pub fn passing_selection(gpu: &Gpu, record: &mut dyn FnMut(String), control: &Control) -> Result<KernelSelection> {
    let mut failures = Vec::new();
    for selection in KernelSelection::preferences(gpu)? {
        let Some(failure) = failure_of(gpu, selection.family, control)? else {
            if !failures.is_empty() {
                record(format!("using the {} kernels, because {}", selection.family, failures.join(" and ")));
            }
            return Ok(selection);
        };
        failures.push(failure);
    }
    Err(Error::Failed(format!(
        "no bf16 kernels can be used: {}; use --precision f32, another GPU or --device cpu, or check again with \
         `langevin doctor`",
        failures.join(" and ")
    )))
}

/// Why a family cannot be used on this card, if it cannot.
fn failure_of(gpu: &Gpu, family: KernelFamily, control: &Control) -> Result<Option<String>> {
    if !KernelFamily::of(gpu).contains(&family) {
        return Ok(Some(format!("{} cannot run the {family} kernels", gpu.name)));
    }
    let failure = gpu.verdict(family.checks()[0], control)?.failure();
    Ok(failure.map(|failure| format!("the {family} kernels failed their check on {} ({failure})", gpu.name)))
}

fn stored(checkpoint: Option<&Reader>, name: &str) -> Result<Option<String>> {
    checkpoint.filter(|file| file.has_attribute(name)).map(|file| file.text(name)).transpose()
}

fn continued_selection(
    gpu: &Arc<Gpu>,
    file: &Reader,
    record: &mut dyn FnMut(String),
    control: &Control,
) -> Result<KernelSelection> {
    let Some(table) = stored(Some(file), "kernel_table")? else {
        let selection = passing_selection(gpu, record, control)?;
        if file.text("device")?.starts_with("cuda") {
            record(format!("going on with the {} kernels; the checkpoint does not name its own", selection.family));
        }
        return Ok(selection);
    };
    // A later release may have written families or tiles that this one lacks.
    let table = SelectionTable::parse(&table, "kernel_table").ok();
    let earlier = table.and_then(|table| Some(KernelSelection { family: table.0.first()?.family, table }));
    let obstacle = match earlier {
        Some(earlier) => match failure_of(gpu, earlier.family, control)? {
            None if has_tiles(gpu, &earlier)? => {
                if earlier != KernelSelection::preferences(gpu)?[0] {
                    let path = file.path().display();
                    let family = earlier.family;
                    control
                        .note(format_args!("{path}: keeping the {family} kernels and the splits that it began with"));
                }
                return Ok(earlier);
            }
            failure => failure,
        },
        None => None,
    };
    let selection = passing_selection(gpu, &mut drop, control)?;
    record(format!(
        "the kernels change from {} to {}, and with them the bits from here on, because {}",
        file.text("kernel_family")?,
        selection.family,
        obstacle.unwrap_or("this build lacks the tiles that the run began with".into())
    ));
    Ok(selection)
}

fn has_tiles(gpu: &Arc<Gpu>, selection: &KernelSelection) -> Result<bool> {
    let tiles = Tile::all(&gpu.stream()?, selection.family)?;
    Ok(selection.table.0.iter().all(|rule| tiles.iter().any(|tile| tile.kind == rule.kind && tile.name == rule.tile)))
}
