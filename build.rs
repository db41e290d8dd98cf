//! Compiles every `kernels/**/*.cu` to a fatbin and lists them for `src/gpu/images.rs`.

#[path = "build/models.rs"]
mod models;
#[path = "build/nvcc.rs"]
mod nvcc;
#[path = "build/registers.rs"]
mod registers;

// The formula compiler, for the built-in models.
#[allow(dead_code, unused_imports)]
#[path = "src/dynamics/mod.rs"]
mod dynamics;
#[allow(dead_code, unused_imports)]
#[path = "src/error.rs"]
mod error;
#[allow(dead_code, unused_imports)]
#[path = "src/formula/mod.rs"]
mod formula;
#[allow(dead_code, unused_imports)]
#[path = "src/method/mod.rs"]
mod method;
#[allow(dead_code)]
#[path = "src/number.rs"]
mod number;
#[allow(dead_code, unused_imports)]
#[path = "src/random/mod.rs"]
mod random;
#[allow(dead_code, unused_imports)]
#[path = "src/settings/mod.rs"]
mod settings;

use nvcc::{Nvcc, Unit};
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// All that decides what a card is asked to do. A verdict on a card holds only for the digest of these.
const GPU_CODE: [&str; 6] =
    ["kernels", "src/gpu", "src/net/cuda", "src/particles/engine/cuda", "src/formula/cuda", "src/formula/loops"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    GPU_CODE.iter().for_each(|path| println!("cargo::rerun-if-changed={path}"));
    println!("cargo::rerun-if-changed=data");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let sources = files_under(Path::new("kernels"));
    let nvcc = Nvcc::find();
    let mut images = String::new();
    if let Some(nvcc) = &nvcc {
        let units: Vec<Unit> = sources
            .iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "cu"))
            .map(|path| Unit::of_file(path))
            .chain(models::units(&out))
            .collect();
        for (unit, image) in units.iter().zip(nvcc.compile_all(&units, &out)) {
            if nvcc.is_safe_to_launch(unit, &image) {
                writeln!(images, "({:?}, include_bytes!({image:?})),", unit.name)?;
            }
        }
    } else {
        println!("cargo::warning=nvcc was not found, so this build runs on the CPU alone; `make` installs it");
    }

    let folders: Vec<&Path> = nvcc.iter().flat_map(|nvcc| nvcc.library_homes.iter().map(PathBuf::as_path)).collect();
    let listing = format!(
        "/// Each compiled source's name and fatbin.\npub static IMAGES: &[(&str, &[u8])] = &[{images}];\n\
         /// The CUDA release that compiled them.\npub const TOOLKIT_VERSION: Option<(u32, u32)> = {:?};\n\
         pub(super) const TOOLKIT_FOLDERS: &[&str] = &{folders:?};\n",
        nvcc.as_ref().map(|nvcc| nvcc.version)
    );
    fs::write(out.join("images.rs"), listing)?;

    let mut kernels = DefaultHasher::new();
    for path in GPU_CODE.iter().flat_map(|path| files_under(Path::new(path))) {
        fs::read(path)?.hash(&mut kernels);
    }
    nvcc.map(|nvcc| nvcc.release).hash(&mut kernels);
    println!("cargo::rustc-env=LANGEVIN_KERNELS={:08x}", kernels.finish() as u32);
    Ok(())
}

/// Every file at or below a path.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    if folder.is_file() {
        return vec![folder.into()];
    }
    let mut entries: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|path| files_under(&path)).collect()
}
