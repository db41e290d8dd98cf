//! Tuning the stepping kernel on the card at hand.

use crate::common::{self, Ran};
use crate::{Lab, assert_agree, source};
use langevin::internal::gpu::{Check, Gpu};
use langevin::internal::store::Reader;
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

/// A lab whose cache has the card's verdicts and no search.
struct Bench {
    lab: Lab,
    folder: PathBuf,
}

impl Bench {
    fn new(gpu: &Arc<Gpu>) -> Self {
        let lab = Lab::cuda(gpu.clone());
        let usual = gpu.cache_folder();
        gpu.require(Check::Particles, &langevin::Control::default())
            .and(gpu.require(Check::Formulas, &langevin::Control::default()))
            .unwrap();
        let folder = lab.scratch.path("kernels").join(usual.file_name().unwrap());
        fs::create_dir_all(&folder).unwrap();
        for entry in fs::read_dir(usual).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().contains("-passed-") {
                fs::copy(entry.path(), folder.join(entry.file_name())).unwrap();
            }
        }
        Self { lab, folder }
    }

    fn run(&self, arguments: &str, tune: &str, output: &str) -> Reader {
        let mut command = self.lab.scratch.command(&format!("{arguments} --device cuda:0 --force -o {output}"));
        Ran::of(command.env("LANGEVIN_KERNEL_CACHE", self.folder.parent().unwrap()).env("LANGEVIN_TUNE", tune))
            .exits(0);
        self.lab.scratch.open(output)
    }

    /// The file of the cached search, and what it holds.
    fn search(&self) -> Option<(PathBuf, Value)> {
        let is_search = |name: &str| name.starts_with("particle-variants") && name.ends_with(".json");
        let entry =
            fs::read_dir(&self.folder).unwrap().flatten().find(|it| is_search(&it.file_name().to_string_lossy()))?;
        Some((entry.path(), serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap()))
    }
}

const STORED: &[&str] = &["position", "tally/moments", "histogram/count"];

#[test]
#[ignore = "needs a GPU"]
fn cuda_variants_all_give_the_bits_of_the_untuned_kernel() {
    let gpu = common::gpu();
    let large = source("dimension = 33\ndrift = 'x[i+1] - x[i]^3'\ndiffusion = '1'");
    // So many particles fill the card with eight a thread.
    let filling = 4100 * gpu.multiprocessors;
    for (run, variants) in [
        (format!("--particles {filling} --steps 13"), [[0, 0], [0, 1], [0, 3]].as_slice()),
        (format!("--particles {filling} --steps 13 --escape 'x > 0.3'"), &[[0, 0], [0, 2]]),
        (format!("{large} --particles 200 --steps 3"), &[[1, 0], [2, 0]]),
    ] {
        let bench = Bench::new(&gpu);
        let line = format!("sample {run} --record-every 10");
        let untuned = bench.run(&line, "off", "untuned.h5");
        assert_agree(&bench.run(&line, "600", "tuned.h5"), &untuned, STORED, 0.0);
        let (path, mut search) = bench.search().unwrap();
        assert_eq!((&search["tried"], &search["discarded"]), (&json!(variants.len()), &json!([])), "{run}");

        // A later run takes the cached choice, whichever that is.
        search["best"] = json!(variants.last());
        fs::write(path, search.to_string()).unwrap();
        assert_agree(&bench.run(&line, "", "cached.h5"), &untuned, STORED, 0.0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_short_cuda_run_is_not_tuned() {
    let gpu = common::gpu();
    let bench = Bench::new(&gpu);
    bench.run("sample --particles 20000 --steps 10", "", "short.h5");
    assert_eq!(bench.search(), None);
}
