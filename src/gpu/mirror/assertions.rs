//! What Rust knows of a layout, as C++ for nvcc to confirm.

use super::Mirrored;
use std::fmt::Display;
use std::process::Command;

/// `Spelt<T>::Type` is a field's type as [`Mirrored::cuda_type`] spells it.
const PRELUDE: &str = "
#include <cstddef>
#include <type_traits>
namespace mirror {
template <class T, size_t LENGTH> struct Array;
template <class T> struct Spelt { using Type = T; };
template <class T> struct Spelt<T*> { using Type = void*; };
template <class T, size_t LENGTH> struct Spelt<T[LENGTH]> { using Type = Array<typename Spelt<T>::Type, LENGTH>; };
}
";

fn assertion(condition: String, in_rust: String) -> String {
    format!("static_assert({condition}, \"in Rust, {in_rust}\");\n")
}

pub fn of_struct<T: Mirrored>() -> String {
    let name = T::cuda_type();
    let size = size_of::<T>();
    let alignment = align_of::<T>();
    assertion(format!("sizeof({name}) == {size}"), format!("{name} has {size} bytes"))
        + &assertion(format!("alignof({name}) == {alignment}"), format!("{name} is aligned to {alignment}"))
}

/// The accessor only tells the two types.
pub fn of_field<T: Mirrored, F: Mirrored>(field: &str, offset: usize, _accessor: fn(T) -> F) -> String {
    let name = T::cuda_type();
    let kind = F::cuda_type();
    let same_type = format!("std::is_same_v<mirror::Spelt<decltype({name}::{field})>::Type, {kind}>");
    assertion(format!("offsetof({name}, {field}) == {offset}"), format!("{name}::{field} is at byte {offset}"))
        + &assertion(same_type, format!("{name}::{field} is {kind}"))
}

pub fn of_constant(expression: &str, value: impl Display) -> String {
    assertion(format!("({expression}) == {value}ull"), format!("{expression} is {value}"))
}

/// Compiles a source under `kernels/` with these assertions after it. An error is nvcc's report.
pub fn compile(source: &str, assertions: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let unit = folder.path().join("layouts.cu");
    std::fs::write(&unit, format!("{PRELUDE}#include \"{source}\"\n{assertions}")).unwrap();
    let mut nvcc = Command::new(option_env!("LANGEVIN_BUILD_NVCC").unwrap_or("nvcc"));
    nvcc.args(option_env!("LANGEVIN_BUILD_HOST_COMPILER").map(|compiler| format!("-ccbin={compiler}")));
    nvcc.args(["--ptx", "-std=c++17", "-arch=sm_80", concat!("-I", env!("CARGO_MANIFEST_DIR"), "/kernels")]);
    let output = nvcc.arg(unit).current_dir(folder.path()).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;

    /// `Group` of `kernels/common/plan.cuh`, with two fields exchanged, one of another type, and one too many.
    #[derive(Clone, Copy)]
    #[repr(C, align(16))]
    struct WrongGroup {
        jitter: f64,
        base: f64,
        count: f32,
        in_order: u32,
        extra: u64,
    }

    impl Mirrored for WrongGroup {
        fn cuda_type() -> String {
            "Group".into()
        }
    }

    #[test]
    #[cfg_attr(not(has_nvcc), ignore = "this build has no kernels")]
    fn each_kind_of_mismatch_is_reported_and_nothing_else() {
        let assertions = [
            of_struct::<WrongGroup>(),
            of_field("jitter", offset_of!(WrongGroup, jitter), |group: WrongGroup| group.jitter),
            of_field("count", offset_of!(WrongGroup, count), |group: WrongGroup| group.count),
            of_field("in_order", offset_of!(WrongGroup, in_order), |group: WrongGroup| group.in_order),
            of_constant("MAX_GROUPS", 99),
        ];
        let report = compile("common/plan.cuh", &assertions.concat()).unwrap_err();
        let failures = report.lines().filter(|line| line.contains("error"));
        let failures: Vec<&str> =
            failures.filter_map(|line| line.split("in Rust, ").nth(1)?.split('"').next()).collect();
        let expected = [
            "Group has 32 bytes",
            "Group is aligned to 16",
            "Group::jitter is at byte 0",
            "Group::count is float",
            "MAX_GROUPS is 99",
        ];
        assert_eq!(failures, expected, "{report}");
    }
}
