//! Finding and running the CUDA compiler.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

/// Where `make` installs the toolkit of each major version.
const OWN_TOOLKITS: [(u32, &str); 2] = [(13, ".tools/cuda/nvidia/cu13"), (12, ".tools/cuda-12")];
/// Its first line is the newest major version that the driver takes, if `make` could tell.
const SET_UP_RECORD: &str = ".tools/toolkit";

/// Machine code for Ampere, Ada and Hopper, and PTX for later cards.
const PORTABLE: &[&str] = &["arch=compute_80,code=[sm_80,sm_89,compute_80]", "arch=compute_90a,code=sm_90a"];
const HOPPER_ONLY: &[&str] = &["arch=compute_90a,code=sm_90a"];

pub struct Nvcc {
    program: PathBuf,
    /// The one that came with our own toolkit, if any did.
    host_compiler: Option<PathBuf>,
    pub version: (u32, u32),
    /// The version in full, with its patch number.
    pub release: String,
    /// Toolkits in which the binary may look for NVRTC and cuBLAS.
    pub library_homes: Vec<PathBuf>,
}

/// One source to compile.
pub struct Unit {
    pub name: String,
    pub source: PathBuf,
}

impl Unit {
    /// `kernels/net/update.cu` is named `net/update`.
    pub fn of_file(path: &Path) -> Self {
        let name = path.strip_prefix("kernels").unwrap_or(path).with_extension("");
        Self { name: name.to_string_lossy().into(), source: path.into() }
    }

    fn targets(&self) -> &'static [&'static str] {
        if self.name.ends_with("_sm90a") { HOPPER_ONLY } else { PORTABLE }
    }
}

impl Nvcc {
    /// The compiler that `NVCC` names, or else the user's own toolkit, or else ours. `scripts/set-up.sh` looks in the
    /// same order.
    pub fn find() -> Option<Self> {
        println!("cargo::rustc-check-cfg=cfg(has_nvcc)");
        println!("cargo::rerun-if-env-changed=NVCC");
        println!("cargo::rerun-if-env-changed=CUDA_HOME");
        let root = env::current_dir().ok()?;
        let limit = fs::read_to_string(SET_UP_RECORD).ok().and_then(|record| record.lines().next()?.parse().ok());
        let limit = limit.unwrap_or(u32::MAX);
        let own = OWN_TOOLKITS.iter().filter(|(major, _)| *major <= limit).map(|(_, home)| root.join(home));
        let own: Vec<PathBuf> = own.collect();
        let named = env::var_os("NVCC").filter(|named| !named.is_empty());
        let candidates: Vec<PathBuf> = match &named {
            Some(named) if Path::new(named).components().count() > 1 => vec![named.into()],
            _ => {
                let name = named.clone().unwrap_or("nvcc".into());
                let homes = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin"));
                let path = env::var_os("PATH").unwrap_or_default();
                let last = [PathBuf::from("/usr/local/cuda")].into_iter().chain(own.clone());
                let folders = homes.into_iter().chain(env::split_paths(&path)).chain(last.map(|home| home.join("bin")));
                folders.map(|folder| folder.join(&name)).collect()
            }
        };
        let majors = 12..=if named.is_some() { u32::MAX } else { limit };
        let found = candidates.iter().find_map(|path| Some((path, Self::at(path, &majors, &own)?)));

        // Loading a toolkit's module may change nothing but the PATH. Watching it costs a rebuild whenever it changes,
        // which we spare those who use our toolkit: for them, `make` notices another.
        if found.as_ref().is_none_or(|(path, _)| !own.iter().any(|home| path.starts_with(home))) {
            println!("cargo::rerun-if-env-changed=PATH");
        }
        let (path, nvcc) = found?;
        println!("cargo::rerun-if-changed={}", path.display());
        nvcc.announce();
        Some(nvcc)
    }

    /// Tells the tests in `src/gpu/mirror.rs` which compiler to confirm their layouts with.
    fn announce(&self) {
        println!("cargo::rustc-cfg=has_nvcc");
        println!("cargo::rustc-env=LANGEVIN_BUILD_NVCC={}", self.program.display());
        if let Some(compiler) = &self.host_compiler {
            println!("cargo::rustc-env=LANGEVIN_BUILD_HOST_COMPILER={}", compiler.display());
        }
    }

