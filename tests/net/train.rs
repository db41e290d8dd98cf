//! What `train` learns, records and refuses.

use crate::common::{self, Scratch, assert_near};
use crate::{TINY, contents, weights};
use langevin::internal::device::Device;
use langevin::internal::method::Method;
use langevin::internal::net::architecture::Architecture;
use langevin::internal::net::backend::{NetBackend, NetPrecision, Problem};
use langevin::internal::net::data::{Split, synthetic};
use langevin::internal::net::draws::{Draw, Sampler};
use langevin::internal::net::train::train_on;
use langevin::internal::store::Status;
use langevin::{Control, RunOptions, TrainSettings};
use std::sync::Arc;

#[test]
fn every_method_learns_the_synthetic_images_and_says_that_they_are_synthetic() {
    let scratch = Scratch::new();
    for method in ["sgd", "large-noise", "multiplicative", "svag", "gaussian"] {
        let settings = match method {
            "sgd" => "--batch 16",
            "gaussian" => "--covariance 0.005",
            _ => "--covariance 0.005 --batch 16",
        };
        let run = "train --device cpu --data synthetic --subset 100 --net '8 P P' --step-size 0.03 --steps 80";
        let ran = scratch.succeed(&format!("{run} --method {method} {settings} --force -o a.h5")).says("synthetic");
        let file = scratch.open("a.h5");
        let accuracy = file.array::<f64>("test_accuracy").unwrap().pop().unwrap();
        assert!(accuracy > 0.5, "{method}: {accuracy}");
        assert_near(
            file.attribute("covariance").unwrap(),
            if method == "sgd" { 0.03 / 16.0 } else { 0.005 },
            1e-15,
            method,
        );
        assert!(ran.stdout.contains("images are synthetic") && file.text("data_kind").unwrap() == "synthetic");
    }
    scratch.succeed("plot a.h5");
    assert!(std::fs::read_to_string(scratch.path("a.svg")).unwrap().contains("synthetic images"));
}

#[test]
fn the_last_row_is_the_final_step() {
    let scratch = Scratch::new();
    for (length, epochs) in
        [("--steps 0", &[0.0][..]), ("--steps 1", &[0.25]), ("--steps 29 --evaluate-every 3", &[3.0, 6.0, 7.25])]
    {
        scratch.succeed(&format!("{TINY} --device cpu {length} --force -o a.h5"));
        let file = scratch.open("a.h5");
        assert_eq!(file.array::<f64>("epoch").unwrap(), epochs);
        assert!(file.array::<f64>("train_loss").unwrap().iter().all(|loss| (1.0..3.0).contains(loss)));
    }
}

fn recording_changes_nothing(device: &str, recording: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TINY} --device {device} --epochs 3 -o plain.h5"));
    scratch.succeed(&format!("{TINY} --device {device} --epochs 3 {recording} -o recorded.h5"));
    let recorded = contents(&scratch.open("recorded.h5"));
    assert!(contents(&scratch.open("plain.h5")).iter().all(|(name, bits)| recorded[name] == *bits));
    scratch
}

#[test]
fn traces_and_snapshots_change_nothing_and_a_snapshot_is_the_shorter_run() {
    let recording = "--trace-every 2 --snapshot-every 2 --record-batches";
    let scratch = recording_changes_nothing("cpu", recording);
    let file = scratch.open("recorded.h5");
    assert_eq!(file.array::<f64>("trace_epoch").unwrap(), [0.0, 2.0, 3.0]);
    scratch.succeed(&format!("{TINY} --device cpu --epochs 2 {recording} -o short.h5"));
    let snapshot = scratch.open(&format!("{}/epoch-2.h5", file.text("snapshots").unwrap()));
    let short = scratch.open("short.h5");
    assert_eq!(
        (contents(&snapshot), snapshot.table("config").unwrap()),
        (contents(&short), short.table("config").unwrap())
    );

    scratch.succeed("noise recorded.h5 --device cpu --samples 1024 --method-samples 0 -o noise.h5");
    let last = |file: &str, name: &str| scratch.open(file).array::<f64>(name).unwrap().pop().unwrap();
    let error = last("recorded.h5", "trace_total_error").hypot(last("noise.h5", "trace_total_error"));
    assert_near(last("recorded.h5", "trace_total"), last("noise.h5", "trace_total"), 4.0 * error, "tr H");
}

