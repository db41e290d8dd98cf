//! Compiling generated source at run time, against the headers under `kernels/`.

use crate::error::{Context, Error, Result};
use cudarc::nvrtc::{result, sys};
use include_dir::{Dir, File, include_dir};
use std::ffi::{CStr, CString, c_char};

static KERNELS: Dir = include_dir!("$CARGO_MANIFEST_DIR/kernels");

/// NVRTC's own version.
pub fn version() -> Result<(i32, i32)> {
    super::library::nvrtc()?;
    let mut major = 0;
    let mut minor = 0;
    // SAFETY: the call only writes the two numbers.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result().or_failed("NVRTC")?;
    Ok((major, minor))
}

/// Code for a card of this compute capability.
///
/// It is a cubin, which unlike PTX loads on a driver older than the compiler. A card that NVRTC does not know gets PTX
/// for the nearest architecture below it, which the card's driver compiles.
pub fn compile(source: &str, (major, minor): (i32, i32)) -> Result<Vec<u8>> {
    let card = 10 * major + minor;
    let nearest = architectures()?.into_iter().filter(|known| *known <= card).max().unwrap_or(card);
    let as_ptx = nearest != card;
    let target = if as_ptx { format!("compute_{nearest}") } else { format!("sm_{card}") };
    let _range = super::range("compile formulas");
    let text = |bytes: &[u8]| CString::new(bytes).or_failed("NVRTC");
    let headers = headers(&KERNELS);
    let names =
        headers.iter().map(|file| text(file.path().as_os_str().as_encoded_bytes())).collect::<Result<Vec<_>>>()?;
    let contents = headers.iter().map(|file| text(file.contents())).collect::<Result<Vec<_>>>()?;
    let pointers = |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).collect::<Vec<*const c_char>>();
    let source = text(source.as_bytes())?;
    let options = [format!("--gpu-architecture={target}"), "--std=c++17".into(), "-lineinfo".into()];

    let mut program = std::ptr::null_mut();
    // SAFETY: every string outlives the program, which is destroyed once; buffers have the sizes that NVRTC gave.
    unsafe {
        let contents = pointers(&contents);
        let names = pointers(&names);
        sys::nvrtcCreateProgram(
            &mut program,
            source.as_ptr(),
            c"model.cu".as_ptr(),
            names.len() as i32,
            contents.as_ptr(),
            names.as_ptr(),
        )
        .result()
        .or_failed("NVRTC")?;
        let code = result::compile_program(program, &options).and_then(|()| {
            if as_ptx {
                return result::get_ptx(program).map(bytemuck::cast_vec);
            }
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut cubin = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
        });
        let code = code.map_err(|cause| {
            let log =
                result::get_program_log(program).map(|log| CStr::from_ptr(log.as_ptr()).to_string_lossy().into_owned());
            Error::Failed(format!("NVRTC could not compile for {target} ({:?}):\n{}", cause.0, log.unwrap_or_default()))
        });
        result::destroy_program(program).or_failed("NVRTC")?;
        code
    }
}

/// The compute capabilities that NVRTC knows, such as 80 and 90.
fn architectures() -> Result<Vec<i32>> {
    super::library::nvrtc()?;
    let mut count = 0;
    // SAFETY: the first call only writes the count, and the second that many numbers.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result().or_failed("NVRTC")?;
        let mut known = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result().or_failed("NVRTC")?;
        Ok(known)
    }
}

fn headers(folder: &'static Dir) -> Vec<&'static File<'static>> {
    let own = folder.files().filter(|file| file.path().extension().is_some_and(|ending| ending == "cuh"));
    own.chain(folder.dirs().flat_map(headers)).collect()
}
