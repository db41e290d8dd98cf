//! However a run is cut up, and wherever it goes on, it ends with the same bits.

use crate::common::{self, Ran, Scratch};
use crate::files;
use crate::{TINY, contents, weights};
use langevin::internal::net::data::synthetic;
use langevin::internal::store::{Reader, Status};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub fn send(signal: &str, child: &Child) {
    let mut shell = Command::new("sh");
    assert!(shell.args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success());
}

/// Runs a command, and signals it once `ready` holds.
pub fn interrupt(scratch: &Scratch, arguments: &str, signal: &str, ready: impl Fn() -> bool) {
    let mut child = scratch.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !ready() {
        assert!(child.try_wait().unwrap().is_none(), "it ended too soon");
        std::thread::sleep(Duration::from_millis(2));
    }
    send(signal, &child);
    assert_eq!(child.wait().unwrap().code(), Some(75));
}

fn steps_done(scratch: &Scratch, name: &str) -> Option<u64> {
    Reader::open(&scratch.path(name)).ok()?.attribute("steps_done").ok()
}

fn seven_steps_then_twenty_are_twenty(settings: &str) {
    let scratch = Scratch::new();
    let run = |length: &str, output: &str| {
        scratch.succeed(&format!("{TINY} {settings} --record-batches {length} -o {output}"))
    };
    run("--steps 20", "whole.h5");
    for length in ["--steps 0", "--steps 7", "--epochs 2"] {
        run(length, "parts.h5");
    }
    run("--steps 20", "parts.h5").says("continuing");
    assert_eq!(contents(&scratch.open("parts.h5")), contents(&scratch.open("whole.h5")));
    assert_eq!(scratch.open("parts.h5").array::<f64>("epoch").unwrap(), [1.0, 2.0, 3.0, 4.0, 5.0]);
    run("--steps 20", "parts.h5").says("already complete");
}

#[test]
fn seven_steps_then_twenty_are_twenty_on_the_cpu() {
    seven_steps_then_twenty_are_twenty("--device cpu --trace-every 3 --weight-decay 0.01");
    seven_steps_then_twenty_are_twenty(
        "--device cpu --precision bf16 --method large-noise --sigma 0.1 --noise-batch 70",
    );
    seven_steps_then_twenty_are_twenty("--device cpu --optimizer adam --warmup 9 --sampling shuffle --label-noise 0.3");
}

#[test]
#[ignore = "needs a GPU"]
fn seven_steps_then_twenty_are_twenty_on_cuda() {
    common::require_gpu();
    seven_steps_then_twenty_are_twenty(
        "--device cuda --method multiplicative --variance 2 --optimizer adam --warmup 9",
    );
}

#[test]
fn signals_leave_checkpoints_that_lead_to_the_same_bits() {
    let scratch = Scratch::new();
    let run = format!("{} --device cpu --steps 3000 --trace-every 100", TINY.replace("0.05", "0.01"));
    scratch.succeed(&format!("{run} -o whole.h5"));
    for signal in ["TERM", "INT", "USR1", "USR2"] {
        let before = steps_done(&scratch, "parts.h5").unwrap_or(0);
        let ready = || steps_done(&scratch, "parts.h5").is_some_and(|done| done > before);
        interrupt(&scratch, &format!("{run} --checkpoint-every 0 -o parts.h5"), signal, ready);
        assert_eq!(scratch.open("parts.h5").status().unwrap(), Status::Interrupted);
        scratch.succeed("show parts.h5");
    }
    scratch.succeed(&format!("{run} -o parts.h5"));
    assert_eq!(contents(&scratch.open("parts.h5")), contents(&scratch.open("whole.h5")));
}

