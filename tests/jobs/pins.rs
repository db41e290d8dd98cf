//! What users of release 0.1.0 have: the names, identities and bits of a spread of runs. `pins.toml` holds what that
//! release gave, so a pin changes only with a fix that the changelog names.

use crate::common::{self, Scratch};
use crate::support::*;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

#[derive(Deserialize)]
struct Pins {
    files: BTreeMap<String, String>,
    runs: Vec<Run>,
    sweeps: Vec<Sweep>,
}

#[derive(Deserialize)]
struct Run {
    command: String,
    /// The default output, which is named after the identity.
    file: String,
    /// A digest of the identity as it is stored.
    identity: String,
    arrays: String,
    /// A digest of those arrays, for each device that has one. Cards round differently, and so each is its own.
    bits: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Sweep {
    command: String,
    files: Vec<String>,
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

fn pins_with_their_files() -> (Pins, Scratch) {
    let (pins, scratch): (Pins, _) = (toml::from_str(include_str!("pins.toml")).unwrap(), Scratch::new());
    pins.files.iter().for_each(|(name, text)| drop(scratch.write(name, text)));
    (pins, scratch)
}

fn assert_pins_hold(device: &str, name: &str) {
    let (pins, scratch) = pins_with_their_files();
    let pinned: Vec<&Run> = pins.runs.iter().filter(|run| run.bits.contains_key(name)).collect();
    assert!(!pinned.is_empty(), "nothing is pinned for {name}");
    for Run { command, file, identity, arrays: names, bits } in pinned {
        scratch.succeed(&format!("{command} --device {device}"));
        assert!(scratch.path(file).exists(), "`{command}` no longer writes {file}");
        let stored = scratch.open(file).text("identity").unwrap();
        let mut lines: Vec<String> = stored.lines().map(|line| format!("{line}\n")).collect();
        lines.sort();
        assert_eq!(&digest(lines.concat()), identity, "the identity of `{command}`:\n{stored}");

        let found = arrays(&scratch.path(file));
        let values = names.split(' ').flat_map(|name| {
            let under =
                |path: &str| path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            found.iter().filter(|(path, _)| under(&path[1..])).flat_map(|(_, values)| values).collect::<Vec<_>>()
        });
        let bytes: Vec<u8> =
            values.flat_map(|&value| if value.is_nan() { f64::NAN } else { value }.to_le_bytes()).collect();
        assert_eq!(digest(bytes), bits[name], "the bits of `{command}` on {name}");
    }
}

#[test]
fn runs_on_the_cpu_keep_their_names_identities_and_bits() {
    assert_pins_hold("cpu", "cpu");
}

#[test]
#[ignore = "needs a simulated GPU"]
fn cuda_runs_keep_their_names_identities_and_bits() {
    let gpu = common::gpu();
    assert_pins_hold("cuda:0", &gpu.name);
}

#[test]
fn sweeps_keep_their_file_names() {
    let (pins, scratch) = pins_with_their_files();
    for (place, Sweep { command, files }) in pins.sweeps.iter().enumerate() {
        scratch.succeed(&format!("{command} --device cpu -o sweep{place}"));
        let found = results_in(&scratch.path(&format!("sweep{place}")));
        let names: Vec<_> = found.iter().map(|path| path.file_name().unwrap().to_str().unwrap()).collect();
        assert_eq!(&names, files, "`{command}`");
    }
}