#[test]
fn a_snapshot_has_the_final_measurements_of_the_shorter_run() {
    let scratch = Scratch::new();
    let run = format!("{TINY} --device cpu --snapshot-every 1 --evaluate-every 2 --trace-every 2");
    scratch.succeed(&format!("{run} --epochs 3 -o long.h5"));
    scratch.succeed(&format!("{run} --epochs 1 -o short.h5"));
    let snapshot = format!("{}/epoch-1.h5", scratch.open("long.h5").text("snapshots").unwrap());
    assert_eq!(contents(&scratch.open(&snapshot)), contents(&scratch.open("short.h5")));
}

#[test]
#[ignore = "needs a GPU"]
fn traces_and_profiling_change_nothing_on_cuda() {
    common::require_gpu();
    recording_changes_nothing("cuda", "--trace-every 9 --profile");
}

#[test]
fn starting_from_a_result_takes_its_net_and_weights_but_draws_afresh() {
    let scratch = Scratch::new();
    let run = format!("{TINY} --device cpu --record-batches");
    scratch.succeed(&format!("{run} --steps 4 -o first.h5"));
    scratch.succeed("train --device cpu --data synthetic --init first.h5 --steps 0 -o copy.h5");
    assert_eq!(weights(&scratch.open("copy.h5")), weights(&scratch.open("first.h5")));
    scratch.succeed(&format!("{run} --init first.h5 --steps 4 -o second.h5"));
    let [first, second] =
        ["first.h5", "second.h5"].map(|name| scratch.open(name).array::<i64>("batches/index").unwrap());
    // Of 20 draws from 20 images, one is expected to coincide.
    assert!(first.iter().zip(&second).filter(|(first, second)| first == second).count() < 6);
    scratch.refuses(
        "train --device cpu --data synthetic --init first.h5 --net cnn",
        "holds the net `4 P 6 P P fc12 fc10`",
    );
    scratch.refuses(&format!("{run} --init first.h5 --force -o first.h5"), "is the input");
}

fn a_run_that_blows_up_is_diverged(device: &str) {
    let scratch = Scratch::new();
    let run = format!("{} --device {device} --epochs 50 -o a.h5", TINY.replace("0.05", "1e12"));
    assert!(scratch.run(&run).exits(3).stdout.contains("no longer finite"));
    let file = scratch.open("a.h5");
    assert_eq!(file.status().unwrap(), Status::Diverged);
    assert!(file.array::<f64>("test_accuracy").unwrap().pop().unwrap().is_nan());
    assert!(file.attribute::<u64>("steps_done").unwrap() < 200);
    scratch.run(&run).exits(3).says("already diverged");
    scratch.succeed("plot a.h5");
    scratch.refuses("noise a.h5 --device cpu", "has diverged");
}

