//! A finished result is never replaced by a worse one, and a length can be lowered.

use crate::common::Scratch;
use crate::support::*;
use langevin::internal::store::Status;
use std::fs;

const SAMPLE: &str = "sample --device cpu --particles 100";

fn train() -> String {
    format!("train --device cpu {TINY_NET} --subset 32 --test-subset 8 --batch 8")
}

/// Starts a command, and sends it a signal once `saved` holds more than `steps` steps.
fn stop(scratch: &Scratch, command: &str, saved: &str, steps: u64, signal: &str) {
    let mut job = Running::start(scratch, &format!("{command} --checkpoint-every 0"));
    let path = scratch.path(saved);
    let done = |share: f64| share * attribute::<u64>(&path, "steps") as f64;
    eventually("there is a checkpoint", || progress(&path).is_some_and(|share| done(share) > steps as f64));
    job.signal(signal);
    assert_eq!(job.0.wait().unwrap().code(), (signal == "TERM").then_some(75));
}

#[test]
fn an_extension_that_is_stopped_or_killed_leaves_the_finished_result() {
    for (command, signal) in [(SAMPLE.into(), "TERM"), (SAMPLE.into(), "KILL"), (train(), "TERM"), (train(), "KILL")] {
        let scratch = Scratch::new();
        let [short, long] = ["10", "1e12"].map(|steps| format!("{command} --steps {steps} -o r.h5"));
        scratch.succeed(&short);
        let finished = fs::read(scratch.path("r.h5")).unwrap();
        stop(&scratch, &long, "r.h5.attempt", 20, signal);
        assert!(scratch.succeed(&short).says("already complete").stdout.contains("is kept in r.h5.attempt"));
        let attempt = json(&scratch, "show r.h5.attempt");
        assert!(attempt["status"] == "interrupted" && attempt["finished_result"] == "r.h5");

        // The long command goes on from its own checkpoint, which another run does not write over.
        let saved = progress(&scratch.path("r.h5.attempt")).unwrap();
        let job = Running::start(&scratch, &format!("{long} --checkpoint-every 0"));
        eventually("it saves again", || progress(&scratch.path("r.h5.attempt")) != Some(saved));
        drop(job);
        assert!(progress(&scratch.path("r.h5.attempt")).unwrap() > saved);
        scratch.refuses(&format!("{command} --steps 11 -o r.h5"), "r.h5.attempt holds a longer run");
        scratch.refuses(&format!("{long} --seed 1"), "holds another run");
        scratch.refuses(&format!("{long}.attempt"), "is where a run into r.h5 is kept");
        assert!(fs::read(scratch.path("r.h5")).unwrap() == finished);
    }
}

#[test]
fn an_extension_that_diverges_leaves_the_finished_result() {
    let cases = [
        ("sample double-well --step-size 0.1 --particles 1000", [100, 101, 100_000]),
        ("train --data synthetic --net 8,P,fc16 --batch 32 --step-size 200", [1, 2, 5]),
    ];
    for (command, lengths) in cases {
        let scratch = Scratch::new();
        let [short, longer, too_long] = lengths.map(|steps| format!("{command} --device cpu --steps {steps} -o r.h5"));
        scratch.succeed(&short);
        let finished = fs::read(scratch.path("r.h5")).unwrap();
        assert!(scratch.run(&too_long).exits(3).stdout.contains("r.h5 still holds the finished result"));
        scratch.run(&too_long).exits(3).says("already diverged");
        assert_eq!(status(&scratch.path("r.h5.attempt")), Status::Diverged);
        scratch.succeed(&short).says("already complete");
        assert!(fs::read(scratch.path("r.h5")).unwrap() == finished);

        scratch.succeed(&longer).says("continuing");
        assert_eq!(attribute::<u64>(&scratch.path("r.h5"), "steps"), lengths[1]);
        assert!(!scratch.path("r.h5.attempt").exists());
    }
}

#[test]
fn a_sweep_that_is_extended_until_it_diverges_keeps_its_finished_runs() {
    let scratch = Scratch::new();
    scratch.write("study.toml", "model = 'double-well'\nparticles = 1000\nstep_size = [0.01, 0.1]");
    let sweep = |steps: u64| scratch.run(&format!("sweep study.toml --device cpu --steps {steps} -o runs"));
    sweep(100).exits(0);
    sweep(100_000).exits(3);
    let shown = json(&scratch, "show runs");
    assert!(shown["complete"] == 1 && shown["diverged"] == 1, "{shown}");
    let mut lengths: Vec<u64> = results_in(&scratch.path("runs")).iter().map(|run| attribute(run, "steps")).collect();
    lengths.sort_unstable();
    assert_eq!(lengths, [100, 100_000]);
    assert!(results_in(&scratch.path("runs")).iter().all(|run| status(run) == Status::Complete));
}

