//! Telling cudarc which file to use.
//!
//! cudarc takes no path. It asks the loader for a bare name such as `libcuda.so`, which on many machines is a stub or
//! belongs to another toolkit. The loader answers first with a loaded library of that name, and looks for symbols in a
//! library's dependencies too. So we load an empty library that has the bare name and depends on the file we chose.

use libc::{PF_R, PF_W, PT_DYNAMIC, PT_GNU_STACK, PT_LOAD};
use libloading::os::unix::Library;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// From now on, opening `name` gives the symbols of `target`.
pub fn register(name: &str, target: &Path) -> Option<()> {
    let mut header = [0; 64];
    File::open(target).ok()?.read_exact(&mut header).ok()?;
    // SAFETY: the name is a C string. The C library has no wrapper for this call before glibc 2.27.
    let descriptor = unsafe { libc::syscall(libc::SYS_memfd_create, c"alias".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor as i32) })?;
    file.write_all(&empty_library(header, name, target)).ok()?;
    // SAFETY: it has no initialisers of its own, and its dependency is already loaded.
    let library = unsafe { Library::new(format!("/proc/self/fd/{descriptor}")) }.ok()?;
    // The loader knows it by that path too, so the descriptor must never be another file's.
    std::mem::forget((library, file));
    Some(())
}

/// A little-endian ELF64 shared object with no symbols. `header` is that of any library for this machine.
fn empty_library(mut header: [u8; 64], name: &str, dependency: &Path) -> Vec<u8> {
    const SEGMENTS: u64 = 64;
    const DYNAMIC: u64 = SEGMENTS + 3 * 56;
    const HASH_TABLE: u64 = DYNAMIC + 8 * 16;
    const SYMBOLS: u64 = HASH_TABLE + 16;
    const STRINGS: u64 = SYMBOLS + 24;
    let strings = [b"\0", name.as_bytes(), b"\0", dependency.as_os_str().as_bytes(), b"\0"].concat();

    header[24..48].copy_from_slice(bytemuck::bytes_of(&[0, SEGMENTS, 0])); // e_entry, e_phoff, e_shoff
    header[56..].copy_from_slice(bytemuck::bytes_of(&[3u16, 0, 0, 0])); // e_phnum, and no sections
    let segment = |kind: u32, start: u64, size: u64, alignment: u64| {
        [u64::from(kind) | u64::from(PF_R | PF_W) << 32, start, start, start, size, size, alignment]
    };
    let segments = [
        segment(PT_LOAD, 0, STRINGS + strings.len() as u64, 1 << 16),
        segment(PT_DYNAMIC, DYNAMIC, HASH_TABLE - DYNAMIC, 8),
        segment(PT_GNU_STACK, 0, 0, 16),
    ];
    let dynamic = [
        [14, 1],                    // DT_SONAME
        [1, name.len() as u64 + 2], // DT_NEEDED
        [4, HASH_TABLE],            // DT_HASH
        [5, STRINGS],               // DT_STRTAB
        [10, strings.len() as u64], // DT_STRSZ
        [6, SYMBOLS],               // DT_SYMTAB
        [11, 24],                   // DT_SYMENT
        [0, 0],                     // DT_NULL
    ];
    let one_empty_bucket = [1u32, 1, 0, 0];
    let null_symbol = [0u8; 24];
    [
        &header,
        bytemuck::bytes_of(&segments),
        bytemuck::bytes_of(&dynamic),
        bytemuck::bytes_of(&one_empty_bucket),
        &null_symbol,
        &strings,
    ]
    .concat()
}
