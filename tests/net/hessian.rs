//! `noise --hessian` and `train --hessian-every`. Their values are checked against PyTorch and SciPy in tests/python.

use crate::common::{self, Scratch, assert_near};
use crate::resume::interrupt;
use crate::{TINY, contents, weights};
use langevin::Control;
use langevin::internal::device::Device;
use langevin::internal::method::Method;
use langevin::internal::net::backend::NetPrecision;
use langevin::internal::net::cuda::test_problems::{ROWS, problem, test_weights, worst_tensor};
use langevin::internal::net::open_hessian;
use langevin::internal::store::Reader;

#[test]
fn a_search_that_is_killed_stopped_or_extended_has_the_same_bits() {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TINY} --device cpu --steps 3 -o a.h5"));
    let noise = "noise a.h5 --device cpu --hessian 14 --method sgd --method-samples 8";
    scratch.succeed(&format!("{noise} --samples 120 -o whole.h5"));
    let part = format!("{noise} --samples 100 --checkpoint-every 0 -o parts.h5");
    let read = |path| Reader::open(&scratch.path("parts.h5")).ok()?.array::<f64>(path).ok();

    let mut child = scratch.command(&part).stderr(std::process::Stdio::null()).spawn().unwrap();
    while read("lanczos/products").is_none_or(|products| products[0] < 2.0) {
        assert!(child.try_wait().unwrap().is_none(), "it ended too soon");
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(read("hessian_eigenvalues").is_none());
    for reading in ["show parts.h5", "plot parts.h5"] {
        scratch.succeed(reading);
    }
    interrupt(&scratch, &part, "TERM", || read("hessian_eigenvalues").is_some());
    for reading in ["show parts.h5", "plot parts.h5"] {
        scratch.succeed(reading);
    }
    for samples in [100, 120] {
        scratch.succeed(&format!("{noise} --samples {samples} -o parts.h5")).says("continuing");
    }
    let whole = scratch.open("whole.h5");
    assert_eq!(contents(&scratch.open("parts.h5")), contents(&whole));
    assert!(whole.attribute::<u64>("hessian_products").unwrap() > 30 && !whole.has("lanczos"), "it has restarted");
}

#[test]
fn the_hessian_changes_no_other_estimate_and_is_told_from_the_covariance() {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TINY} --device cpu --steps 3 -o a.h5"));
    let noise = "noise a.h5 --device cpu --samples 8 --method-samples 8";
    scratch.succeed(&format!("{noise} -o plain.h5"));
    let summary = scratch.succeed(&format!("{noise} --hessian 2 -o curved.h5")).stdout;
    let curved = contents(&scratch.open("curved.h5"));
    assert!(contents(&scratch.open("plain.h5")).iter().all(|(name, bits)| curved[name] == *bits));
    assert!(summary.contains("gradient covariance trace") && summary.contains("hessian trace"), "{summary}");
    scratch.succeed("plot curved.h5 -o curved.svg");
    let figure = std::fs::read_to_string(scratch.path("curved.svg")).unwrap();
    for words in ["Gradient covariance", "Noise along the mean gradient", "Tails along", "Hessian, of trace"] {
        assert!(figure.contains(words), "{words}");
    }
    assert!(!(figure + &summary + &scratch.succeed("noise --help").stdout).contains("tr H"));
}

#[test]
fn requests_without_meaning_are_refused() {
    let scratch = Scratch::new();
    scratch.succeed("train --device cpu --data synthetic --subset 9 --net 'P P P P P' --batch 2 --steps 1 -o a.h5");
    for (flags, words) in [
        ("--hessian 0", "--hessian"),
        ("--hessian 41", "only 40 parameters"),
        ("--hessian 1 --hessian-images 10", "only 9 training images"),
        ("--hessian-images 5", "is for --hessian"),
    ] {
        scratch.refuses(&format!("noise a.h5 --device cpu {flags} -o b.h5"), words);
    }
    scratch.refuses(&format!("{TINY} --device cpu --hessian-images 5 -o b.h5"), "is for --hessian-every");
    scratch.refuses(&format!("{TINY} --device cpu --hessian-every 1 --hessian-images 21 -o b.h5"), "only 20");
    assert!(!scratch.path("b.h5").exists());
    scratch.succeed("noise a.h5 --device cpu --hessian 40 --samples 8 --method-samples 0 -o b.h5");
}

