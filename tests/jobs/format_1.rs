//! Files that release 0.1.0 wrote. They must open, and continue, in every later release: never write them again.

use crate::common::Scratch;
use crate::support::*;
use langevin::internal::store::Status;
use std::fs;

const SAMPLE: &str = "sample --device cpu --particles 200 --bins 16 --record-every 10";
const TRAIN: &str = "train --device cpu --data synthetic --net 'P P P 2 P' --subset 16 --test-subset 8 --batch 4";

macro_rules! stored {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("format-1/", $name)).as_slice())),*] };
}

fn with_stored_files() -> Scratch {
    let scratch = Scratch::new();
    let files = stored!("sample.h5", "shard.h5", "converge.h5", "bounds.h5", "train.h5", "noise.h5", "study.plan.json");
    files.iter().for_each(|(name, bytes)| drop(scratch.write(name, bytes)));
    scratch
}

#[test]
fn every_kind_is_shown_and_drawn() {
    let scratch = with_stored_files();
    for kind in ["sample", "converge", "bounds", "train", "noise"] {
        assert_eq!(json(&scratch, &format!("show {kind}.h5"))["kind"], kind);
        scratch.succeed(&format!("plot {kind}.h5"));
    }
    assert_eq!(json(&scratch, "show .")["waiting"], 1, "the plan's run has no file");
}

#[test]
fn runs_extend_and_shards_merge_to_what_a_fresh_run_gives() {
    let scratch = with_stored_files();
    scratch.succeed(&format!("{SAMPLE} --steps 20 --shard 1/2 -o other.h5"));
    scratch.succeed("merge shard.h5 other.h5 -o merged.h5").says("release 0.1.0 computed some of the shards");
    assert_includes(&scratch.path("merged.h5"), &scratch.path("sample.h5"), 1e-9);
    scratch.succeed(&format!("{SAMPLE} --steps 20 -o whole.h5"));
    assert_agree(&scratch.path("merged.h5"), &scratch.path("whole.h5"), 1e-9);

    for (command, file) in [(SAMPLE, "sample.h5"), (TRAIN, "train.h5")] {
        let extended = scratch.succeed(&format!("{command} --steps 40 -o {file}")).says("continuing");
        assert!(!extended.stderr.contains("recomputed") && status(&scratch.path(file)) == Status::Complete);
        scratch.succeed(&format!("{command} --steps 40 -o fresh.h5"));
        assert_agree(&scratch.path(file), &scratch.path("fresh.h5"), 1e-9);
        fs::remove_file(scratch.path("fresh.h5")).unwrap();
    }
}
