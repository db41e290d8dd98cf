//! Checkpoints, extension and shards: however a run is cut, it ends with the same bits.

use crate::common::Ran;
use crate::{Lab, assert_agree};
use langevin::internal::particles::run::merge;
use langevin::internal::store::{Reader, Status};
use langevin::{Control, Destination, RunOptions};
use std::process::{Command, Stdio};

const COUNTS: [&str; 4] = ["position", "count", "histogram/count", "histogram/start"];
const MOMENTS: [&str; 3] = ["mean", "variance", "third_cumulant"];

/// Starts a command that checkpoints after every slice, and signals it once it has written a new checkpoint.
/// Returns false if it finished first.
fn interrupt(lab: &Lab, line: &str) -> bool {
    use std::os::unix::fs::MetadataExt;
    let stamp_of = |name| std::fs::metadata(lab.scratch.path(name)).ok().map(|file| (file.ino(), file.mtime_nsec()));
    let stamp = || ["cut.h5", "cut.h5.attempt"].map(stamp_of);
    let before = stamp();
    let line = lab.line(&format!("{line} --checkpoint-every 0"), "cut.h5");
    let mut child = lab.scratch.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while stamp() == before && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    if child.try_wait().unwrap().is_none() {
        Command::new("kill").args(["-USR1", &child.id().to_string()]).status().unwrap();
    }
    let code = child.wait().unwrap().code();
    assert!(matches!(code, Some(0 | 75)), "{line}: {code:?}");
    code == Some(75)
}

/// Compares a run that is stopped a few times with one that is not.
pub fn assert_resumes(lab: &Lab, line: &str, names: &[&str]) {
    std::fs::remove_file(lab.scratch.path("cut.h5")).ok();
    let stops = (0..3).take_while(|_| interrupt(lab, line)).count();
    // A real GPU is through with these runs before a signal can arrive.
    assert!(stops > 0 || lab.size(false, true), "{line} was never interrupted");
    assert_agree(&lab.run_to(line, "cut.h5"), &lab.run(line), names, 0.0);
}

fn a_stopped_run_continues_to_the_same_bits(lab: &Lab) {
    let names = [&COUNTS[..], &MOMENTS, &["w1", "path"]].concat();
    assert_resumes(
        lab,
        &format!("sample --paths 3 --particles {}", lab.size("6e5 --steps 333", "3000 --steps 2222")),
        &names,
    );
}

fn a_step_can_be_left_in_its_middle(lab: &Lab) {
    let line = format!(
        "sample least-squares --method multiplicative --variance 1 --steps 1 --precision f32 --batch {}",
        lab.size("1e6 --particles 300", "40000 --particles 32")
    );
    assert_resumes(lab, &line, &COUNTS);
}

fn seven_steps_and_thirteen_more_are_twenty(lab: &Lab) {
    let runs = ["--paths 2", "--noise rademacher --escape 'x > 0.3' --record-every 3", "logistic --batch 3"];
    for run in &runs[..lab.size(3, 2)] {
        let line = |steps| format!("sample {run} --particles 3000 --steps {steps}");
        lab.run_to(&(line(7) + " --force"), "cut.h5");
        // The ladder of strides climbs twice on the way.
        for steps in lab.size(&[20, 61, 777][..], &[20]) {
            let longer = lab.scratch.succeed(&lab.line(&line(*steps), "cut.h5")).says("continuing");
            assert!(!longer.stderr.contains("recomputed"));
            let whole = lab.run(&line(*steps));
            let extra = ["path", "w1", "passage_time", "joint/count"].into_iter().filter(|name| whole.has(name));
            assert_agree(
                &lab.scratch.open("cut.h5"),
                &whole,
                &COUNTS.into_iter().chain(MOMENTS).chain(extra).collect::<Vec<_>>(),
                0.0,
            );
        }
    }
}

