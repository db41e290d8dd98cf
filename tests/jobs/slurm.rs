//! Job scripts, and a real Slurm where `scripts/with-slurm.sh` has started one.

use crate::common::{Ran, Scratch};
use crate::support::*;
use std::process::Command;

const SAMPLE: &str = "sample --device cpu --particles 3e5 --steps 40000 --keep all";

/// Only the private cluster is used: on a login node, `sbatch` would reach the real one.
fn require_private_slurm() {
    assert!(std::env::var_os("LANGEVIN_TEST_SLURM").is_some(), "this test runs only under scripts/with-slurm.sh");
}

fn slurm(program: &str, arguments: &[&str]) -> String {
    Ran::of(Command::new(program).args(arguments)).exits(0).stdout
}

/// The ids of the array and of its merge.
fn submit(scratch: &Scratch, arguments: &str) -> [String; 2] {
    let printed = scratch.succeed(arguments).stdout;
    let mut ids = printed.lines().map(|line| line.split_whitespace().nth(1).unwrap().to_string());
    [ids.next().unwrap(), ids.next().unwrap()]
}

fn wait_for(jobs: &[String]) {
    eventually("the jobs leave the queue", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        slurm("squeue", &["--noheader", "--jobs", &jobs.join(",")]).is_empty()
    });
}

#[test]
#[ignore = "needs a private Slurm"]
fn an_array_with_a_requeued_task_merges_to_the_single_run() {
    require_private_slurm();
    let scratch = Scratch::new();
    let jobs = submit(
        &scratch,
        &format!("{SAMPLE} --slurm 3 --sbatch '--comment=a \"b\" #c' --sbatch '-t 30' --force -o run.h5"),
    );
    let task = format!("{}_1", jobs[0]);
    eventually("task 1 is at work", || scratch.run("show run.h5.shards/1-of-3.h5").stdout.contains("running"));
    slurm("scancel", &["--batch", "--signal=USR1", &task]);
    wait_for(&jobs);

    let record = slurm("scontrol", &["show", "job", &task]);
    assert!(
        ["Restarts=1", "JobState=COMPLETED", "Comment=a \"b\" #c", "TimeLimit=00:30:00"]
            .iter()
            .all(|field| record.contains(field)),
        "{record}"
    );
    let log = std::fs::read_to_string(scratch.path(&format!("slurm-{task}.out"))).unwrap();
    assert!(log.contains("interrupted") && log.contains("continuing"), "{log}");
    scratch.succeed(&format!("{SAMPLE} -o single.h5"));
    assert_agree(&scratch.path("run.h5"), &scratch.path("single.h5"), 1e-9);
}

#[test]
#[ignore = "needs a private Slurm"]
fn a_study_runs_as_an_array() {
    require_private_slurm();
    let scratch = Scratch::new();
    scratch.write("study.toml", TINY_STUDY);
    let jobs = submit(&scratch, "sweep study.toml --device cpu --slurm 2 -o runs");
    scratch.succeed("sweep study.toml --device cpu -o single");
    wait_for(&jobs);
    assert!(slurm("scontrol", &["show", "job", &jobs[1]]).contains("JobState=COMPLETED"));
    assert_same_sweeps(&scratch.path("runs"), &scratch.path("single"));
}

#[test]
#[ignore = "needs a private Slurm"]
fn a_cancelled_task_is_not_requeued() {
    require_private_slurm();
    let scratch = Scratch::new();
    let jobs = submit(&scratch, "sample --device cpu --particles 1 --steps 1e13 --slurm 1 -o run.h5");
    eventually("the task is at work", || scratch.run("show run.h5.shards/0-of-1.h5").stdout.contains("running"));
    slurm("scancel", &[&jobs[0]]);
    wait_for(&jobs);
    assert!(slurm("scontrol", &["show", "job", &jobs[0]]).contains("Restarts=0"));
    assert!(!scratch.path("run.h5").exists(), "an unfinished shard is not merged");
}

#[test]
fn a_printed_script_keeps_odd_paths_as_text_and_ties_work_to_the_task_id() {
    let scratch = Scratch::new();
    let model = "it's $(touch owned) \"a\" @@here@@.toml";
    let output = "my `runs`; *.h5";
    scratch.write(model, "dimension = 2\npotential = \"sum(i, x[i]^2)\"\ndiffusion = \"1\"\n");
    let quoted = |text| shlex::try_quote(text).unwrap();
    let command = format!("sample {} --device cpu --particles 2e5 --steps 10 --x0 -2,0.5", quoted(model));
    let script = scratch.succeed(&format!("{command} --slurm 3 --print-script --force -o {}", quoted(output))).stdout;
    assert!(script.contains("#SBATCH --array=0-2") && script.contains("#SBATCH --signal="));
    let script = scratch.write("job.sh", script);
    // In this order, and with no count of tasks, as when failed ones are submitted again.
    for task in ["2", "0", "1"] {
        Ran::of(Command::new("bash").arg(&script).env("SLURM_ARRAY_TASK_ID", task)).exits(0);
    }
    Ran::of(Command::new("bash").arg(&script).env("SLURM_ARRAY_TASK_ID", "1")).exits(0).says("already complete");
    Ran::of(Command::new("bash").arg(&script).arg("merge")).exits(0);
    scratch.succeed(&format!("{command} -o single.h5"));
    assert_agree(&scratch.path(output), &scratch.path("single.h5"), 1e-9);
    assert!(!scratch.path("owned").exists());
}

#[test]
fn a_mistake_is_found_before_the_queue() {
    let scratch = Scratch::new();
    scratch.refuses("sample --time 1 --step-size 0.3 --slurm 2 --print-script", "0.3");
    scratch.write("taken.h5", "notes");
    scratch.refuses("sample --slurm 2 --print-script -o taken.h5", "not a langevin result");
}
