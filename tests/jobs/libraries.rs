//! Drivers and toolkits as real machines have them: stubs, several versions at once, and pip's packages.

#[path = "../../build/registers.rs"]
mod registers;

use crate::common::{Ran, Scratch, binary, require_gpu};
use crate::support::shared_library;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A driver for CUDA `MAJOR`.4 with `CARDS` cards, none of which opens.
const DRIVER: &str = "
    int cuInit() { return CARDS ? 0 : 100; }
    int cuDriverGetVersion(int* version) { *version = MAJOR * 1000 + 40; return 0; }
    int cuDeviceGetCount(int* count) { *count = CARDS; return 0; }";

/// Like a toolkit's, it answers every call with CUDA_ERROR_STUB_LIBRARY.
const STUB: &str = "
    int cuInit() { return 34; }
    int cuDriverGetVersion() { return 34; }
    int cuDeviceGetCount() { return 34; }";

/// Like the real one, it needs its built-ins to be found by name. It calls itself `MAJOR`.77.
const NVRTC: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    int nvrtcVersion(int* major, int* minor) {
        char name[99];
        sprintf(name, "libnvrtc-builtins.so.%d.77", *major = MAJOR);
        *minor = 77;
        return dlopen(name, RTLD_NOW) ? 0 : 7;
    }"#;

const CUBLAS: &str =
    "int cublasGetVersion_v2(void* handle, int* version) { *version = MAJOR * 10000 + 7700; return 0; }";

/// Lets NVIDIA's libraries load only from the folder `HOME`, whatever else this machine has. The file `card` there
/// stands for the first card's device file.
const SEALED_LOADER: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <link.h>
    #include <string.h>
    void* dlopen(const char* name, int flags) {
        void* (*real)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
        int is_nvidias = name && (strstr(name, "libcu") || strstr(name, "libnvrtc"));
        if (is_nvidias && name[0] == '/' && !strstr(name, HOME)) return real("/nowhere", flags);
        struct link_map* library = real(name, flags);
        if (!library || !is_nvidias || strstr(library->l_name, HOME) || strstr(library->l_name, "/proc/")) return library;
        dlclose(library);
        return real("/nowhere", flags);
    }
    int open64(const char* name, int flags, int mode) {
        int (*real)(const char*, int, int) = dlsym(RTLD_NEXT, "open64");
        return real(strncmp(name, "/dev/nvidia", 11) ? name : HOME "card", flags, mode);
    }"#;

/// A machine that has only the libraries that a test gives it.
struct Machine(Scratch);

impl Machine {
    fn new() -> Self {
        let scratch = Scratch::new();
        shared_library(&scratch, "sealed.so", SEALED_LOADER, &[format!("-DHOME={:?}", scratch.path(""))]);
        Self(scratch)
    }

    fn library(&self, file: &str, source: &str, options: &str) {
        std::fs::create_dir_all(self.0.path(file).parent().unwrap()).unwrap();
        shared_library(&self.0, file, source, &shlex::split(options).unwrap());
    }

    fn driver(&self, major: u32, cards: u32) {
        self.library("driver/libcuda.so.1", DRIVER, &format!("-DMAJOR={major} -DCARDS={cards}"));
    }

    fn toolkit(&self, major: u32, nvrtc_folder: &str, cublas_folder: &str) {
        let named = |folder: &str, name: String, source: &str, options: &str| {
            self.library(&format!("{folder}/{name}"), source, &format!("-DMAJOR={major} -Wl,-soname,{name} {options}"));
        };
        named(nvrtc_folder, format!("libnvrtc-builtins.so.{major}.77"), "", "");
        named(nvrtc_folder, format!("libnvrtc.so.{major}"), NVRTC, "");
        named(cublas_folder, format!("libcublasLt.so.{major}"), "", "");
        let companion = self.0.path(&format!("{cublas_folder}/libcublasLt.so.{major}"));
        named(cublas_folder, format!("libcublas.so.{major}"), CUBLAS, &format!("-Wl,--no-as-needed {companion:?}"));
    }

