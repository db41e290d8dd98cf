//! The kernels against the CPU, which draws the same random words.

use crate::common;
use crate::{Lab, assert_agree, source, values};
use langevin::internal::gpu::Finding;

#[test]
#[ignore = "needs a GPU"]
fn the_kernels_pass_their_checks() {
    let gpu = common::gpu();
    for compiled in [false, true] {
        let findings = langevin::internal::particles::engine::proof::prove(&gpu, compiled).unwrap();
        assert!(findings.len() >= 7 && findings.iter().all(Finding::passed), "{findings:#?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_check_finds_planted_faults() {
    let gpu = common::gpu();
    // A warp gives up at its first stopped particle, and softplus is wrong.
    let prelude = "#define __any_sync __all_sync\n#define log1p atan\n";
    let findings = langevin::internal::particles::engine::proof::prove_formulas(&gpu, prelude).unwrap();
    let failures: Vec<_> =
        findings.into_iter().filter(|finding| !finding.passed()).map(|finding| finding.what).collect();
    for expected in [
        "stopping in f32 against the CPU",
        "stopping in f32, variants and slices against one launch",
        "minibatches in f32 against the CPU",
        "every operation in f32 against the CPU",
        "every operation in f64 against the CPU",
    ] {
        assert!(failures.iter().any(|what| what == expected), "{expected} is not among {failures:#?}");
    }
    assert!(!failures.iter().any(|what| what.starts_with("tallies")), "{failures:#?}");
}

#[test]
#[ignore = "needs a GPU"]
fn paths_are_the_cpus_for_every_kind_of_program() {
    let gpu = common::gpu();
    let cuda = Lab::cuda(gpu);
    let cpu = Lab::cpu();
    let matrix: Vec<Vec<f64>> =
        (0..16).map(|row| (0..16).map(|column| 1.0 / f64::from(1 + row + 2 * column)).collect()).collect();
    let many_parameters = source(&format!(
        "dimension = 16\ndrift = 'cos(t) - x[i+1]'\nnoise = 'sum(j, M[i][j] * theta[j])'\n[parameters]\nM = {matrix:?}"
    ));
    let widest = source("dimension = 64\npotential = 'sum(i, (x[i] - x[i+1])^4)'\ndiffusion = 'sigmoid(x[i])'");
    for (run, tolerance) in [
        ("--noise truncated-gaussian", 5e-4),
        ("--noise rademacher --particles 9000", 1e-5),
        ("--noise uniform --draws 19", 5e-4),
        ("--noise two-point --precision f64", 1e-12),
        ("mixture --noise student-t --spread 1 --precision f64", 1e-11),
        ("ring", 5e-4),
        (&many_parameters, 5e-4),
        (&widest, 5e-4),
        ("barrier --x0 3 --method large-noise --batch 3 --sigma 0.1", 5e-4),
        ("logistic --method gaussian --covariance 0.1 --escape 'x[0] > 0.03' --precision f64", 1e-11),
    ] {
        let line = format!(
            "sample {run} --steps 37 --record-every 19 --paths 5 {}",
            if run.contains("--particles") { "" } else { "--particles 70" }
        );
        assert_agree(&cuda.run(&line), &cpu.run(&line), &["position", "path", "mean", "variance"], tolerance);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tallies_are_the_cpus_for_the_same_positions() {
    let gpu = common::gpu();
    let cuda = Lab::cuda(gpu);
    let cpu = Lab::cpu();
    cpu.run_to("sample mixture --particles 70001 --steps 50 --noise student-t:3", "start.h5");
    for flags in ["--range -2,1.5 --joint 1,0,0,0", "--bins 20000 --precision f64"] {
        let line = format!("sample mixture --init {} --steps 0 {flags}", cpu.scratch.path("start.h5").display());
        let found = cuda.run(&line);
        let expected = cpu.run(&line);
        assert_agree(
            &found,
            &expected,
            &["position", "histogram/count", "histogram/outside", "joint/count", "joint/width"],
            0.0,
        );
        assert_agree(&found, &expected, &["tally/moments"], 1e-10);
    }
}

/// On a small card, a share of these particles also takes a narrower kernel than the whole does.
#[test]
#[ignore = "needs two GPUs"]
fn several_gpus_give_the_result_of_one() {
    let gpu = common::gpu();
    let lab = Lab::cuda(gpu);
    let line = "sample --particles 10001 --steps 103 --keep 7000 --paths 4000";
    lab.scratch.succeed(&format!("{line} --device cuda:0 -o one.h5"));
    let one = lab.scratch.open("one.h5");
    let all = lab.run(line);
    assert!(all.text("device").unwrap().matches("cuda:").count() > 1);
    assert_agree(&one, &all, &["position", "path", "histogram/count"], 0.0);
    assert_agree(&one, &all, &["mean", "variance", "w1"], 1e-12);
}

#[test]
#[ignore = "needs a GPU"]
fn a_run_begun_on_the_cpu_goes_on_and_records_the_change() {
    let gpu = common::gpu();
    let lab = Lab::cuda(gpu);
    lab.scratch.succeed("sample --particles 100 --steps 7 --device cpu -o moved.h5");
    let moved = lab.run_to("sample --particles 100 --steps 20 --profile", "moved.h5");
    assert_eq!(moved.text("history").unwrap().lines().count(), 2);
    assert_agree(&moved, &lab.run("sample --particles 100 --steps 20"), &["position"], 5e-4);
    assert_eq!(values(&moved, "count"), [100.0; 21]);
}
