//! Clusters that differ from the private one, played by scripts in place of Slurm's commands.

use crate::common::{Ran, Scratch};
use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const SAMPLE: &str = "sample --particles 20 --steps 2 --slurm 1 -o run.h5";

/// Each call's arguments go to `NAME.calls`.
fn stand_in(scratch: &Scratch, name: &str, body: &str) {
    let path = scratch.write(name, format!("#!/bin/bash\necho \"$*\" >>\"$0.calls\"\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn calls(scratch: &Scratch, name: &str) -> Vec<String> {
    fs::read_to_string(scratch.path(&format!("{name}.calls"))).unwrap_or_default().lines().map(Into::into).collect()
}

fn with_stand_ins(scratch: &Scratch, mut command: Command) -> Command {
    command.env("PATH", format!("{}:{}", scratch.path("").display(), std::env::var("PATH").unwrap()));
    command
}

fn task(scratch: &Scratch, arguments: &str) -> Command {
    let script = scratch.write("job.sh", scratch.succeed(&format!("{arguments} --device cpu --print-script")).stdout);
    let mut command = with_stand_ins(scratch, Command::new("bash"));
    command.arg(script).env("SLURM_ARRAY_JOB_ID", "7").env("SLURM_ARRAY_TASK_ID", "0").env_remove("RAYON_NUM_THREADS");
    command
}

#[test]
fn only_a_request_for_a_gpu_counts_as_one() {
    let scratch = Scratch::new();
    let added = |option: &str| {
        let script = scratch.succeed(&format!("{SAMPLE} --device cuda --print-script '--sbatch={option}'")).stdout;
        assert!(script.contains("#SBATCH --nodes=1\n"));
        script.lines().filter_map(|line| line.strip_prefix("#SBATCH ")).nth(7).map(String::from)
    };
    let requests = [
        "-G1",
        "-G a100:1",
        "--gpus=1",
        "--gpus-per-node 2",
        "--gres=gpu",
        "--gres=scratch:1G,gpu:a100:2",
        "-p short --gres gpu:1",
        "--tres-per-task=cpu=4,gres/gpu=1",
        "--tres-per-task=gres/gpu:a100:1",
    ];
    requests.iter().for_each(|option| assert_eq!(added(option), None, "{option}"));
    for option in ["--partition=gpu", "-p gpu", "-A gpus", "--mem-per-gpu=8G", "--gpu-bind=none", "--gres=none"] {
        assert_eq!(added(option).as_deref(), Some("--gres=gpu:1"), "{option}");
    }
    assert_eq!(added("--gres=gpumem:8G").as_deref(), Some("--gres=gpumem:8G,gpu:1"));

    let automatic = format!("{SAMPLE} --print-script --sbatch=--partition=gpu");
    scratch.succeed(&automatic).says("no GPU is requested").says("--sbatch=-c");
    let asked = Ran::of(scratch.command(&format!("{automatic} --sbatch=-c4")).env("SBATCH_GRES", "gpu:1")).exits(0);
    assert_eq!(asked.stderr, "");
}

#[test]
fn a_task_has_a_thread_for_each_of_its_cpus() {
    for (variable, count) in [("SLURM_CPUS_PER_TASK", "3"), ("SLURM_CPUS_ON_NODE", "5")] {
        let scratch = Scratch::new();
        let mut task = task(&scratch, SAMPLE);
        task.env_remove("SLURM_CPUS_PER_TASK").env("SLURM_CPUS_ON_NODE", "7").env(variable, count);
        Ran::of(&mut task).exits(0).says(&format!("{count} threads"));
    }
}

#[test]
fn the_merge_follows_the_arrays_id_on_the_arrays_cluster() {
    let scratch = Scratch::new();
    let submit = || Ran::of(&mut with_stand_ins(&scratch, scratch.command(&format!("{SAMPLE} --device cpu"))));
    stand_in(&scratch, "sbatch", "echo 'Welcome; 3 nodes are down'; echo '4711;north'; echo '90; of 100 hours left'");
    assert!(submit().exits(0).stdout.starts_with("array   4711\n"));
    assert!(calls(&scratch, "sbatch")[1].contains("--dependency=afterany:4711 --clusters=north "));

    stand_in(&scratch, "sbatch", "echo 'Your job will be looked at'");
    submit().exits(1).says("no job id");
    assert_eq!(calls(&scratch, "sbatch").len(), 3, "no merge is submitted");
}

#[test]
fn a_task_requeues_despite_squeues_defaults_and_a_slow_controller() {
    let times_out_once = "(($(wc -l <\"$0.calls\") > 1)) || exit 1";
    for (state, requests) in [("RUNNING", 2), ("COMPLETING", 0)] {
        let scratch = Scratch::new();
        let answer = format!("[[ $SQUEUE_PARTITION$SQUEUE_STATES$SLURM_CLUSTERS ]] || echo {state}");
        stand_in(&scratch, "squeue", &format!("{times_out_once}\n{answer}"));
        stand_in(&scratch, "scontrol", times_out_once);
        stand_in(&scratch, "sleep", "");
        let mut task = task(&scratch, "sample --particles 1 --steps 1e13 --slurm 1 -o run.h5");
        task.envs([("SQUEUE_PARTITION", "other"), ("SQUEUE_STATES", "PD"), ("SLURM_CLUSTERS", "all")]);
        let mut running = Running::of(&mut task);
        eventually("the task is at work", || scratch.run("show run.h5.shards/0-of-1.h5").stdout.contains("running"));
        running.signal("USR1");
        assert_eq!(running.0.wait().unwrap().code(), Some(75));
        assert_eq!(calls(&scratch, "scontrol"), vec!["requeue 7_0"; requests]);
    }
}