    /// `langevin`, with the folders `first` and `driver` on the loader's path and nothing else in its environment.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split(' ')).current_dir(self.0.path("")).env_clear();
        command.env("HOME", self.0.path("home")).env("LD_PRELOAD", self.0.path("sealed.so"));
        command
            .env("LD_LIBRARY_PATH", std::env::join_paths(["first", "driver"].map(|name| self.0.path(name))).unwrap());
        command
    }

    /// What `doctor` says of one thing, after `change` to its command.
    fn finding(&self, fact: &str, change: impl Fn(&mut Command) -> &mut Command) -> String {
        let ran = Ran::of(change(&mut self.command("doctor --device cpu --json")));
        let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        report[fact].as_str().unwrap().into()
    }

    #[track_caller]
    fn assert_finds(&self, major: Option<u32>, change: impl Fn(&mut Command) -> &mut Command) {
        let expected = major.map_or("not found".into(), |major| format!("{major}.77"));
        let nvrtc = self.finding("nvrtc", &change);
        let cublas = self.finding("cublas", &change);
        assert!(nvrtc.starts_with(&expected), "NVRTC: {nvrtc}");
        assert_eq!(cublas.starts_with("not found"), major.is_none(), "cuBLAS: {cublas}");
    }
}

const SMALL: &str = "sample --particles 10 --steps 1 --force";

#[test]
fn a_stub_under_either_name_does_not_hide_the_driver() {
    let machine = Machine::new();
    machine.driver(12, 3);
    for name in ["libcuda.so", "libcuda.so.1"] {
        machine.library(&format!("first/{name}"), STUB, "-Wl,-soname,libcuda.so.1");
        assert_eq!(machine.finding("gpus_visible", |doctor| doctor), "3", "behind {name}");
    }
}

#[test]
fn a_job_that_is_meant_to_have_a_gpu_never_falls_to_the_cpu() {
    let machine = Machine::new();
    let run = |settings: &[(&str, &str)]| Ran::of(machine.command(SMALL).envs(settings.iter().copied()));
    machine.library("first/libcuda.so", STUB, "");
    run(&[]).exits(0).says("running on cpu");
    run(&[("SLURM_GPUS_ON_NODE", "0")]).exits(0).says("running on cpu");
    run(&[("SLURM_JOB_GPUS", "0")]).exits(1).says("Slurm gave this job a GPU").says("no NVIDIA driver");
    machine.0.write("card", "");
    run(&[]).exits(1).says("this machine has a GPU").says("--device cpu");
    run(&[("CUDA_VISIBLE_DEVICES", "")]).exits(0).says("running on cpu");
    machine.driver(13, 0);
    run(&[("CUDA_VISIBLE_DEVICES", "7"), ("SLURM_GPUS_ON_NODE", "1")]).exits(1).says("Slurm").says("sees no GPU");
    Ran::of(&mut machine.command(&format!("{SMALL} --device cpu"))).exits(0);
}

#[test]
fn libraries_newer_than_the_driver_are_never_loaded() {
    let machine = Machine::new();
    machine.driver(12, 0);
    machine.toolkit(13, "first", "first");
    for name in ["libnvrtc.so", "libcublas.so"] {
        std::os::unix::fs::symlink(format!("{name}.13"), machine.0.path("first").join(name)).unwrap();
    }
    machine.assert_finds(None, |doctor| doctor);
    machine.toolkit(12, "toolkit/lib64", "toolkit/lib64");
    machine.assert_finds(Some(12), |doctor| doctor.env("CUDA_HOME", machine.0.path("toolkit")));
    machine.driver(13, 0);
    machine.assert_finds(Some(13), |doctor| doctor.env("CUDA_HOME", machine.0.path("toolkit")));
    let named = machine.0.path("toolkit/lib64/libnvrtc.so.12");
    machine.assert_finds(Some(12), |doctor| doctor.env("LANGEVIN_NVRTC", &named));
}