    fn at(path: &Path, majors: &RangeInclusive<u32>, own: &[PathBuf]) -> Option<Self> {
        let program = path.canonicalize().ok()?;
        let banner = String::from_utf8(Command::new(&program).arg("--version").output().ok()?.stdout).ok()?;
        let release = banner.split("release ").nth(1)?.lines().next()?.to_owned();
        let (major, minor) = release.split(',').next()?.split_once('.')?;
        let version = (major.parse().ok()?, minor.parse().ok()?);
        if !majors.contains(&version.0) {
            let reason = if version.0 < 12 { "the kernels need 12.0 or later" } else { "the driver is older" };
            println!("cargo::warning={} is passed over: it is CUDA {major}.{minor}, and {reason}", program.display());
            return None;
        }
        // The binary may outlive the checkout, whose place somebody else could then take.
        let lasting = own.iter().filter_map(|home| home.canonicalize().ok());
        let library_homes = [program.parent()?.parent()?.into()].into_iter().chain(lasting).collect();
        let host_compiler = own.iter().find(|home| path.starts_with(home)).map(|home| home.join("bin/g++"));
        let host_compiler = host_compiler.filter(|compiler| compiler.exists());
        Some(Self { program, host_compiler, version, release, library_homes })
    }

    /// Compiles the units that changed, in parallel, and returns every unit's fatbin.
    pub fn compile_all(&self, units: &[Unit], out: &Path) -> Vec<PathBuf> {
        let image = |unit: &Unit| out.join(format!("{}.fatbin", unit.name.replace('/', "-")));
        let waiting = Mutex::new(units.iter());
        let workers = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
        thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(|| {
                    while let Some(unit) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
                        self.compile(unit, &image(unit));
                    }
                });
            }
        });
        units.iter().map(image).collect()
    }

    fn compile(&self, unit: &Unit, image: &Path) {
        let mut command = Command::new(&self.program);
        command.args([
            "--fatbin",
            "-std=c++17",
            "-O3",
            "-lineinfo",
            "-Ikernels",
            "-Xptxas=-v",
            "-Xfatbin=-compress-all",
        ]);
        command.args(self.host_compiler.iter().map(|compiler| format!("-ccbin={}", compiler.display())));
        command.args(unit.targets().iter().map(|target| format!("-gencode={target}")));

        let mut inputs = BTreeMap::new();
        let mut hasher = DefaultHasher::new();
        read_with_includes(&unit.source, &mut inputs);
        (format!("{command:?}"), self.version, Vec::from_iter(inputs.values())).hash(&mut hasher);
        command.arg(&unit.source).arg("-o").arg(image);
        let stamp_path = image.with_extension("stamp");
        let stamp = hasher.finish().to_string();
        if fs::read_to_string(&stamp_path).is_ok_and(|previous| previous == stamp) {
            return;
        }

        fs::remove_file(&stamp_path).ok();
        let output = command.output().expect("nvcc runs");
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "nvcc failed on {}:\n{report}", unit.source.display());
        fs::write(image.with_extension("ptxas.txt"), report.as_bytes()).expect("OUT_DIR is writable");
        self.check_report(unit, &report);
        fs::write(stamp_path, stamp).expect("OUT_DIR is writable");
    }

    /// ptxas mentions spills and serialised wgmma only in passing, and either costs much of a kernel's speed.
    fn check_report(&self, unit: &Unit, report: &str) {
        let mut kernel = "";
        for line in report.lines() {
            kernel = line.split_once("Compiling entry function ").map_or(kernel, |(_, name)| name);
            let spills = line.contains("bytes spill") && !line.contains(" 0 bytes spill stores, 0 bytes spill loads");
            if spills || line.contains("(C75") || line.contains("warning") {
                self.complain(&format!("{}, {kernel}: {}", unit.name, line.trim()));
            }
        }
    }

    /// False if a compiled unit would hang a card. The build then leaves it out, and the next family takes its work.
    pub fn is_safe_to_launch(&self, unit: &Unit, image: &Path) -> bool {
        let read = |path: &Path| fs::read_to_string(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
        let mismatches = crate::registers::mismatches(&read(&unit.source), &read(&image.with_extension("ptxas.txt")));
        for mismatch in &mismatches {
            self.complain(&format!("{} is left out of this build: {mismatch}", unit.name));
        }
        mismatches.is_empty()
    }

    /// The kernels are written for CUDA 13.0. Another release allocates registers differently, and there a slower
    /// build is better than none.
    fn complain(&self, complaint: &str) {
        assert!(self.version != (13, 0), "{complaint}");
        println!("cargo::warning={complaint}");
    }
}

/// Every `#include "…"` is relative to `kernels/`.
fn read_with_includes(path: &Path, found: &mut BTreeMap<PathBuf, String>) {
    if found.contains_key(path) {
        return;
    }
    let text = fs::read_to_string(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    found.insert(path.into(), text.clone());
    for name in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next()) {
        read_with_includes(&Path::new("kernels").join(name), found);
    }
}
