//! Kills, signals and full disks lose nothing.

use crate::common::{Ran, Scratch, binary};
use crate::support::*;
use langevin::internal::random::{Purpose, RandomStream, unit_interval};
use langevin::internal::store::Status;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const SAMPLE: &str = "sample --device cpu --particles 3e5 --steps 4000 --keep all";

fn train(steps: u64) -> String {
    format!(
        "train --device cpu {TINY_NET} --method large-noise --step-size 0.01 --batch 8 --sigma 0.05 --steps {steps}"
    )
}

/// Kills a job `kills` times, each a random moment after it has saved new work, and then lets it finish.
///
/// A checkpoint follows every slice of work, so many kills land in a write. If the job gets to its end first it is
/// checked and begun again, so that every counted kill meets a live process.
fn kill_repeatedly(scratch: &Scratch, command: &str, output: &str, kills: u64, check: impl Fn(&Path)) {
    let path = scratch.path(output);
    let command = format!("{command} -o {output}");
    let saved = || {
        if path.is_dir() {
            results_in(&path).iter().filter_map(|run| progress(run)).sum()
        } else {
            progress(&path).unwrap_or(0.0)
        }
    };
    let mut killed = 0;
    let mut attempts = 0;
    let mut unfinished = 0;
    while killed < kills {
        attempts += 1;
        assert!(attempts < 20 * kills, "the job keeps ending before it can be killed");
        let before = saved();
        let mut job = Running::start(scratch, &format!("{command} --checkpoint-every 0"));
        // Every third kill does not wait for progress, and meets the start-up.
        if attempts % 3 != 0 {
            eventually("the job saves", || saved() > before || job.0.try_wait().unwrap().is_some());
        }
        let moment = unit_interval(RandomStream::new(kills, Purpose::Probe).words(attempts, 0)[0]);
        std::thread::sleep(Duration::from_secs_f64(0.04 * moment));
        job.0.kill().unwrap();
        let ending = job.0.wait().unwrap();
        if ending.signal().is_some() {
            killed += 1;
            unfinished += u64::from(saved().fract() > 0.0);
        } else {
            assert!(ending.success(), "{ending}");
            check(&path);
            if path.is_dir() { std::fs::remove_dir_all(&path) } else { std::fs::remove_file(&path) }.unwrap();
        }
    }
    assert!(unfinished > kills / 4, "only {unfinished} kills left a checkpoint to continue from");
    scratch.succeed(&command);
    check(&path);
}

fn hidden_files(folder: &Path) -> Vec<String> {
    let names = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with('.')).collect()
}

fn survives_kills(command: &str, kills: u64) {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{command} -o calm.h5"));
    kill_repeatedly(&scratch, command, "killed.h5", kills, |path| assert_same_bits(path, &scratch.path("calm.h5")));
    assert_eq!(hidden_files(&scratch.path("")), [""; 0], "dead locks and temporaries are cleared");
}

#[test]
fn sample_survives_sigkill() {
    survives_kills(SAMPLE, 17);
}

#[test]
fn train_survives_sigkill() {
    survives_kills(&train(3000), 17);
}

#[test]
fn converge_survives_sigkill() {
    survives_kills(
        "converge --device cpu --step-sizes 0.2,0.1 --time 100 --noise gaussian,rademacher --particles 2e5",
        6,
    );
}

#[test]
fn sweep_survives_sigkill() {
    let scratch = Scratch::new();
    scratch.write("study.toml", TINY_STUDY);
    let command = "sweep study.toml --device cpu --steps 600";
    scratch.succeed(&format!("{command} -o calm"));
    kill_repeatedly(&scratch, command, "killed", 16, |folder| assert_same_sweeps(folder, &scratch.path("calm")));
    assert_eq!(hidden_files(&scratch.path("killed")), [""; 0]);
}

#[test]
fn each_signal_saves_and_exits_75() {
    let scratch = Scratch::new();
    scratch.write("study.toml", TINY_STUDY);
    // None of these could end by itself, nor reaches a periodic checkpoint.
    let endless = [
        ("TERM", "sample --device cpu --particles 1 --steps 1e13".to_string()),
        ("INT", "sample --device cpu --particles 1e13 --steps 10".into()),
        ("USR1", train(1_000_000_000)),
        ("USR2", "sweep study.toml --device cpu --steps 1e9".into()),
    ];
    for (signal, command) in endless {
        let mut job = Running::start(&scratch, &format!("{command} -o {signal}"));
        let shown = || scratch.run(&format!("show {signal} --json")).stdout;
        eventually("`show` sees the job run", || shown().contains("\"running\""));
        std::thread::sleep(Duration::from_millis(300));
        job.signal(signal);
        eventually("the job stops", || job.0.try_wait().unwrap().is_some());
        assert_eq!(job.0.wait().unwrap().code(), Some(75), "{command}");
        assert!(shown().contains("interrupted") && !shown().contains("\"running\""), "{}", shown());
    }
}

#[test]
fn a_write_that_fails_leaves_the_last_checkpoint_whole() {
    for command in [SAMPLE.to_string(), train(3000)] {
        let scratch = Scratch::new();
        scratch.succeed(&format!("{command} -o calm.h5"));
        let path = scratch.path("run.h5");
        let command = format!("{command} -o run.h5");
        let job = Running::start(&scratch, &format!("{command} --checkpoint-every 0"));
        eventually("there is a checkpoint", || progress(&path).is_some_and(|share| share > 0.0));
        drop(job);
        assert_eq!(status(&path), Status::Interrupted);
        let checkpoint = std::fs::read(&path).unwrap();

        // A limit on file size fails a write part of the way through, as a full disk or quota does, and needs no root.
        for kibibytes in [1, 8, checkpoint.len() / 2048] {
            let limited = format!("trap '' XFSZ; ulimit -f {kibibytes}; exec \"$0\" {command} --checkpoint-every 0");
            Ran::of(Command::new("bash").args(["-c", &limited]).arg(binary()).current_dir(scratch.path("")))
                .exits(1)
                .says("cannot write run.h5: File too large");
            assert!(std::fs::read(&path).unwrap() == checkpoint);
            assert_eq!(hidden_files(&scratch.path("")), [""; 0]);
        }
        scratch.succeed(&command).says("continuing");
        assert_same_bits(&path, &scratch.path("calm.h5"));
    }
}
