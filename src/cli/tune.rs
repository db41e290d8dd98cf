//! `langevin tune`

use super::caller::{Answer, Caller, Reply};
use super::printing::Format;
use crate::device::{Device, DeviceChoice};
use crate::error::{Result, refuse, require};
use crate::method::{MAX_SLOTS, Method};
use crate::net::architecture::Architecture;
use crate::net::backend::{NetPrecision, Problem};
use crate::net::draws::Sampler;
use crate::net::{self, cuda, data};
use crate::report::Summary;
use crate::{number, store};
use clap::Args;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;

/// Enough images that a batch is not gathered from the cache.
const IMAGES: usize = 20_000;
const STEP_SIZE: f64 = 1e-3;

#[derive(Args)]
pub struct TuneArguments {
    /// A net as `train` takes it; may be repeated
    #[arg(long, default_value = "cnn")]
    net: Vec<Architecture>,
    /// The images in a step, noise batches included
    #[arg(long, value_name = "N,…", value_delimiter = ',', default_value = "128", value_parser = number::positive_count)]
    batch: Vec<u64>,
    /// The longest search for each net and batch; the next one goes on from there
    #[arg(long, default_value_t = 60.0, value_parser = number::positive)]
    seconds: f64,
    /// Search for the fastest splits of sums instead, which changes the bits, and write them as a table for LANGEVIN_TILES
    #[arg(long, value_name = "CSV")]
    table: Option<PathBuf>,
    /// The steps in each timing of a table
    #[arg(long, value_name = "N", default_value = "64", requires = "table", value_parser = number::positive_count)]
    steps: u64,
    /// cuda or cuda:N
    #[arg(long, default_value = "cuda")]
    device: DeviceChoice,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: TuneArguments, caller: &Caller) -> Result<Answer> {
    let control = &caller.control;
    require!(arguments.batch.iter().all(|&batch| batch <= MAX_SLOTS), "a step may have at most {MAX_SLOTS} images");
    if let Some(path) = arguments.table.as_ref().filter(|path| path.exists()) {
        refuse!("{} exists, and runs may depend on it; choose another name", path.display());
    }
    caller.cancel_on_signals()?;
    let device = arguments.device.open(control)?;
    let Device::Cuda(gpu) = &device else { refuse!("only a GPU's kernels can be tuned") };
    let problems = arguments.problems();
    let mut summary = Summary::default();
    summary.fact("device", gpu.to_string());
    if let Some(path) = &arguments.table {
        let selection = cuda::passing_selection(gpu, &mut |change| control.note(change), control)?;
        let budget = arguments.seconds * problems.len() as f64;
        let table = cuda::fastest_table(gpu, &selection, &problems, arguments.steps, budget, control)?;
        store::replace_contents(path, table.to_string())?;
        summary.fact("rows_changed", table.0.iter().zip(&selection.table.0).filter(|(new, old)| new != old).count());
        summary.note(format!("runs use this table, and get other bits, with LANGEVIN_TILES={}", path.display()));
    } else {
        let mut rows = Vec::new();
        for problem in problems {
            let mut backend = net::open(&device, problem.clone(), control)?;
            backend.set_weights(&problem.net.initial_weights(0))?;
            rows.extend(backend.tune(Some(arguments.seconds))?.map(|tuned| {
                json!({
                    "net": problem.net.to_string(),
                    "batch": problem.sampler.plan.slots(),
                    "tried": tuned.tried,
                    "left": tuned.left,
                    "discarded": tuned.discarded,
                    "variant": tuned.variant,
                })
            }));
        }
        summary.fact("cache", gpu.cache_folder().to_string_lossy());
        summary.table("searches", rows);
    }
    Ok(Reply::Summary(summary, arguments.format).done())
}

impl TuneArguments {
    fn problems(&self) -> Vec<Problem> {
        let data = Arc::new(data::synthetic(IMAGES, 1));
        let problem = |net: &Architecture, batch| {
            let sampler = Sampler::new(0, Method::Sgd { batch }.plan(STEP_SIZE, IMAGES as u32), true);
            Problem {
                net: net.clone(),
                data: data.clone(),
                precision: NetPrecision::Bf16,
                sampler,
                optimizer: Default::default(),
            }
        };
        self.net.iter().flat_map(|net| self.batch.iter().map(move |&batch| problem(net, batch))).collect()
    }
}
