//! One writer for each output, where `flock` is local to a machine or absent.

use crate::common::{Ran, Scratch};
use crate::support::*;
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

const ENDLESS: &str = "sample --device cpu --particles 1 --steps 1e13 --checkpoint-every 0.05 -o run.h5";
const SHORT: &str = "sample --device cpu --particles 10 --steps 10 --force -o run.h5";

/// `flock` fails with `FLOCK_ERROR`, or at 0 grants everything, as it seems to from another machine. `NODE` names the
/// process's namespace, and so puts it out of other nodes' sight.
const CLUSTER: &str = r#"
    #define _GNU_SOURCE
    #include <errno.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int flock(int file, int operation) { return (errno = atoi(getenv("FLOCK_ERROR"))) ? -1 : 0; }
    ssize_t readlink(const char *path, char *target, size_t room) {
        if (strcmp(path, "/proc/self/ns/pid") == 0) return snprintf(target, room, "%s", getenv("NODE"));
        return readlinkat(AT_FDCWD, path, target, room);
    }
"#;

struct Cluster {
    scratch: Scratch,
    flock_error: i32,
}

impl Cluster {
    fn new(flock_error: i32) -> Self {
        let scratch = Scratch::new();
        shared_library(&scratch, "cluster.so", CLUSTER, &[]);
        Self { scratch, flock_error }
    }

    fn on(&self, node: &str, arguments: &str) -> Command {
        let mut command = self.scratch.command(arguments);
        command.env("LD_PRELOAD", self.scratch.path("cluster.so"));
        command.env("NODE", node).env("FLOCK_ERROR", self.flock_error.to_string());
        command
    }

    fn start(&self, node: &str) -> Running {
        let job = Running::of(&mut self.on(node, ENDLESS));
        eventually("there is a checkpoint", || self.scratch.path("run.h5").exists());
        job
    }

    /// What `show` says of a running job.
    fn running(&self, node: &str) -> Option<String> {
        let shown = Ran::of(&mut self.on(node, "show run.h5 --json")).exits(0).stdout;
        serde_json::from_str::<serde_json::Value>(&shown).unwrap()["running"].as_str().map(Into::into)
    }

    fn let_pass(&self, seconds: u64) {
        let lock = File::open(self.scratch.path(".run.h5.lock")).unwrap();
        lock.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }
}

#[test]
fn a_live_job_is_seen_and_left_alone_from_any_node() {
    // Local to a node, ENOSYS, ENOLCK and the kernel's own ENOTSUPP.
    for flock_error in [0, 38, 37, 524] {
        let cluster = Cluster::new(flock_error);
        let mut job = cluster.start("a");
        let temporary = cluster.scratch.write(".run.h5.abcdefgh.partial", "a checkpoint under way");
        for node in ["a", "b"] {
            Ran::of(&mut cluster.on(node, SHORT)).exits(2).says("another langevin is writing it");
            assert!(cluster.running(node).is_some());
        }
        assert!(temporary.exists() && job.0.try_wait().unwrap().is_none());

        // On its own node, a killed job is known for dead at once.
        drop(job);
        assert_eq!(cluster.running("a"), None);
        Ran::of(&mut cluster.on("a", SHORT)).exits(0);
        assert!(!temporary.exists() && !cluster.scratch.path(".run.h5.lock").exists());
    }
}

#[test]
fn a_job_that_reports_no_progress_still_shows_that_it_lives() {
    let cluster = Cluster::new(38);
    let _holder =
        langevin::internal::store::Output::claim(&cluster.scratch.path("run.h5"), &langevin::Control::default())
            .unwrap();
    // As it looks to a machine whose clock is an hour ahead.
    cluster.let_pass(3600);
    Ran::of(&mut cluster.on("b", SHORT)).exits(2).says("another langevin is writing it");
}

#[test]
fn a_silent_job_on_another_node_loses_its_output_and_never_writes_it_again() {
    let cluster = Cluster::new(38);
    let mut job = cluster.start("a");
    job.signal("STOP");
    let state = format!("/proc/{}/status", job.0.id());
    eventually("it is suspended", || fs::read_to_string(&state).unwrap().contains("(stopped)"));
    // One that is suspended in the middle of a write may yet finish that.
    std::thread::sleep(Duration::from_millis(100));
    cluster.let_pass(10);
    assert!(cluster.running("b").unwrap().contains("perhaps killed"));
    cluster.let_pass(31);
    assert_eq!(cluster.running("b"), None);
    Ran::of(&mut cluster.on("b", SHORT)).exits(0);

    job.signal("CONT");
    assert_eq!(job.0.wait().unwrap().code(), Some(1));
    assert_eq!(attribute::<u64>(&cluster.scratch.path("run.h5"), "steps"), 10);
}

#[test]
fn a_lock_that_was_never_signed_blocks_nothing() {
    let cluster = Cluster::new(38);
    // Killed as it began, and killed as release 0.1.0.
    for left in ["", r#"{"fraction":0.5,"seconds_left":null}"#] {
        cluster.scratch.write(".run.h5.lock", left);
        cluster.let_pass(3);
        Ran::of(&mut cluster.on("a", SHORT)).exits(0);
    }
}
