//! A card proves its kernels before a run uses them, a run keeps the ones that it began with, and tuning moves no bit.

use crate::common::{Ran, Scratch, gpu, require_gpu};
use crate::faults::in_front_of;
use crate::support::*;
use std::fs;
use std::process::Command;

const TRAIN: &str =
    "train --device cuda:0 --data synthetic --net 'P P 64 P 64 P fc32' --subset 32 --test-subset 8 --batch 9";

/// Stands in front of the driver, and logs each check. Only the `wgmma` kernels ask for tensor maps.
fn driver_whose_tensor_maps(scratch: &Scratch, body: &str) -> String {
    let source = format!(
        r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        __attribute__((constructor)) void log_check(void) {{
            FILE* log = fopen("checks.log", "a");
            if (getenv("LANGEVIN_CHECK_REQUEST")) fprintf(log, "%s\n", getenv("LANGEVIN_CHECK_REQUEST"));
            fclose(log);
        }}
        int cuTensorMapEncodeTiled() {{ {body} }}"#
    );
    in_front_of(scratch, langevin::internal::gpu::library::driver().unwrap(), "libcuda.so.1", &source)
}

/// A command on that driver, with verdicts of its own, which only the `wgmma` check is missing from.
fn on_driver(scratch: &Scratch, driver: &str, arguments: &str) -> Command {
    let gpu = gpu();
    let cache = scratch.path("verdicts").join(gpu.cache_folder().file_name().unwrap());
    if !cache.exists() {
        fs::create_dir_all(&cache).unwrap();
        [langevin::internal::gpu::Check::Mma, langevin::internal::gpu::Check::MmaOverlap]
            .iter()
            .for_each(|&check| gpu.require(check, &langevin::Control::default()).unwrap());
        for entry in fs::read_dir(gpu.cache_folder()).unwrap().map(Result::unwrap) {
            if entry.file_name().to_string_lossy().starts_with("mma") {
                fs::copy(entry.path(), cache.join(entry.file_name())).unwrap();
            }
        }
    }
    let mut command = scratch.command(arguments);
    command.env("LD_LIBRARY_PATH", driver).env("LANGEVIN_KERNEL_CACHE", scratch.path("verdicts"));
    command
}

fn text(scratch: &Scratch, file: &str, attribute: &str) -> String {
    scratch.open(file).text(attribute).unwrap()
}

/// The log, the file and its summary all say why `run.h5` has the weights of the `mma` kernels.
#[track_caller]
fn assert_gives_way(scratch: &Scratch, command: &mut Command, why: &str) {
    Ran::of(command).exits(0).says("using the mma kernels").says(why);
    assert_eq!(text(scratch, "run.h5", "kernel_family"), "mma");
    assert!(text(scratch, "run.h5", "history").contains(why));
    assert!(json(scratch, "show run.h5")["notes"].to_string().contains("wgmma kernels failed their check"));
    Ran::of(scratch.command(&format!("{TRAIN} --steps 2 -o mma.h5")).env("LANGEVIN_FAMILY", "mma")).exits(0);
    assert_same_bits(&scratch.path("run.h5"), &scratch.path("mma.h5"));
}

