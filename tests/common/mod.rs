//! What the integration tests share.
#![allow(dead_code, reason = "each test binary uses its own part")]

use langevin::internal::device::{Device, DeviceChoice};
use langevin::internal::gpu::Gpu;
use langevin::internal::store::Reader;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

/// The first GPU. A test that calls this is `#[ignore = "needs a GPU"]`, or has another of the needs that
/// `scripts/hardware_tests.py` knows, and that script runs it on a machine that meets the need.
pub fn gpu() -> Arc<Gpu> {
    match DeviceChoice::Cuda.open(&langevin::Control::default()).expect("this test needs a GPU") {
        Device::Cuda(gpu) => gpu,
        Device::Cpu => unreachable!("a GPU was asked for"),
    }
}

/// For a test that reaches the GPU only through the binary.
pub fn require_gpu() {
    gpu();
}

/// The binary under test. `LANGEVIN_BIN` names it where the tests were copied to another machine.
pub fn binary() -> PathBuf {
    std::env::var_os("LANGEVIN_BIN").map_or_else(|| env!("CARGO_BIN_EXE_langevin").into(), PathBuf::from)
}

/// Where this process keeps its verdicts on kernels. The commands share them, so that each check runs once.
fn kernel_cache() -> PathBuf {
    let usual = || dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("langevin/kernels");
    std::env::var_os("LANGEVIN_KERNEL_CACHE").map_or_else(usual, PathBuf::from)
}

/// What a command printed, and its exit code.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "expected `{words}` in: {}", self.stderr);
        self
    }
}

/// A scratch folder in which the binary runs.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// `langevin` with arguments split as a shell would, and a folder of its own for downloads.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.0.path())
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("LANGEVIN_KERNEL_CACHE", kernel_cache());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> Ran {
        self.run(arguments).exits(0)
    }

    /// Runs a command that must be refused as bad input, with these words in its message.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &str) {
        self.run(arguments).exits(2).says(words);
    }

    pub fn open(&self, name: &str) -> Reader {
        Reader::open(&self.path(name)).unwrap()
    }
}

/// Fails for NaN too.
#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64, what: &str) {
    assert!((found - expected).abs() <= tolerance, "{what}: found {found}, expected {expected} ± {tolerance}");
}
