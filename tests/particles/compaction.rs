//! Setting the running particles apart under `--escape` changes nothing that a run stores.

use crate::{Lab, assert_agree, values};

on_both!(passages_are_those_of_a_run_that_is_never_compacted);

/// A record at every step makes compacting not worth it, in either backend.
fn passages_are_those_of_a_run_that_is_never_compacted(lab: &Lab) {
    let particles = lab.size(40_001, 2_001);
    for (model, steps) in [("--escape 'x >= 1.5'", 700), ("least-squares --batch 3 --escape 'x[0] > 0.6'", 120)] {
        let line = format!("sample {model} --particles {particles} --steps {steps} --paths 50 --bins 4");
        let compacted = lab.run_to(&format!("{line} --record-every 100 --force"), "compacted.h5");
        let plain = lab.run(&format!("{line} --record-every 1"));
        assert_agree(&compacted, &plain, &["position", "passage_time"], 0.0);

        let escaped = values(&compacted, "escaped");
        let is_mixed = |escaped: &f64| (0.1..0.9).contains(&(escaped / particles as f64));
        assert!(escaped.iter().any(is_mixed), "{escaped:?}");
        let [sparse, dense] = [&compacted, &plain].map(|file| values(file, "mean"));
        let dimension = dense.len() / (steps + 1);
        for (row, mean) in sparse.chunks(dimension).enumerate() {
            assert_eq!(mean, &dense[(100 * row).min(steps) * dimension..][..dimension], "row {row}");
        }
    }
}