/// Tracking moves no weight, goes on to the same bits, and finds what `noise` does.
fn tracking_is_exact(device: &str) {
    let scratch = Scratch::new();
    let train =
        format!("train --net 'P P P 3 P' --data synthetic --subset 8 --test-subset 1 --batch 4 --device {device}");
    scratch.succeed(&format!("{train} --steps 5 -o plain.h5"));
    for (steps, output) in [(5, "whole.h5"), (3, "parts.h5"), (5, "parts.h5")] {
        scratch.succeed(&format!("{train} --hessian-every 2 --steps {steps} -o {output}"));
    }
    let whole = scratch.open("whole.h5");
    assert_eq!(contents(&scratch.open("parts.h5")), contents(&whole));
    assert_eq!(weights(&scratch.open("plain.h5")), weights(&whole));
    assert_eq!(whole.array::<u64>("hessian_step").unwrap(), [0, 4, 5]);
    scratch.succeed("noise whole.h5 --device cpu --hessian 2 --samples 8 --method-samples 0 -o noise.h5");
    let largest = scratch.open("noise.h5").array::<f64>("hessian_eigenvalues").unwrap()[0];
    assert_near(whole.array::<f64>("hessian_eigenvalue").unwrap()[2], largest, 1e-3 * largest, "the eigenvalue");
}

#[test]
fn tracking_is_exact_on_the_cpu() {
    tracking_is_exact("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn tracking_is_exact_on_cuda() {
    common::require_gpu();
    tracking_is_exact("cuda");
}

#[test]
fn the_stability_limit_follows_the_optimizer_and_the_latest_step() {
    let scratch = Scratch::new();
    for (settings, limits) in [
        ("", [40.0; 2]),
        ("--weight-decay 0.5", [39.5; 2]),
        ("--momentum 0.5", [60.0; 2]),
        ("--momentum 0.5 --nesterov", [30.0; 2]),
        ("--schedule linear", [40.0, 160.0]),
        ("--optimizer adam", [f64::NAN; 2]),
    ] {
        scratch.succeed(&format!("{TINY} --device cpu {settings} --epochs 1 --hessian-every 1 --force -o a.h5"));
        let found = scratch.open("a.h5").array::<f64>("stability_limit").unwrap();
        assert_eq!(format!("{found:.9?}"), format!("{limits:.9?}"), "{settings}");
        scratch.succeed("plot a.h5 -o a.svg");
        let figure = std::fs::read_to_string(scratch.path("a.svg")).unwrap();
        assert!(figure.contains("stability limit") && figure.contains("Adam") == limits[0].is_nan(), "{settings}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_takes_the_products_that_the_cpu_does() {
    let devices = [Device::Cpu, Device::Cuda(common::gpu())];
    // The second has several microbatches on both devices, after a call that had room for fewer images.
    for (net, counts) in [("P 3 P 5 P P 6 fc7", [7, 1]), ("P P P P 2 fc5", [3, 300])] {
        let problem = problem(net, NetPrecision::F32, Method::Sgd { batch: 1 });
        let weights = test_weights(&problem);
        let direction: Vec<f32> = (0..weights.len()).map(|place| (place as f32).sin()).collect();
        let mut both = devices.each_ref().map(|on| open_hessian(on, &problem, &weights, &Control::default()).unwrap());
        for count in counts {
            let images: Vec<u32> = (0..count).map(|place| place * 7 % ROWS as u32).collect();
            let [cpu, cuda] = both.each_mut().map(|hessian| hessian.product(&images, &direction).unwrap());
            let [cpu, cuda] = [cpu, cuda].map(|product| product.into_iter().map(f64::from).collect::<Vec<_>>());
            let (error, tensor) = worst_tensor(&problem, &cuda, &cpu);
            assert!(error < 1e-4, "{net} on {count} images: {tensor} is off by {error}");
            let [cpu, cuda] = both.each_mut().map(|hessian| hessian.gauss_newton_form(&images, &direction).unwrap());
            assert_near(cuda, cpu, 1e-4 * cpu, net);
        }
    }
}