fn merged_shards_are_the_single_run(lab: &Lab) {
    let runs = [
        (
            "sample --particles 5001 --steps 40 --keep 3000 --paths 2000",
            &[&COUNTS[..], &["path"]].concat(),
            &["mean", "variance", "w1"],
        ),
        (
            "converge --particles 5001 --time 2 --step-sizes 0.2,0.1",
            &vec!["diverged", "unmixed"],
            &["w1", "w1_error", "variance"],
        ),
    ];
    for (line, exact, rounded) in runs {
        let shards =
            [2, 0, 1].map(|index| lab.run_to(&format!("{line} --shard {index}/3 --force"), &format!("{index}.h5")));
        let job =
            RunOptions { output: Destination::File(lab.scratch.path("merged.h5")), force: true, ..Default::default() };
        assert_eq!(merge(&shards, &job, &Control::default()).unwrap().status, Status::Complete);
        let merged = lab.scratch.open("merged.h5");
        let whole = lab.run(line);
        assert_agree(&merged, &whole, exact, 0.0);
        assert_agree(&merged, &whole, rounded, 1e-12);
        lab.scratch.succeed(&lab.line(line, "merged.h5")).says("already complete");
    }
}

on_both!(
    a_stopped_run_continues_to_the_same_bits,
    a_step_can_be_left_in_its_middle,
    seven_steps_and_thirteen_more_are_twenty,
    merged_shards_are_the_single_run,
);

#[test]
fn a_stopped_grid_continues_to_the_same_bits() {
    assert_resumes(
        &Lab::cpu(),
        "converge --noise gaussian,uniform --step-sizes 0.2,0.1 --time 60 --particles 1e5",
        &["w1", "variance", "unmixed"],
    );
}

#[test]
fn a_forced_run_says_how_to_keep_its_checkpoint() {
    let lab = Lab::cpu();
    let words = "leave out --force";
    for (flags, count) in [("--checkpoint-every 0", 0), ("--force", 0), ("--force --checkpoint-every 0", 1)] {
        let ran = lab.scratch.succeed(&lab.line(&format!("sample --particles 6e5 --steps 1 {flags}"), "cut.h5"));
        assert_eq!(ran.stderr.matches(words).count(), count, "{flags}");
    }
}

#[test]
fn an_extension_can_itself_be_stopped_and_extended() {
    let lab = Lab::cpu();
    let line = |steps| format!("sample --particles 6e5 --steps {steps}");
    lab.run_to(&line(7), "cut.h5");
    assert!(interrupt(&lab, &line(300)) && interrupt(&lab, &line(400)));
    assert_agree(&lab.run_to(&line(400), "cut.h5"), &lab.run(&line(400)), &[&COUNTS[..], &MOMENTS].concat(), 0.0);
}

#[test]
fn histograms_are_coarsened_as_records_are_added() {
    let lab = Lab::cpu();
    let line = |steps| format!("sample --particles 500 --record-every 1 --steps {steps}");
    let bins = lab.run_to(&line(100), "cut.h5").shape("histogram/count").unwrap()[2];
    let longer = lab.run_to(&line(2500), "cut.h5");
    assert!(longer.shape("histogram/count").unwrap()[2] < bins);
    assert_agree(&longer, &lab.run(&line(2500)), &[&COUNTS[..], &MOMENTS, &["w1"]].concat(), 0.0);
}

#[test]
fn a_run_without_all_positions_is_recomputed_and_says_so() {
    let lab = Lab::cpu();
    let line = |steps| format!("sample --particles 100 --keep 10 --steps {steps}");
    lab.run_to(&line(7), "cut.h5");
    lab.scratch.succeed(&lab.line(&line(20), "cut.h5")).says("recomputed");
    assert_agree(&lab.scratch.open("cut.h5"), &lab.run(&line(20)), &COUNTS, 0.0);
}

#[test]
fn identity_is_the_meaning_and_not_the_paths_or_the_layout() {
    let lab = Lab::cpu();
    lab.scratch.write("a.csv", "a\n1\n2\n");
    lab.scratch.write("a.toml", "loss = 'k * (x - a)^2'\ndata = 'a.csv'\n[parameters]\nk = 1");
    lab.scratch.write("b.csv", "\u{feff}note;a\r\nx;1,0\r\ny;2,0\r\n");
    lab.scratch.write("b.toml", "# moved\ndata = \"b.csv\"\nloss = \"k * (x - a)^2\"\n[parameters]\nk = 2");
    lab.run_to("sample a.toml --particles 10 --steps 5", "cut.h5");
    lab.scratch.succeed(&lab.line("sample b.toml --set k=1 --particles 10 --steps 9", "cut.h5")).says("continuing");
    lab.scratch.refuses(
        &lab.line("sample b.toml --particles 10 --steps 9", "cut.h5"),
        "parameter k is 1.0 there and 2.0 here",
    );
    lab.scratch.write("a.csv", "a\n1\n3\n");
    lab.scratch.refuses(&lab.line("sample a.toml --particles 10 --steps 9", "cut.h5"), "data is");
}

