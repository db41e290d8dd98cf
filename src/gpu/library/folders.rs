//! Where NVIDIA's libraries are on real machines, when the loader does not know.

use crate::gpu::images::TOOLKIT_FOLDERS;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static HOST_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders in which the Python that hosts the library finds its packages. Only the first call counts.
pub fn search_python_path(folders: Vec<PathBuf>) {
    HOST_PATH.set(folders).ok();
}

/// Where a driver may be when the loader's first answer is a stub.
pub fn of_drivers() -> impl Iterator<Item = PathBuf> {
    let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = [&debian, "/usr/lib64", "/usr/lib", "/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"].map(PathBuf::from);
    listed_in("LD_LIBRARY_PATH").chain(system)
}

/// Where `make install` puts the toolkit's libraries, then toolkits, then pip's packages. A host's own packages come
/// first, since a PyTorch that it imports later must make do with whichever library of that name is loaded.
pub fn of_libraries() -> impl Iterator<Item = PathBuf> {
    let installed = env::current_exe().ok().map(|binary| binary.with_file_name("../lib/langevin"));
    let toolkits = (["CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(listed_in))
        .chain(TOOLKIT_FOLDERS.iter().map(PathBuf::from))
        .chain([PathBuf::from("/usr/local/cuda")])
        .chain(listed_in("CONDA_PREFIX"))
        .flat_map(|home| [home.join("lib64"), home.join("lib")]);
    let hosts = in_packages(HOST_PATH.get().into_iter().flatten().cloned());
    hosts.chain(installed).chain(toolkits).chain(in_packages(site_packages()))
}

/// CUDA 13's packages share `nvidia/cu13`, and each of CUDA 12's has a folder of its own.
fn in_packages(sites: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    sites.flat_map(|site| starting_with(&site.join("nvidia"), "")).map(|package| package.join("lib"))
}

/// Those of this program, which may be Python, of the active environment, of the user, and of each Python on the PATH.
fn site_packages() -> impl Iterator<Item = PathBuf> {
    // A virtual environment's Python is a link out of it, so only the name that it was called by tells where it is.
    let program = env::args_os().next().map(PathBuf::from).into_iter().chain(env::current_exe());
    let user = listed_in("PYTHONUSERBASE").chain(env::home_dir().map(|home| home.join(".local"))).take(1);
    let prefixes = (program.filter_map(|program| above_bin(program.parent()?)))
        .chain(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(listed_in))
        .chain(user)
        .chain(listed_in("PATH").filter_map(|folder| above_bin(&folder)));
    let versions = prefixes.flat_map(|prefix| starting_with(&prefix.join("lib"), "python3"));
    let sites = versions.flat_map(|version| [version.join("site-packages"), version.join("dist-packages")]);
    listed_in("PYTHONPATH").chain(sites)
}

fn above_bin(folder: &Path) -> Option<PathBuf> {
    folder.parent().filter(|_| folder.ends_with("bin")).map(PathBuf::from)
}

fn listed_in(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| !folder.as_os_str().is_empty())
}

/// A folder's entries whose names start with `prefix`, in the same order in every process.
pub fn starting_with(folder: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter()
}