#[test]
fn libraries_are_found_among_pips_packages() {
    let machine = Machine::new();
    let packages = "python/lib/python3.12/site-packages";
    machine.toolkit(12, &format!("{packages}/nvidia/cuda_nvrtc/lib"), &format!("{packages}/nvidia/cublas/lib"));
    machine.toolkit(13, &format!("{packages}/nvidia/cu13/lib"), &format!("{packages}/nvidia/cu13/lib"));
    let python = machine.0.path("python");
    machine.driver(12, 0);
    machine.assert_finds(None, |doctor| doctor);
    machine.assert_finds(Some(12), |doctor| doctor.env("VIRTUAL_ENV", &python));
    machine.driver(13, 0);
    for variable in ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"] {
        machine.assert_finds(Some(13), |doctor| doctor.env(variable, &python));
    }
    machine.assert_finds(Some(13), |doctor| doctor.env("PYTHONPATH", machine.0.path(packages)));
    machine.assert_finds(Some(13), |doctor| doctor.env("PATH", python.join("bin")));
    machine.assert_finds(Some(13), |doctor| doctor.arg0(python.join("bin/python")));
    std::fs::create_dir(machine.0.path("home")).unwrap();
    std::fs::rename(&python, machine.0.path("home/.local")).unwrap();
    machine.assert_finds(Some(13), |doctor| doctor);
}

/// Makes the real NVRTC know only sm_75 and sm_80, and refuse the rest as an old one does.
const OLD_NVRTC: &str = r#"
    #include <dlfcn.h>
    #include <string.h>
    int nvrtcGetNumSupportedArchs(int* count) { *count = 2; return 0; }
    int nvrtcGetSupportedArchs(int* known) { known[0] = 75, known[1] = 80; return 0; }
    int nvrtcCompileProgram(void* program, int count, const char** options) {
        int (*real)(void*, int, const char**) = dlsym(dlopen("libreal.so", RTLD_NOW), "nvrtcCompileProgram");
        return strstr(options[0], "_80") ? real(program, count, options) : 5;
    }"#;

#[test]
#[ignore = "needs a GPU"]
fn a_cuda_card_newer_than_nvrtc_runs_its_ptx() {
    require_gpu();
    let scratch = Scratch::new();
    langevin::internal::gpu::library::nvrtc().unwrap();
    let mut child = Command::new("true");
    langevin::internal::gpu::library::pass_on(&mut child);
    let real = child.get_envs().find(|(name, _)| *name == "LANGEVIN_NVRTC").and_then(|(_, file)| file).unwrap();
    let real = std::path::Path::new(real);
    let path = crate::faults::in_front_of(&scratch, real, "libnvrtc.so.12", OLD_NVRTC);
    let path = format!("{path}:{}", real.parent().unwrap().display());

    let command = "sample --device cuda:0 --particles 100 --steps 8 --keep all --average 'sin(3*x)'";
    scratch.succeed(&format!("{command} -o cubin.h5"));
    let mut old = scratch.command(&format!("{command} -o ptx.h5"));
    Ran::of(old.env("LD_LIBRARY_PATH", path).env("LANGEVIN_NVRTC", scratch.path("libnvrtc.so.12"))).exits(0);
    let positions = |name| crate::support::arrays(&scratch.path(name)).remove("/position").unwrap();
    let pairs = positions("ptx.h5").into_iter().zip(positions("cubin.h5"));
    assert_eq!(pairs.filter(|(ptx, cubin)| (ptx - cubin).abs() < 1e-4).count(), 100);
}

#[test]
fn a_kernel_with_fewer_registers_than_setmaxnreg_assumes_is_caught() {
    let source = "BOTH_WAYS(TILE, wgmma,  64, 4, 4,  8, 4, 168) \\\n TILE(wgmma, weights, 64, 4, 4, 8, 4, 128)";
    let entry = |kernel: &str, count: u32| {
        format!("ptxas info : Compiling entry function '{kernel}' for 'sm_90a'\nptxas info : Used {count} registers, ")
    };
    let check = |kernel, count| {
        let others = entry("wgmma_forward_64x4x4x8_4", 168) + &entry("describe_tiles", 28);
        registers::mismatches(source, &(entry(kernel, count) + &others)).concat()
    };
    assert_eq!(check("wgmma_weights_64x4x4x8_4", 128), "");
    assert!(check("wgmma_weights_64x4x4x8_4", 120).contains("has 120 registers, and setmaxnreg assumes 128"));
    assert!(check("wgmma_backward_64x4x4x8_4", 128).contains("assumes 168"));
    assert!(check("wgmma_backward_64x4x4x8_5", 168).contains("cannot be checked"));
    assert!(!registers::mismatches(source, "a report in another format").is_empty());
}