#[test]
fn the_config_alone_repeats_a_run() {
    let lab = Lab::cpu();
    lab.scratch.write("m.toml", "dimension = 2\ndrift = '-a[i] * x[i]'\ndiffusion = 1\n[parameters]\na = [1, 2]");
    for line in [
        "sample m.toml --set a=3,4 --x0 -1,2 --spread 1 --noise two-point --draws 2 --paths 1 --joint 1,0 --range -5,5 --bins 9 \
         --average 'max(x[0], 1)' --average 'e=x[1] == 0' --escape '-x[0] > 2' --time 0.1",
        "sample logistic --method svag --covariance 0.1 --batch 2 --steps 3",
        "converge quadratic-sum --method sgd,svag:0.2 --covariance 0.1 --step-sizes 0.2,0.1 --time 1",
        "converge m.toml --coupling reflection --y0 -1 --reflected 0.5 --time 1",
        "converge m.toml --slices 3 --draws 1,2 --time 1",
    ] {
        let first = lab.run_to(&format!("{line} --particles 20 --seed 3 --force"), "cut.h5");
        let mut config = first.table("config").unwrap();
        let text = |value: &toml::Value| value.as_str().map_or(value.to_string(), String::from);
        let elsewhere = Lab::cpu();
        let command = text(&config.remove("command").unwrap());
        let flags = config.iter().flat_map(|(key, value)| {
            let values = value.as_table().map_or(vec![text(value)], |all| {
                all.iter().map(|(name, value)| format!("{name}={}", text(value))).collect()
            });
            values.into_iter().map(move |value| format!("--{}={value}", key.replace('_', "-")))
        });
        Ran::of(elsewhere.scratch.command(&elsewhere.line(&command, "run.h5")).args(flags)).exits(0);
        let second = elsewhere.scratch.open("run.h5");
        assert_eq!(first.table("identity").unwrap(), second.table("identity").unwrap());
        assert_agree(&first, &second, &MOMENTS, 0.0);
    }
}

#[test]
fn shards_that_do_not_make_a_run_are_refused() {
    let lab = Lab::cpu();
    let runs = [
        "--shard 0/2",
        "--shard 1/2",
        "--shard 1/2 --seed 1",
        "--shard 1/2 --time 0.09",
        "--shard 1/3",
        "",
        "--shard 0/1",
    ];
    for (name, flags) in runs.iter().enumerate() {
        lab.run_to(&format!("sample --particles 1 {flags}"), &format!("{name}.h5"));
    }
    let job = RunOptions { output: Destination::File(lab.scratch.path("merged.h5")), ..Default::default() };
    let merged = |names: &[usize]| {
        merge(
            &names.iter().map(|name| lab.scratch.open(&format!("{name}.h5"))).collect::<Vec<Reader>>(),
            &job,
            &Control::default(),
        )
    };
    for (names, words) in [
        (&[0][..], "missing: 1"),
        (&[0, 1, 1], "repeated"),
        (&[0, 2], "seed is 1"),
        (&[0, 3], "steps is 9"),
        (&[0, 4], "one of 3 shards"),
        (&[0, 5], "not a shard"),
    ] {
        assert!(merged(names).unwrap_err().to_string().contains(words), "{words}");
        assert!(!lab.scratch.path("merged.h5").exists());
    }
    // The first of these two shards has no particle at all.
    for names in [&[0, 1][..], &[6]] {
        assert_agree(
            &Reader::open(&merged(names).unwrap().path.unwrap()).unwrap(),
            &lab.scratch.open("5.h5"),
            &COUNTS,
            0.0,
        );
        std::fs::remove_file(lab.scratch.path("merged.h5")).unwrap();
    }
}
