//! Built-in models as sources for nvcc.
//!
//! Each is compiled as `sample` runs it by default. The binary prints the same source and finds the image by its hash;
//! parameters, the step size and the start are arguments, so changing those needs no NVRTC either.

use crate::dynamics::{Dynamics, Start};
use crate::formula::ModelFile;
use crate::formula::cuda::KernelSource;
use crate::nvcc::Unit;
use std::error::Error;
use std::fs;
use std::path::Path;

/// Writes the generated sources under `out`.
pub fn units(out: &Path) -> Vec<Unit> {
    let files = crate::files_under(Path::new("data/models"));
    let models = files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "toml"));
    models.filter_map(|path| unit(path, out).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))).collect()
}

/// A finite sum has no unit: its kernel depends on the method. Nor has a model with arrays, whose kernel depends on
/// the card's shared memory.
fn unit(path: &Path, out: &Path) -> Result<Option<Unit>, Box<dyn Error>> {
    let file = ModelFile::parse(&fs::read_to_string(path)?)?;
    if file.data.is_some() {
        return Ok(None);
    }
    let definition = file.resolve(Vec::new())?;
    if definition.keeps_arrays {
        return Ok(None);
    }
    let program = Dynamics::plain(&definition, 1.0).program(&Start::Point(vec![0.0; definition.file.dimension]))?;
    let code = KernelSource::new(&program, "f32");
    let source = out.join(path.file_name().unwrap_or_default()).with_extension("cu");
    fs::write(&source, &code.text)?;
    Ok(Some(Unit { name: code.image_name(), source }))
}
