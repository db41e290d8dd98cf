//! `--init` from an array. Files that NumPy itself wrote are read in `tests/python/test_particles.py`.

use crate::{Lab, assert_agree, values};

const STARTS: [f64; 6] = [1.0, -2.0, 3.0, 40.0, -5.0, 6.0];

fn npy(kind: &str, is_fortran: bool, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let start = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    start.into_iter().chain(data).collect()
}

fn doubles(shape: &str, values: &[f64]) -> Vec<u8> {
    npy("<f8", false, shape, values.iter().flat_map(|value| value.to_le_bytes()))
}

fn every_form_of_an_array_gives_the_same_run(lab: &Lab) {
    lab.scratch.write("plain.npy", doubles("(3, 2)", &STARTS));
    assert_eq!(values(&lab.run("sample mixture --init plain.npy --steps 0"), "position"), STARTS);
    let plain = lab.run_to("sample mixture --init plain.npy --steps 3", "plain.h5");
    let by_column = [0, 2, 4, 1, 3, 5].map(|place| STARTS[place] as f32);
    let forms = [
        ("columns.npy", npy(">f4", true, "(3, 2)", by_column.into_iter().flat_map(f32::to_be_bytes))),
        ("whole.npy", npy("<i2", false, "(3, 2)", STARTS.into_iter().flat_map(|x| (x as i16).to_le_bytes()))),
        ("named.csv", b"u,v\n1,-2\n3,40\n-5,6\n".into()),
        ("bare.txt", b"1.0 -2.0\n3.0 4e1\n-5.0 6.0\n".into()),
    ];
    for (name, contents) in forms.into_iter().take(lab.size(4, 1)) {
        lab.scratch.write(name, contents);
        assert_agree(&lab.run(&format!("sample mixture --init {name} --steps 3")), &plain, &["position"], 0.0);
    }
}

on_both!(every_form_of_an_array_gives_the_same_run);

#[test]
fn a_vector_starts_one_dimension_and_is_reused_in_turn() {
    let lab = Lab::cpu();
    lab.scratch.write("line.npy", doubles("(2,)", &[0.5, 7.0]));
    assert_eq!(values(&lab.run("sample --init line.npy --steps 0 --particles 3"), "position"), [0.5, 7.0, 0.5]);
}

#[test]
fn bad_arrays_are_refused_by_name() {
    let lab = Lab::cpu();
    for (name, contents, reason) in [
        ("a.npy", doubles("(2, 3)", &STARTS), "its shape is (2, 3), and this model takes (particles, 2)"),
        ("a.npy", doubles("(6,)", &STARTS), "its shape is (6)"),
        ("a.npy", doubles("(0, 2)", &[]), "no positions"),
        ("a.npy", doubles("(4, 2)", &STARTS), "48 bytes of numbers"),
        ("a.npy", doubles("(2, 2)", &[0.0, 1.0, f64::NAN, 2.0]), "coordinate 0 of particle 1 is NaN"),
        ("a.npy", npy("|O", false, "(1, 2)", [0x80]), "pickled"),
        ("a.npy", npy("<c8", false, "(1, 2)", [0; 16]), "`<c8`"),
        ("a.npy", b"1,2\n".into(), "not a .npy file"),
        ("a.pkl", vec![0x80, 4], "a pickle"),
        ("a.npz", b"PK\x03\x04".into(), "zip archive"),
        ("a.csv", b"u,v\n1,nan\n".into(), "line 2"),
        ("a.csv", b"0,1\n0.5,2.5\n".into(), "a first line of names"),
    ] {
        lab.scratch.write(name, contents);
        lab.scratch.refuses(&format!("sample mixture --init {name}"), reason);
    }
}