#[test]
fn a_run_that_blows_up_is_diverged_on_the_cpu() {
    a_run_that_blows_up_is_diverged("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn a_run_that_blows_up_is_diverged_on_cuda() {
    common::require_gpu();
    a_run_that_blows_up_is_diverged("cuda");
}

fn on_the_cpu(net: &Architecture, precision: NetPrecision) -> Box<dyn NetBackend> {
    let sampler = Sampler::new(0, Method::Sgd { batch: 2 }.plan(0.1, 4), true);
    langevin::internal::net::cpu::open(
        Problem {
            net: net.clone(),
            data: Arc::new(synthetic(4, 1)),
            precision,
            sampler,
            optimizer: Default::default(),
        },
        &langevin::Control::default(),
    )
}

#[test]
fn no_relu_or_pool_swallows_a_nan() {
    let net: Architecture = "4 P 4 P P P 4 P fc8".parse().unwrap();
    for precision in [NetPrecision::F32, NetPrecision::Bf16] {
        let mut backend = on_the_cpu(&net, precision);
        for tensor in net.tensors() {
            let mut weights = net.initial_weights(0);
            backend.set_weights(&weights).unwrap();
            assert!(backend.advance(0..1).unwrap() == 1 && !backend.diverged().unwrap());
            weights[tensor.range.start] = f32::NAN;
            backend.set_weights(&weights).unwrap();
            assert!(backend.evaluate(Split::Test, 1).unwrap().loss.is_nan(), "{}", tensor.name);
            assert!(backend.advance(0..1).unwrap() == 1 && backend.diverged().unwrap(), "{}", tensor.name);
        }
    }
}

#[test]
fn a_confident_answer_keeps_its_small_loss_and_gradient() {
    let net: Architecture = "fc10".parse().unwrap();
    let mut backend = on_the_cpu(&net, NetPrecision::F32);
    let mut weights = vec![0.0; net.parameters()];
    let bias = net.parameters() - 10;
    weights[bias] = 30.0;
    backend.set_weights(&weights).unwrap();
    let rest = 9.0 * (-30f64).exp();
    assert_near(backend.evaluate(Split::Train, 1).unwrap().loss, rest, 1e-5 * rest, "loss");
    assert_near(backend.gradient(&[Draw::plain(0, 1.0)]).unwrap()[bias].into(), -rest, 1e-5 * rest, "p - 1");
}

#[test]
fn runs_on_threads_equal_runs_alone() {
    let settings = |seed| TrainSettings {
        net: Some("8 P 8 P".parse().unwrap()),
        data: Some("synthetic".into()),
        steps: Some(6),
        seed,
        ..Default::default()
    };
    let control = Control::default();
    let data = settings(0).source().load(&control).unwrap();
    let run = |seed| {
        let outcome = train_on(&settings(seed), &RunOptions::default(), &Device::Cpu, &data, &control);
        let result = outcome.unwrap().computed.unwrap();
        (result.weights, result.scores.train_loss, result.scores.test_loss)
    };
    let together =
        std::thread::scope(|scope| [0, 1, 2].map(|seed| scope.spawn(move || run(seed))).map(|run| run.join().unwrap()));
    assert!(together == [0, 1, 2].map(run) && together[0] != together[1]);
}

#[test]
fn nonsense_is_refused_and_touches_nothing() {
    let scratch = Scratch::new();
    scratch.write("notes.txt", "no result");
    let cases = [
        ("--step-size 0", "above 0"),
        ("--step-size nan", "above 0"),
        ("--step-size -0.1", "above 0"),
        ("--step-size 1e-9", "round the updates away"),
        ("--batch 0", "at least 1"),
        ("--batch 1e9", "at most"),
        ("--net resnet", "is no net or layer"),
        ("--epochs 1 --steps 1", "cannot be used with"),
        ("--covariance 0.1", "nothing to solve for"),
        ("--method large-noise --covariance 1e-9", "cannot be reached"),
        ("--method gaussian", "needs --covariance"),
        ("--sigma 0.1", "does not apply"),
        ("--weight-decay 100", "below 1"),
        ("--subset 1e6", "more than the 512"),
        ("--record-batches --epochs 1e6", "at most"),
        ("--init notes.txt", "not a langevin result"),
        ("--precision f64", "bf16, f32"),
        ("--profile", "is for CUDA"),
    ];
    for (flags, words) in cases {
        scratch.refuses(&format!("train --device cpu --data synthetic {flags} -o a.h5"), words);
    }
    scratch.refuses("train --device cpu --data synthetic -o missing/a.h5", "cannot write");
    scratch.refuses("train --device cpu --data synthetic -o notes.txt", "--force");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[test]
fn a_dead_net_is_noted() {
    let scratch = Scratch::new();
    for (step, is_dead) in [(50.0, true), (0.05, false)] {
        let flags = format!("--net '16 P fc64' --batch 32 --epochs 3 --step-size {step}");
        scratch.succeed(&format!("train --device cpu --data synthetic {flags} -o {step}.h5"));
        assert_eq!(scratch.succeed(&format!("show {step}.h5")).stdout.contains("guessing"), is_dead, "step {step}");
    }
}