#[test]
fn force_replaces_a_finished_result_only_when_the_new_run_has_ended() {
    let scratch = Scratch::new();
    let train = train();
    let first = format!("{SAMPLE} --steps 10 -o r.h5");
    scratch.succeed(&first);
    stop(&scratch, &format!("{train} --steps 1e12 --force -o r.h5"), "r.h5.attempt", 0, "TERM");
    scratch.succeed(&first).says("already complete");
    let rest = format!("{train} --steps {} -o r.h5", attribute::<u64>(&scratch.path("r.h5.attempt"), "steps_done") + 1);

    // The leave to replace one result does not hold for another that is put in its place.
    fs::rename(scratch.path("r.h5"), scratch.path("first.h5")).unwrap();
    scratch.succeed(&format!("{SAMPLE} --steps 10 --seed 1 -o second.h5"));
    fs::rename(scratch.path("second.h5"), scratch.path("r.h5")).unwrap();
    scratch.refuses(&rest, "r.h5 holds a result of `sample`");

    fs::rename(scratch.path("first.h5"), scratch.path("r.h5")).unwrap();
    scratch.succeed(&rest).says("continuing");
    assert!(scratch.open("r.h5").text("kind").unwrap() == "train" && !scratch.path("r.h5.attempt").exists());
}

#[test]
fn training_can_be_shortened_to_any_length_that_it_has_not_passed() {
    let scratch = Scratch::new();
    let train = train();
    stop(&scratch, &format!("{train} --epochs 2e9 -o stopped.h5"), "stopped.h5", 20, "TERM");
    let done: u64 = attribute(&scratch.path("stopped.h5"), "steps_done");
    scratch.refuses(&format!("{train} --steps {} -o stopped.h5", done - 1), &format!("of which {done} are done"));
    for length in [format!("--steps {done}"), format!("--epochs {}", done / 4 + 3)] {
        fs::copy(scratch.path("stopped.h5"), scratch.path("lowered.h5")).unwrap();
        scratch.succeed(&format!("{train} {length} -o lowered.h5")).says("continuing");
        scratch.succeed(&format!("{train} {length} --force -o fresh.h5"));
        assert_same_bits(&scratch.path("lowered.h5"), &scratch.path("fresh.h5"));
    }
}

#[test]
fn an_ensemble_can_be_shortened_to_any_length_that_it_has_not_passed() {
    // The default stride of the long run is too coarse for the short one.
    for (records, is_recomputed) in [("--record-every 1e5 --bins 16", false), ("", true)] {
        let scratch = Scratch::new();
        let sample = format!("{SAMPLE} --precision f32 --paths 2 {records}");
        stop(&scratch, &format!("{sample} --steps 1e9 -o lowered.h5"), "lowered.h5", 100_000, "TERM");
        let length = attribute::<u64>(&scratch.path("lowered.h5"), "steps_done") + 1001;
        scratch.refuses(&format!("{sample} --steps 1e5 -o lowered.h5"), "holds a longer run");
        let ran = scratch.succeed(&format!("{sample} --steps {length} -o lowered.h5"));
        assert_eq!(ran.stderr.contains("recomputed"), is_recomputed, "{}", ran.stderr);
        scratch.succeed(&format!("{sample} --steps {length} -o fresh.h5"));
        assert_agree(&scratch.path("lowered.h5"), &scratch.path("fresh.h5"), 1e-9);
    }
}

#[test]
fn init_names_every_setting_that_it_changes() {
    let scratch = Scratch::new();
    let train = train();
    let changes = |command: &str| json(&scratch, &format!("show {command}"))["changed_from_init"].clone();
    scratch.succeed(&format!("{SAMPLE} double-well --x0 1 --noise-scale 0.5 --steps 10 -o a.h5"));
    let dropped = "noise_scale was 0.5 and is 1.0";
    let ran = scratch.succeed("sample --device cpu --init a.h5 --step-size 0.02 --steps 20 -o b.h5").says(dropped);
    assert!(ran.stdout.contains(dropped));
    assert_eq!(changes("b.h5"), serde_json::json!([dropped, "step_size was 0.01 and is 0.02"]));
    scratch.succeed("sample --device cpu --init a.h5 --noise-scale 0.5 --steps 5 -o same.h5");
    assert!(changes("same.h5").is_null());
    let converge = "converge ornstein-uhlenbeck --device cpu --init a.h5 --step-sizes 0.2,0.1 --time 1 -o c.h5";
    assert!(scratch.succeed(converge).says(dropped).stdout.contains("the model's formulas differ"));
    assert!(!changes("c.h5").to_string().contains("draws"), "both have one draw");

    scratch.succeed(&format!("{train} --steps 1 -o net.h5"));
    scratch.succeed(&format!("{} --init net.h5 --steps 1 -o next.h5", train.replace(" --batch 8", "")));
    assert_eq!(changes("next.h5"), serde_json::json!(["batch was 8 and is 128"]));
}