#[test]
fn a_run_with_momentum_and_a_schedule_that_is_killed_ends_in_the_same_bits() {
    let scratch = Scratch::new();
    let run = format!("{} --device cpu --steps 2000 --momentum 0.9 --schedule cosine", TINY.replace("0.05", "0.002"));
    scratch.succeed(&format!("{run} -o whole.h5"));
    let mut command = scratch.command(&format!("{run} --checkpoint-every 0 -o parts.h5"));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while steps_done(&scratch, "parts.h5").is_none_or(|done| done == 0) {
        assert!(child.try_wait().unwrap().is_none(), "it ended too soon");
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    scratch.succeed(&format!("{run} -o parts.h5")).says("continuing");
    assert_eq!(contents(&scratch.open("parts.h5")), contents(&scratch.open("whole.h5")));
}

#[test]
#[ignore = "needs a GPU"]
fn a_signal_leaves_a_checkpoint_that_leads_to_the_same_bits_on_cuda() {
    common::require_gpu();
    let scratch = Scratch::new();
    // Far too long for any card; the steps that it did take are then taken again in one go.
    let run = format!("{} --device cuda", TINY.replace("0.05", "0.001"));
    let ready = || steps_done(&scratch, "stopped.h5").is_some_and(|done| done > 0);
    interrupt(&scratch, &format!("{run} --steps 1e12 --checkpoint-every 0 -o stopped.h5"), "TERM", ready);
    scratch.succeed(&format!("{run} --steps {} -o whole.h5", steps_done(&scratch, "stopped.h5").unwrap()));
    assert_eq!(weights(&scratch.open("stopped.h5")), weights(&scratch.open("whole.h5")));
}

#[test]
fn a_step_of_hours_is_abandoned_without_a_trace() {
    let scratch = Scratch::new();
    let run = "train --device cpu --data synthetic --subset 8 --test-subset 1 --batch 2e6";
    scratch.succeed(&format!("{run} --steps 0 -o start.h5"));
    // The first checkpoint is written before the step, which is then given time to get going.
    let age = || scratch.path("a.h5").metadata().ok()?.modified().ok()?.elapsed().ok();
    let ready = || age().is_some_and(|age| age > Duration::from_millis(700));
    interrupt(&scratch, &format!("{run} --steps 1 --checkpoint-every 0 -o a.h5"), "TERM", ready);
    assert_eq!(steps_done(&scratch, "a.h5"), Some(0));
    assert!(weights(&scratch.open("a.h5")) == weights(&scratch.open("start.h5")));
    for reading in ["show a.h5", "plot a.h5"] {
        scratch.succeed(reading);
    }
}

#[test]
fn threads_and_vector_widths_do_not_change_a_bit() {
    let scratch = Scratch::new();
    // Every lowering, products that are split along each axis, and a step of two pieces.
    let run = "train --device cpu --data synthetic --subset 40 --test-subset 9 --net '20 P 70 P P 300 P 40 fc600' --batch 133 --steps 2";
    let bits = |threads: &str, simd: &str| {
        Ran::of(
            scratch
                .command(&format!("{run} --force -o a.h5"))
                .env("RAYON_NUM_THREADS", threads)
                .env("LANGEVIN_SIMD", simd),
        )
        .exits(0);
        contents(&scratch.open("a.h5"))
    };
    let alone = bits("1", "");
    assert!(alone == bits("5", ""));
    #[cfg(target_arch = "x86_64")]
    assert!(!is_x86_feature_detected!("avx2") || alone == bits("2", "avx2"));
}

#[test]
fn a_run_goes_on_with_its_data_elsewhere_but_not_with_other_data() {
    let scratch = Scratch::new();
    let data = synthetic(10, 2);
    let other = synthetic(10, 3);
    scratch.write("here.tar", files::tar(&files::binary(&data.train, &data.test)));
    files::unpack(&files::python(&data.train, &data.test), &scratch.path("there"));
    scratch.write("other.tar", files::tar(&files::binary(&other.train, &other.test)));
    let run = "train --device cpu --net '4 P' --batch 2 -o a.h5";
    scratch.succeed(&format!("{run} --data here.tar --steps 3 --precision bf16"));
    scratch.succeed(&format!("{run} --data there --steps 6")).says("continuing");
    assert_eq!(scratch.open("a.h5").text("precision").unwrap(), "bf16");
    scratch.refuses(&format!("{run} --data other.tar --steps 9"), "data_hash");
    scratch.refuses(&format!("{run} --data there --steps 9 --precision f32"), "precision is \"bf16\" there");
    scratch.refuses(&format!("{run} --data there --steps 9 --step-size 0.5"), "step_size is 0.01 there and 0.5 here");
    scratch.refuses(&format!("{run} --data there --steps 5"), "longer run");
    assert_eq!(steps_done(&scratch, "a.h5"), Some(6));
    scratch.succeed(&format!("{run} --data there --steps 1 --force"));
    assert_eq!(scratch.open("a.h5").text("precision").unwrap(), "f32");
}

#[test]
#[ignore = "needs a GPU"]
fn a_run_moves_from_cuda_to_the_cpu_and_back() {
    common::require_gpu();
    let scratch = Scratch::new();
    // Without -o, too: the name does not depend on the device's default precision.
    scratch.succeed(&format!("{TINY} --device cuda --steps 1"));
    scratch.succeed(&format!("{TINY} --device cpu --steps 2")).says("continuing on cpu");
    let ran = scratch.succeed(&format!("{TINY} --device cuda --steps 3")).says("continuing on cuda");
    let file = scratch.open(ran.stderr.split(':').next().unwrap());
    assert_eq!((file.text("precision").unwrap().as_str(), file.text("history").unwrap().lines().count()), ("bf16", 3));
}
