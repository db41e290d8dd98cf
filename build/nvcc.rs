//! Finding and running the CUDA compiler.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

/// Where `make` installs NVIDIA's wheels.
const OWN_TOOLKIT: &str = ".tools/cuda/nvidia/cu13";

/// Machine code for Ampere, Ada and Hopper, and PTX for later cards.
const PORTABLE: &[&str] = &["arch=compute_80,code=[sm_80,sm_89,compute_80]", "arch=compute_90a,code=sm_90a"];
const HOPPER_ONLY: &[&str] = &["arch=compute_90a,code=sm_90a"];

pub struct Nvcc {
    program: PathBuf,
    pub version: (u32, u32),
    /// Toolkits in which the binary may look for NVRTC and cuBLAS.
    pub library_homes: Vec<PathBuf>,
}

/// One source to compile.
pub struct Unit {
    pub name: String,
    pub source: PathBuf,
}

impl Unit {
    /// `kernels/net/loss.cu` is named `net/loss`.
    pub fn of_file(path: &Path) -> Self {
        let name = path.strip_prefix("kernels").unwrap_or(path).with_extension("");
        Self { name: name.to_string_lossy().into(), source: path.into() }
    }

    fn targets(&self) -> &'static [&'static str] {
        if self.name.ends_with("_sm90a") { HOPPER_ONLY } else { PORTABLE }
    }
}

impl Nvcc {
    /// The compiler that `NVCC` names, or else the user's own toolkit, or else ours.
    pub fn find() -> Option<Self> {
        println!("cargo::rerun-if-env-changed=NVCC");
        println!("cargo::rerun-if-env-changed=CUDA_HOME");
        let own = env::current_dir().ok()?.join(OWN_TOOLKIT);
        let candidates: Vec<PathBuf> = match env::var_os("NVCC") {
            Some(named) if Path::new(&named).components().count() > 1 => vec![named.into()],
            named => {
                let name = named.unwrap_or("nvcc".into());
                let homes = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin"));
                let path = env::var_os("PATH").unwrap_or_default();
                let last = ["/usr/local/cuda/bin".into(), own.join("bin")];
                homes.into_iter().chain(env::split_paths(&path)).chain(last).map(|folder| folder.join(&name)).collect()
            }
        };
        candidates.iter().find_map(|program| Self::at(program.canonicalize().ok()?, &own))
    }

    fn at(program: PathBuf, own: &Path) -> Option<Self> {
        let banner = String::from_utf8(Command::new(&program).arg("--version").output().ok()?.stdout).ok()?;
        let (major, minor) = banner.split("release ").nth(1)?.split(',').next()?.split_once('.')?;
        let version = (major.parse().ok()?, minor.parse().ok()?);
        if version < (12, 0) {
            println!(
                "cargo::warning={} is CUDA {major}.{minor}, and the kernels need 12.0 or later",
                program.display()
            );
            return None;
        }
        let library_homes = vec![program.parent()?.parent()?.into(), own.into()];
        Some(Self { program, version, library_homes })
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
        command.args(unit.targets().iter().map(|target| format!("-gencode={target}")));

        let (mut inputs, mut hasher) = (BTreeMap::new(), DefaultHasher::new());
        read_with_includes(&unit.source, &mut inputs);
        (format!("{command:?}"), self.version, Vec::from_iter(inputs.values())).hash(&mut hasher);
        command.arg(&unit.source).arg("-o").arg(image);
        let (stamp_path, stamp) = (image.with_extension("stamp"), hasher.finish().to_string());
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
                let complaint = format!("{}, {kernel}: {}", unit.name, line.trim());
                // Another release allocates registers differently, and a slower kernel is better than none.
                assert!(self.version != (13, 0), "{complaint}");
                println!("cargo::warning={complaint}");
            }
        }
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