/// `LANGEVIN_TEST_DEFECTS` lists settings such as `NAME=VALUE`, each of which makes a simulated card's `wgmma` wrong.
#[test]
#[ignore = "needs a simulated GPU's defects"]
fn defective_cuda_cards_train_to_the_mma_weights_and_say_why() {
    let defects = std::env::var("LANGEVIN_TEST_DEFECTS").unwrap();
    assert!(defects.contains('='), "LANGEVIN_TEST_DEFECTS names no defect");
    for setting in defects.split_whitespace().map(|setting| setting.split_once('=').unwrap()) {
        let scratch = Scratch::new();
        let mut command = scratch.command(&format!("{TRAIN} --steps 2 -o run.h5"));
        assert_gives_way(&scratch, command.envs([setting]), "the wgmma kernels failed their check");
    }
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_cuda_check_that_hangs_or_crashes_gives_way() {
    assert!(gpu().is_hopper());
    for (body, why) in [("for (;;) pause();", "no answer in 8 s"), ("abort();", "SIGABRT")] {
        let scratch = Scratch::new();
        let mut command =
            on_driver(&scratch, &driver_whose_tensor_maps(&scratch, body), &format!("{TRAIN} --steps 2 -o run.h5"));
        assert_gives_way(&scratch, command.env("LANGEVIN_CHECK_SECONDS", "8"), why);
    }
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_cuda_check_that_timed_out_runs_again_if_it_is_given_longer() {
    assert!(gpu().is_hopper());
    let scratch = Scratch::new();
    let driver = driver_whose_tensor_maps(&scratch, r#"while (access("woken", F_OK)) pause(); abort();"#);
    let run = |seconds: &str| {
        let mut command = on_driver(&scratch, &driver, &format!("{TRAIN} --steps 0 --force -o run.h5"));
        Ran::of(command.env("LANGEVIN_CHECK_SECONDS", seconds)).exits(0)
    };
    run("4").says("no answer in 4 s");
    scratch.write("woken", "");
    run("4").says("no answer in 4 s");
    run("60").says("SIGABRT");
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn cuda_jobs_that_start_together_share_one_check() {
    assert!(gpu().is_hopper());
    let scratch = Scratch::new();
    let driver = driver_whose_tensor_maps(&scratch, "sleep(1); return 1;");
    let start = |job| Running::of(&mut on_driver(&scratch, &driver, &format!("{TRAIN} --steps 0 -o {job}.h5")));
    for (job, mut running) in (0..12).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert!(running.0.wait().unwrap().success());
        assert_eq!(text(&scratch, &format!("{job}.h5"), "kernel_family"), "mma");
    }
    assert_eq!(fs::read_to_string(scratch.path("checks.log")).unwrap().lines().count(), 1);
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_cuda_check_that_finds_the_card_full_or_is_stopped_leaves_no_verdict() {
    assert!(gpu().is_hopper());
    let scratch = Scratch::new();
    let train = format!("{TRAIN} --steps 1 -o run.h5");
    let driver = driver_whose_tensor_maps(&scratch, r#"if (!access("full", F_OK)) return 2; for (;;) pause();"#);
    let checks = || fs::read_to_string(scratch.path("checks.log")).unwrap().lines().count();
    scratch.write("full", "");
    Ran::of(&mut on_driver(&scratch, &driver, &train)).exits(1).says("out of memory");
    fs::remove_file(scratch.path("full")).unwrap();
    for attempt in [2, 3] {
        let mut job = Running::of(&mut on_driver(&scratch, &driver, &train));
        eventually("it checks again", || checks() == attempt);
        job.signal("TERM");
        assert_eq!(job.0.wait().unwrap().code(), Some(75));
    }
    assert!(!scratch.path("run.h5").exists());
}

#[test]
#[ignore = "needs a GPU"]
fn a_cuda_card_on_which_nothing_passes_is_refused_even_without_a_cache() {
    require_gpu();
    let scratch = Scratch::new();
    let driver = in_front_of(
        &scratch,
        langevin::internal::gpu::library::driver().unwrap(),
        "libcuda.so.1",
        "int cuLaunchKernelEx() { return 715; }",
    );
    let unwritable = scratch.write("not-a-folder", "");
    let run = |arguments: &str| {
        Ran::of(scratch.command(arguments).env("LD_LIBRARY_PATH", &driver).env("LANGEVIN_KERNEL_CACHE", &unwritable))
            .exits(1)
    };
    run(&format!("{TRAIN} -o run.h5")).says("no bf16 kernels can be used").says("ILLEGAL_INSTRUCTION");
    run(&format!("{TRAIN} --precision f32 -o run.h5")).says("`cublas` kernels failed their check");
    assert!(!scratch.path("run.h5").exists());

    let report: serde_json::Value = serde_json::from_str(&run("doctor --device cuda:0 --json").stdout).unwrap();
    let failed = report["checks"].as_array().unwrap().iter().filter(|row| row["passed"] == false);
    let failed: Vec<&str> = failed.map(|row| row["check"].as_str().unwrap()).collect();
    let every: Vec<String> = langevin::internal::gpu::Check::all(&gpu()).iter().map(ToString::to_string).collect();
    assert_eq!(failed, every);
}

#[test]
#[ignore = "needs a GPU"]
fn a_cuda_run_needs_no_cache() {
    require_gpu();
    let scratch = Scratch::new();
    let mut command = scratch.command(&format!("{TRAIN} --precision f32 --steps 1 -o run.h5"));
    Ran::of(command.env("LANGEVIN_KERNEL_CACHE", scratch.write("not-a-folder", ""))).exits(0);
    assert!(!text(&scratch, "run.h5", "cublas_version").is_empty());
}

#[test]
#[ignore = "needs a GPU"]
fn a_continued_cuda_run_keeps_its_family_and_splits() {
    require_gpu();
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TRAIN} --steps 4 -o whole.h5"));
    let table = langevin::internal::net::cuda::selection::SelectionTable::built_in().to_string();
    let unsplit = scratch.write("unsplit.csv", table.replace("    132\n", "      1\n"));
    let otherwise = |arguments: &str| {
        let mut command = scratch.command(&format!("{TRAIN} {arguments}"));
        Ran::of(command.env("LANGEVIN_FAMILY", "mma").env("LANGEVIN_TILES", &unsplit)).exits(0)
    };
    scratch.succeed(&format!("{TRAIN} --steps 2 -o run.h5"));
    otherwise("--steps 4 -o run.h5").says("that it began with");
    assert_same_bits(&scratch.path("run.h5"), &scratch.path("whole.h5"));
    assert_eq!(text(&scratch, "run.h5", "history").lines().count(), 1);

    otherwise("--steps 2 -o other.h5");
    scratch.succeed(&format!("{TRAIN} --steps 4 -o other.h5"));
    otherwise("--steps 4 -o other-whole.h5");
    assert_same_bits(&scratch.path("other.h5"), &scratch.path("other-whole.h5"));
    assert!(arrays(&scratch.path("other.h5")) != arrays(&scratch.path("whole.h5")));
    assert_ne!(text(&scratch, "other.h5", "kernel_splits"), text(&scratch, "whole.h5", "kernel_splits"));
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_cuda_run_goes_on_where_its_family_fails_and_records_that() {
    assert!(gpu().is_hopper());
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TRAIN} --steps 2 -o run.h5"));
    assert_eq!(text(&scratch, "run.h5", "kernel_family"), "wgmma");
    let driver = driver_whose_tensor_maps(&scratch, "return 1;");
    Ran::of(&mut on_driver(&scratch, &driver, &format!("{TRAIN} --steps 4 -o run.h5"))).exits(0);
    assert!(text(&scratch, "run.h5", "history").contains("the kernels change from wgmma to mma"));
    assert_eq!(
        (text(&scratch, "run.h5", "kernel_family"), attribute(&scratch.path("run.h5"), "steps_done")),
        ("mma".into(), 4u64)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_tuning_is_cached_and_changes_no_bit() {
    require_gpu();
    let scratch = Scratch::new();
    let train = "train --device cuda:0 --data synthetic --net 'P P P 64 P fc48' --subset 32 --test-subset 8 --batch 5 --steps 3";
    let tune = "tune --device cuda:0 --net 'P P P 64 P fc48' --batch 5 --seconds 600";
    let run = |output: &str, setting: &str| {
        Ran::of(scratch.command(&format!("{train} -o {output}")).env("LANGEVIN_TUNE", setting)).exits(0);
        text(&scratch, output, "kernel_variant")
    };
    // The search runs inside this run, between its weights being set and its first step.
    let found = run("searching.h5", "600");
    let search = &json(&scratch, tune)["searches"][0];
    assert!(search["tried"].as_u64() >= Some(4) && search["left"] == 0 && search["discarded"] == 0, "{search}");
    assert!(search["variant"] == found && run("cached.h5", "") == found);
    assert!(["overlap", "plain"].contains(&run("untuned.h5", "off").as_str()));
    assert_same_bits(&scratch.path("searching.h5"), &scratch.path("untuned.h5"));
    assert_same_bits(&scratch.path("cached.h5"), &scratch.path("untuned.h5"));
    Ran::of(scratch.command(&format!("{train} -o refused.h5")).env("LANGEVIN_TUNE", "fast"))
        .exits(2)
        .says("LANGEVIN_TUNE");
}

#[test]
#[ignore = "needs a GPU"]
fn a_cuda_table_is_written_only_on_request_and_can_be_used() {
    require_gpu();
    let scratch = Scratch::new();
    let tune = "tune --device cuda:0 --net 'P P P 64 P fc48' --batch 5 --steps 1 --table best.csv";
    scratch.succeed(tune);
    scratch.refuses(tune, "exists");
    Ran::of(scratch.command(&format!("{TRAIN} --steps 1 -o run.h5")).env("LANGEVIN_TILES", "best.csv")).exits(0);
    assert_eq!(text(&scratch, "run.h5", "kernel_table"), fs::read_to_string(scratch.path("best.csv")).unwrap());
}
