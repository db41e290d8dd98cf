//! Watching running jobs, and comparing what they leave.

use crate::common::{Ran, Scratch};
use hdf5::types::{TypeDescriptor, VarLenUnicode};
use langevin::internal::store::{Reader, Status};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A net that takes a step in well under a millisecond, on images that need no file.
pub const TINY_NET: &str = "--data synthetic --net '4 P P fc16'";

/// Eight short runs, by two methods.
pub const TINY_STUDY: &str = r#"
    data = "synthetic"
    net = "4 P P fc16"
    steps = 30
    step_size = [0.01, 0.02]
    batch = [4, 8]
    [[runs]]
    method = "sgd"
    [[runs]]
    method = "large-noise"
    covariance = "= 8 * step_size / batch"
"#;

/// A background `langevin`, killed if the test ends first.
pub struct Running(pub Child);

impl Running {
    pub fn start(scratch: &Scratch, arguments: &str) -> Self {
        Self::of(&mut scratch.command(arguments))
    }

    pub fn of(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Polls until something holds. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The share of the work that a result holds; `None` before its first checkpoint.
pub fn progress(path: &Path) -> Option<f64> {
    path.exists().then(|| attribute(path, "progress"))
}

pub fn attribute<T: hdf5::H5Type>(path: &Path, name: &str) -> T {
    Reader::open(path).unwrap().attribute(name).unwrap()
}

/// Compiles a mock of a system library into the scratch folder.
pub fn shared_library(scratch: &Scratch, name: &str, source: &str, options: &[String]) {
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(scratch.path(name)).arg(scratch.write("mock.c", source));
    Ran::of(compiler.args(options).arg("-ldl")).exits(0);
}

pub fn status(path: &Path) -> Status {
    Reader::open(path).unwrap().status().unwrap()
}

/// A folder's results, in order of name.
pub fn results_in(folder: &Path) -> Vec<PathBuf> {
    let listing = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> =
        listing.filter(|path| path.extension().is_some_and(|ending| ending == "h5")).collect();
    paths.sort();
    paths
}

/// Every numeric array of a file, widened without loss.
pub fn arrays(path: &Path) -> BTreeMap<String, Vec<f64>> {
    let mut groups = vec![
        hdf5::File::with_options()
            .with_fapl(|access| access.file_locking(false))
            .open(path)
            .unwrap()
            .as_group()
            .unwrap(),
    ];
    let mut arrays = BTreeMap::new();
    while let Some(group) = groups.pop() {
        groups.extend(group.groups().unwrap());
        for dataset in group.datasets().unwrap() {
            let values = match dataset.dtype().unwrap().to_descriptor().unwrap() {
                TypeDescriptor::VarLenUnicode => dataset
                    .read_raw::<VarLenUnicode>()
                    .unwrap()
                    .iter()
                    .flat_map(|text| text.bytes().map(f64::from))
                    .collect(),
                _ => dataset.read_raw().unwrap(),
            };
            arrays.insert(dataset.name(), values);
        }
    }
    assert!(arrays.len() > 3, "{} holds next to nothing", path.display());
    arrays
}

#[track_caller]
pub fn assert_same_bits(found: &Path, expected: &Path) {
    assert_agree(found, expected, 0.0);
}

/// Positions, counts and weights must be the same bits; sums over particles may differ by this share.
#[track_caller]
pub fn assert_agree(found: &Path, expected: &Path, rounding: f64) {
    assert_eq!(arrays(found).keys().collect::<Vec<_>>(), arrays(expected).keys().collect::<Vec<_>>());
    assert_includes(found, expected, rounding);
}

/// The same, where `found` may have further datasets.
#[track_caller]
pub fn assert_includes(found: &Path, expected: &Path, rounding: f64) {
    assert_eq!(status(found), status(expected));
    let found = arrays(found);
    for (name, expected) in &arrays(expected) {
        let rounding = if name == "/position" || name.starts_with("/weights") { 0.0 } else { rounding };
        let agree = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || (a - b).abs() < rounding * b.abs().max(1.0);
        assert!(found[name].len() == expected.len() && found[name].iter().zip(expected).all(agree), "{name} differs");
    }
}

#[track_caller]
pub fn assert_same_sweeps(found: &Path, expected: &Path) {
    let names = |folder| results_in(folder).iter().map(|path| path.file_name().unwrap().to_owned()).collect::<Vec<_>>();
    assert!(!names(expected).is_empty());
    assert_eq!(names(found), names(expected));
    names(found).iter().for_each(|name| assert_same_bits(&found.join(name), &expected.join(name)));
}

pub fn json(scratch: &Scratch, arguments: &str) -> serde_json::Value {
    serde_json::from_str(&scratch.succeed(&format!("{arguments} --json")).stdout).unwrap()
}
