//! Choosing and loading the driver, NVRTC and cuBLAS. Each must be loaded here before cudarc calls it.

mod alias;
mod folders;

pub use folders::search_python_path;

use super::TOOLKIT_VERSION;
use crate::error::{Context, Error, Result};
use libloading::os::unix::Library;
use std::env;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// A library of the CUDA toolkit, which is loaded when it is first needed.
struct ToolkitLibrary {
    name: &'static str,
    /// A library that it opens by name, and that must come from the same folder.
    companion: &'static str,
    /// The environment variable that may name its file.
    setting: &'static str,
    description: &'static str,
    package: &'static str,
    file: OnceLock<Option<PathBuf>>,
}

static NVRTC: ToolkitLibrary = ToolkitLibrary {
    name: "libnvrtc.so",
    companion: "libnvrtc-builtins.so",
    setting: "LANGEVIN_NVRTC",
    description: "NVRTC (libnvrtc), which compiles formulas for the GPU,",
    package: "nvidia-cuda-nvrtc",
    file: OnceLock::new(),
};

static CUBLAS: ToolkitLibrary = ToolkitLibrary {
    name: "libcublas.so",
    companion: "libcublasLt.so",
    setting: "LANGEVIN_CUBLAS",
    description: "cuBLAS (libcublas), which f32 training needs,",
    package: "nvidia-cublas",
    file: OnceLock::new(),
};

/// The file of the NVIDIA driver, if this machine has one. A toolkit's stub is passed over.
pub fn driver() -> Option<&'static Path> {
    static FILE: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let behind_a_stub = folders::of_drivers().map(|folder| folder.join("libcuda.so.1"));
        let files = ["libcuda.so.1".into()].into_iter().chain(behind_a_stub).chain(["libcuda.so".into()]);
        let library = files.filter_map(|file: PathBuf| open(&file)).find(is_a_real_driver)?;
        keep_as("libcuda.so", library)
    };
    FILE.get_or_init(find).as_deref()
}

/// The newest CUDA version that the driver supports, if there is a driver.
pub fn driver_version() -> Option<(u32, u32)> {
    driver()?;
    let mut version = 0;
    // SAFETY: the library is loaded, and the call only writes `version`.
    unsafe { cudarc::driver::sys::cuDriverGetVersion(&mut version) };
    Some((version as u32 / 1000, version as u32 % 1000 / 10))
}

/// Makes sure that NVRTC can be called.
pub fn nvrtc() -> Result<()> {
    NVRTC.load()
}

/// Makes sure that cuBLAS can be called.
pub fn cublas() -> Result<()> {
    CUBLAS.load()
}

/// cuBLAS's own version, such as `13.0.2`.
pub fn cublas_version() -> Result<String> {
    cublas()?;
    let mut version = 0;
    // SAFETY: this call needs no handle, and only writes `version`.
    unsafe { cudarc::cublas::sys::cublasGetVersion_v2(std::ptr::null_mut(), &mut version) }
        .result()
        .or_failed("cuBLAS")?;
    Ok(format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100))
}

/// Makes a child process use the very NVRTC and cuBLAS that this one has loaded so far.
pub fn pass_on(child: &mut Command) {
    for library in [&NVRTC, &CUBLAS] {
        if let Some(Some(file)) = library.file.get() {
            child.env(library.setting, file);
        }
    }
}

impl ToolkitLibrary {
    fn load(&self) -> Result<()> {
        let named = env::var_os(self.setting).map(PathBuf::from);
        let find = || match &named {
            Some(file) => self.open_with_companion(file),
            None => self.search(),
        };
        if self.file.get_or_init(|| keep_as(self.name, find()?)).is_some() {
            return Ok(());
        }
        let Self { description, package, setting, .. } = self;
        if let Some(file) = named {
            return Err(Error::Failed(format!("{description} does not load from {setting}={}", file.display())));
        }
        let major = newest_usable_major();
        let suffix = if major <= 12 { "-cu12" } else { &format!("=={major}.*") };
        Err(Error::Failed(format!(
            "{description} was not found for CUDA {major}; `pip install '{package}{suffix}'` in the active Python \
             environment, or put a toolkit's library folder in LD_LIBRARY_PATH, or pass --device cpu"
        )))
    }

    /// Only names with a version are tried: the bare name may be a stub, or too new for the driver.
    fn search(&self) -> Option<Library> {
        let names: Vec<String> =
            (12..=newest_usable_major()).rev().map(|major| format!("{}.{major}", self.name)).collect();
        let in_folders = || {
            let mut files = folders::of_libraries().flat_map(|folder| names.iter().map(move |name| folder.join(name)));
            files.find_map(|file| self.open_with_companion(&file))
        };
        names.iter().find_map(|name| open(Path::new(name))).or_else(in_folders)
    }

    /// A library that was opened by its path is found by name afterwards.
    fn open_with_companion(&self, file: &Path) -> Option<Library> {
        file.exists().then_some(())?;
        let major = file.file_name()?.to_str()?.split('.').nth(2).unwrap_or_default();
        let companion = folders::starting_with(file.parent()?, &format!("{}.{major}", self.companion)).next();
        let companion = companion.and_then(|companion| open(&companion));
        let library = open(file)?;
        std::mem::forget(companion);
        Some(library)
    }
}

/// The libraries of a later CUDA load beside an earlier driver, but nothing that they make runs on it.
fn newest_usable_major() -> u32 {
    driver_version().or(TOOLKIT_VERSION).map_or(13, |(major, _)| major)
}

fn open(file: &Path) -> Option<Library> {
    // SAFETY: NVIDIA's libraries have no unsound initialisers.
    unsafe { Library::new(file) }.ok()
}

/// A stub fails every call, even this one, which a driver answers before it has started.
fn is_a_real_driver(library: &Library) -> bool {
    // SAFETY: this is the function's signature, and it only writes the number.
    unsafe {
        let version = library.get::<unsafe extern "C" fn(&mut i32) -> u32>(b"cuDriverGetVersion");
        version.is_ok_and(|version| version(&mut 0) == 0)
    }
}

/// Keeps a library loaded for good, as the one that cudarc gets when it asks for `name`. Returns its file.
fn keep_as(name: &str, library: Library) -> Option<PathBuf> {
    /// The start of the loader's `link_map`.
    #[repr(C)]
    struct LinkMap {
        address: usize,
        file: *const c_char,
    }
    let mut map: *const LinkMap = std::ptr::null();
    // SAFETY: the handle is never closed, so the loader's record of it stays.
    let file = unsafe {
        libc::dlinfo(library.into_raw(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        PathBuf::from(OsStr::from_bytes(CStr::from_ptr(map.as_ref()?.file).to_bytes()))
    };
    alias::register(name, &file).map(|()| file)
}
