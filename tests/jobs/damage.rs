//! A file whose stored numbers have changed is never taken for a sound one.

use crate::common::{Ran, Scratch};
use crate::support::*;
use std::fs;
use std::path::Path;

/// The first, a middle and the last byte of every stored chunk of every array.
fn places_in_arrays(path: &Path) -> Vec<usize> {
    let mut groups = vec![hdf5::File::open(path).unwrap().as_group().unwrap()];
    let mut places = Vec::new();
    while let Some(group) = groups.pop() {
        groups.extend(group.groups().unwrap());
        for dataset in group.datasets().unwrap().iter().filter(|dataset| dataset.storage_size() > 0) {
            let is_text = dataset.dtype().unwrap().is::<hdf5::types::VarLenUnicode>();
            assert!(is_text || dataset.is_chunked(), "{} has no checksum", dataset.name());
            for chunk in (0..dataset.num_chunks().unwrap_or(0)).map(|index| dataset.chunk_info(index).unwrap()) {
                places.extend([0, chunk.size / 2, chunk.size - 1].map(|offset| (chunk.addr + offset) as usize));
            }
        }
    }
    places
}

fn place_of(bytes: &[u8], wanted: &[u8]) -> usize {
    bytes.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

#[test]
fn a_flipped_bit_in_any_array_is_found() {
    let scratch = Scratch::new();
    // The positions take several chunks.
    scratch.succeed("sample ring --device cpu --particles 150001 --steps 2 --average r=x[0] -o sample.h5");
    scratch.succeed(&format!("train --device cpu {TINY_NET} --batch 4 --steps 2 --record-batches -o train.h5"));
    for name in ["sample.h5", "train.h5"] {
        let mut bytes = fs::read(scratch.path(name)).unwrap();
        let places = places_in_arrays(&scratch.path(name));
        assert!(places.len() > 30);
        scratch.open(name).verify().unwrap();
        for (count, place) in places.into_iter().enumerate() {
            bytes[place] ^= 1 << (count % 8);
            scratch.write("flipped.h5", &bytes);
            let cause = scratch.open("flipped.h5").verify().unwrap_err().to_string();
            assert!(cause.contains("flipped.h5 is damaged"), "{cause}");
            bytes[place] ^= 1 << (count % 8);
        }
    }
}

#[test]
fn every_command_refuses_a_damaged_file_and_leaves_it() {
    let scratch = Scratch::new();
    let seed = 0x1234_5678_9abc_u64;
    let train = format!("train --device cpu {TINY_NET} --batch 4 --seed {seed}");
    scratch.succeed(&format!("{train} --steps 2 -o sound.h5"));
    let sound = fs::read(scratch.path("sound.h5")).unwrap();
    let weights: Vec<f32> = scratch.open("sound.h5").array("weights/fc1.weight").unwrap();
    let places = [
        place_of(&sound, bytemuck::cast_slice(&weights[..8])),
        place_of(&sound, &seed.to_le_bytes()),
        place_of(&sound, b"step_size = 0.01") + 15,
    ];
    let readers = ["show", "plot", "noise", &format!("{train} --steps 4 -o"), &format!("{train} --steps 1 --init")];
    for place in places {
        let mut bytes = sound.clone();
        bytes[place] ^= 2;
        scratch.write("run.h5", &bytes);
        readers.iter().for_each(|command| scratch.refuses(&format!("{command} run.h5"), "damaged"));
        assert!(fs::read(scratch.path("run.h5")).unwrap() == bytes);
    }
}

/// As NFS does when another machine replaces the file: the first to be read goes stale, and `next.h5` takes its place.
const STALE_HANDLE: &str = r#"
    #define _GNU_SOURCE
    #include <errno.h>
    #include <stdio.h>
    #include <sys/stat.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    ssize_t pread(int file, void *bytes, size_t count, off_t offset) {
        struct stat about;
        if (offset > 1000) rename("next.h5", "run.h5");
        if (fstat(file, &about) == 0 && about.st_nlink == 0) return errno = ESTALE, -1;
        return syscall(SYS_pread64, file, bytes, count, offset);
    }
    ssize_t pread64(int file, void *bytes, size_t count, off64_t offset) { return pread(file, bytes, count, offset); }
"#;

#[test]
fn a_file_that_is_replaced_under_its_reader_is_read_again_and_not_called_damaged() {
    let scratch = Scratch::new();
    shared_library(&scratch, "stale.so", STALE_HANDLE, &[]);
    let read = |command: &str| {
        for (seed, name) in [(1, "run"), (2, "next")] {
            scratch
                .succeed(&format!("sample --device cpu --particles 10 --steps 1 --seed {seed} --force -o {name}.h5"));
        }
        Ran::of(scratch.command(command).env("LD_PRELOAD", scratch.path("stale.so")))
    };
    assert!(read("show run.h5 --json").exits(0).stdout.contains("\"seed\": 2"));
    read("sample --device cpu --init run.h5").exits(1).says("cannot read run.h5: Stale file handle");
}
