//! Paths with a stride of their own.

use crate::{Lab, assert_agree, values};
use langevin::SampleResult;
use langevin::ndarray::Axis;

fn strided_paths_are_rows_of_the_full_ones(lab: &Lab) {
    let line = format!("sample mixture --steps 47 --paths 3 --particles {}", lab.size(20_000, 40));
    let open = |flags: &str| {
        lab.run(&format!("{line} {flags}"));
        SampleResult::open(lab.scratch.path("run.h5")).unwrap()
    };
    let full = open("--record-every 1");
    let strided = open("--record-every 10 --path-every 4");
    let steps: Vec<usize> = (0..47).step_by(4).chain([47]).collect();
    assert_eq!(strided.path_time.unwrap(), full.time.select(Axis(0), &steps));
    assert_eq!(strided.path.unwrap().into_f64(), full.path.unwrap().into_f64().select(Axis(1), &steps));
    let records = [0, 10, 20, 30, 40, 47];
    assert_eq!(strided.histogram.unwrap().count, full.histogram.unwrap().count.select(Axis(0), &records));
    assert!((strided.mean - full.mean.select(Axis(0), &records)).iter().all(|gap| gap.abs() < 1e-12));
}

fn strided_paths_extend_and_merge(lab: &Lab) {
    let line = |steps| format!("sample --particles 9 --paths 5 --path-every 3 --steps {steps}");
    let whole = lab.run(&line(80));
    lab.run_to(&line(7), "cut.h5");
    assert!(!lab.scratch.succeed(&lab.line(&line(80), "cut.h5")).says("continuing").stderr.contains("recomputed"));
    assert_agree(&lab.scratch.open("cut.h5"), &whole, &["path", "path_time", "mean"], 0.0);
    for index in 0..3 {
        lab.run_to(&format!("{} --shard {index}/3", line(80)), &format!("{index}.h5"));
    }
    lab.scratch.succeed("merge 0.h5 1.h5 2.h5 -o merged.h5");
    assert_agree(&lab.scratch.open("merged.h5"), &whole, &["path", "path_time"], 0.0);
    lab.scratch.succeed("plot merged.h5 -o merged.svg");
}

on_both!(strided_paths_are_rows_of_the_full_ones, strided_paths_extend_and_merge);

#[test]
fn more_records_than_a_run_may_have_become_a_file_the_size_of_its_paths() {
    let lab = Lab::cpu();
    let model = crate::source("dimension = 25\npotential = 'sum(i, x[i]^2) / 2'\ndiffusion = 1");
    let file = lab.run(&format!("sample {model} --particles 2 --paths 2 --record-every 1 --steps 2e5"));
    assert!(file.text("warnings").unwrap().contains("taken as --path-every 1"));
    assert_eq!(file.shape("path").unwrap(), [2, 200_001, 25]);
    assert!(values(&file, "path").iter().all(|x| x.is_finite()));
    assert!(std::fs::metadata(lab.scratch.path("run.h5")).unwrap().len() < 48_000_000);
    lab.scratch.refuses("sample --path-every 1", "needs --paths");
}
