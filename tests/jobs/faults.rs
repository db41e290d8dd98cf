//! A GPU that faults or fills up, and CUDA libraries that are missing.

use crate::common::{Ran, Scratch, require_gpu};
use crate::support::*;
use langevin::internal::store::Status;
use std::path::Path;

/// Stands in front of the real driver. Once the file `fault` exists every wait fails, as after an illegal address.
const FAULTY_DRIVER: &str = r#"
    #include <dlfcn.h>
    #include <unistd.h>
    #define REAL(name) ((int (*)(void*, void*, void*))dlsym(dlopen("libreal.so", RTLD_NOW), #name))(a, b, c)
    #define FAILS(name, file, code) int name(void* a, void* b, void* c) { return access(file, F_OK) ? REAL(name) : code; }
    FAILS(cuStreamSynchronize, "fault", 700)
    FAILS(cuMemAllocAsync, "full", 2)
    FAILS(cuMemAlloc_v2, "full", 2)"#;

/// Hides cuBLAS and NVRTC wherever they are installed.
const FORGETFUL_LOADER: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <string.h>
    void* dlopen(const char* name, int flags) {
        void* (*real)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
        return real(name && (strstr(name, "libcublas") || strstr(name, "libnvrtc")) ? "/nowhere" : name, flags);
    }"#;

/// The loader's path with the faulty driver in front.
fn faulty_driver(scratch: &Scratch) -> String {
    in_front_of(scratch, langevin::internal::gpu::library::driver().unwrap(), "libcuda.so.1", FAULTY_DRIVER)
}

/// Builds a library that replaces some functions of `real`, which it knows as `libreal.so`. Returns the loader's path.
pub fn in_front_of(scratch: &Scratch, real: &Path, name: &str, source: &str) -> String {
    // The linker often cannot find NVIDIA's libraries, so it is shown an empty one, whose place the real one then takes.
    shared_library(scratch, "libreal.so", "", &[]);
    let options = [format!("-L{}", scratch.path("").display()), "-Wl,--no-as-needed".into(), "-lreal".into()];
    shared_library(scratch, name, source, &options);
    std::fs::remove_file(scratch.path("libreal.so")).unwrap();
    std::os::unix::fs::symlink(real, scratch.path("libreal.so")).unwrap();
    format!("{}:{}", scratch.path("").display(), std::env::var("LD_LIBRARY_PATH").unwrap_or_default())
}

#[test]
#[ignore = "needs a GPU"]
fn runs_that_share_a_card_all_resume_after_a_cuda_fault() {
    require_gpu();
    let scratch = Scratch::new();
    scratch.write(
        "study.toml",
        "data = 'synthetic'\nnet = 'P P 4 P'\nsubset = 8\ntest_subset = 8\nbatch = 4\nseed = [0, 1, 2]",
    );
    let command = "sweep study.toml --device cuda:0 --checkpoint-every 0";
    let mut endless = scratch.command(&format!("{command} --steps 1e9 -o runs"));
    let mut job = Running::of(endless.env("LD_LIBRARY_PATH", faulty_driver(&scratch)));
    let steps_done =
        || results_in(&scratch.path("runs")).iter().map(|path| attribute(path, "steps_done")).collect::<Vec<u64>>();
    eventually("all three have saved work", || steps_done().iter().filter(|steps| **steps > 0).count() == 3);
    scratch.write("fault", "");
    assert_eq!(job.0.wait().unwrap().code(), Some(1));
    assert_eq!(json(&scratch, "show runs")["failed"], 3);

    // An endless run cannot be finished, so each checkpoint is taken further and compared with a run of that length.
    let at_fault = steps_done();
    let mut job = Running::start(&scratch, &format!("{command} --steps 1e9 -o runs"));
    eventually("all three go on", || steps_done().iter().zip(&at_fault).all(|(now, before)| now > before));
    job.signal("TERM");
    assert_eq!(job.0.wait().unwrap().code(), Some(75));
    for (path, steps) in results_in(&scratch.path("runs")).iter().zip(steps_done()) {
        assert_eq!(status(path), Status::Interrupted);
        scratch
            .succeed(&format!("{command} --steps {steps} --seed {} --force -o calm", attribute::<u64>(path, "seed")));
        let weights = |path| arrays(path).remove("/weights/conv1.weight").unwrap();
        assert_eq!(weights(path), weights(&scratch.path("calm").join(path.file_name().unwrap())));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_full_cuda_device_gives_cause_and_cure() {
    require_gpu();
    let scratch = Scratch::new();
    let path = faulty_driver(&scratch);
    scratch.write("full", "");
    for command in ["sample --particles 10".to_string(), format!("train {TINY_NET} --steps 1")] {
        Ran::of(scratch.command(&command).env("LD_LIBRARY_PATH", &path))
            .exits(1)
            .says("out of memory")
            .says("--device cuda:N");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn missing_cuda_libraries_are_named_and_the_defaults_need_none() {
    require_gpu();
    let scratch = Scratch::new();
    shared_library(&scratch, "forgetful.so", FORGETFUL_LOADER, &[]);
    let run = |command: &str| Ran::of(scratch.command(command).env("LD_PRELOAD", scratch.path("forgetful.so")));
    let train = format!("train {TINY_NET} --subset 8 --test-subset 8 --batch 4 --steps 1");
    run("sample --particles 10 --steps 5").exits(0).says("running on cuda");
    run(&train).exits(0).says("running on cuda");
    run("sample --particles 10 --steps 5 --average 'sin(3*x)'").exits(1).says("NVRTC").says("LD_LIBRARY_PATH");
    run(&format!("{train} --precision f32")).exits(1).says("cuBLAS").says("LD_LIBRARY_PATH");
}
