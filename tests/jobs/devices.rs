//! Machines with a broken driver, with none, and with several GPUs.

use crate::common::{Ran, Scratch, require_gpu};
use crate::support::*;

/// A driver that answers the first few calls as the `-D` options say.
const MOCK_DRIVER: &str = "
    int cuInit(unsigned flags) { return INIT; }
    int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
    int cuDeviceGetCount(int* count) { *count = 1; return 0; }";

fn with_mock_driver(init: u32, version: u32, arguments: &str) -> Ran {
    let scratch = Scratch::new();
    shared_library(&scratch, "libcuda.so.1", MOCK_DRIVER, &[format!("-DINIT={init}"), format!("-DVERSION={version}")]);
    Ran::of(scratch.command(arguments).env("LD_LIBRARY_PATH", scratch.path("")).env("CUDA_VISIBLE_DEVICES", ""))
}

const SMALL: &str = "sample --particles 10 --steps 1";

#[test]
fn a_driver_without_a_gpu_means_the_cpu_unless_a_gpu_was_asked_for() {
    const NO_DEVICE: u32 = 100;
    with_mock_driver(NO_DEVICE, 13000, SMALL).exits(0).says("running on cpu");
    with_mock_driver(NO_DEVICE, 13000, &format!("{SMALL} --device cuda"))
        .exits(1)
        .says("sees no GPU")
        .says("--device cpu");
}

#[test]
fn a_broken_or_old_driver_is_an_error_and_never_the_cpu_by_accident() {
    const SYSTEM_DRIVER_MISMATCH: u32 = 803;
    with_mock_driver(SYSTEM_DRIVER_MISMATCH, 13000, SMALL).exits(1).says("does not start").says("nvidia-smi");
    let cause = if langevin::internal::gpu::TOOLKIT_VERSION.is_some() { "too old" } else { "without CUDA kernels" };
    with_mock_driver(0, 11040, SMALL).exits(1).says(cause).says("--device cpu");
    with_mock_driver(0, 11040, &format!("{SMALL} --device cpu")).exits(0);
    assert!(with_mock_driver(0, 11040, "doctor").exits(1).stdout.contains(cause));
}

#[test]
fn doctor_passes_on_the_cpu() {
    let report = json(&Scratch::new(), "doctor --device cpu");
    assert_eq!((&report["all_checks_passed"], &report["checks"][0]["device"]), (&true.into(), &"cpu".into()));
}

#[test]
#[ignore = "needs a GPU"]
fn doctor_reports_the_checks_of_the_cuda_particle_kernels() {
    require_gpu();
    let report = json(&Scratch::new(), "doctor --device cuda:0");
    for name in ["particles: Figure 1 in f32 against the CPU", "formulas: every operation in f64 against the CPU"] {
        let row = report["checks"].as_array().unwrap().iter().find(|row| row["check"] == name);
        assert!(row.is_some_and(|row| row["device"] == "cuda:0" && row["passed"] == true), "{name}: {report:#}");
    }
}

#[test]
#[ignore = "needs two GPUs"]
fn two_cuda_devices_give_the_ensemble_of_one() {
    require_gpu();
    let scratch = Scratch::new();
    let command = "sample --particles 3e5 --steps 4 --keep all";
    scratch.succeed(&format!("{command} --device cuda -o both.h5")).says("cuda:1");
    scratch.succeed(&format!("{command} --device cuda:1 -o one.h5"));
    assert_agree(&scratch.path("both.h5"), &scratch.path("one.h5"), 1e-9);
    let hidden = Ran::of(scratch.command(&format!("{command} --device cuda:1")).env("CUDA_VISIBLE_DEVICES", "1"));
    hidden.exits(2).says("there is no cuda:1");
}

#[test]
#[ignore = "needs a GPU"]
fn a_sweep_packed_on_every_cuda_device_equals_one_run_at_a_time() {
    require_gpu();
    let scratch = Scratch::new();
    scratch.write("study.toml", TINY_STUDY);
    let command = "sweep study.toml --steps 3 --with step_size=0.01";
    let spread = scratch.succeed(&format!("{command} --device cuda -o spread"));
    if matches!(langevin::internal::gpu::census(), Ok(langevin::internal::gpu::Census::Gpus(2..))) {
        spread.says("running on cuda:0").says("running on cuda:1");
    }
    scratch.succeed(&format!("{command} --device cuda:0 --pack 1 -o single"));
    assert_same_sweeps(&scratch.path("spread"), &scratch.path("single"));
}
