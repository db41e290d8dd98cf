//! Keeps the structs and constants that Rust and CUDA both declare in step.
//!
//! [`mirror!`] lists them beside their use, and makes a unit test that needs no GPU: nvcc compiles the CUDA source with
//! a `static_assert` of each size, alignment, field offset, field type and value that Rust has. Only a struct on such a
//! list can be a kernel's argument, a field of one, or the element of a buffer that a kernel is given.

#[cfg(test)]
pub mod assertions;
mod traits;

pub use traits::{KernelArguments, Mirrored};

/// Declares what a source under `kernels/` has in common with Rust. A module has at most one of these.
///
/// A struct has the same name on both sides, unless `as` gives another, and all of its fields must be listed. A generic
/// one lists the types that it is used with. A constant is a C++ expression and its value in Rust.
///
/// ```text
/// mirror! {
///     "net/example.cu";
///     Point { x, y }
///     Interval<T = f32, f64> { low, high }
///     Columns as "Columns<float>" { values, length };
///     "THREADS" = THREADS,
/// }
/// ```
macro_rules! mirror {
    (
        $source:literal;
        $($name:ident $(<$parameter:ident = $($instance:ty),+>)? $(as $cuda:literal)? { $($field:ident),+ $(,)? })*
        $(; $($constant:literal = $value:expr),+ $(,)?)?
    ) => {
        $(
            impl$(<$parameter: $crate::gpu::Mirrored>)? $crate::gpu::Mirrored for $name$(<$parameter>)? {
                #[cfg(test)]
                fn cuda_type() -> String {
                    let name = [$($cuda,)? stringify!($name)][0];
                    [name $(, &format!("<{}>", $parameter::cuda_type()))?].concat()
                }
            }

            impl$(<$parameter: $crate::gpu::Mirrored>)? $crate::gpu::KernelArguments for $name$(<$parameter>)? {
                #[cfg(test)]
                fn layout_assertions() -> String {
                    use $crate::gpu::mirror::assertions::{of_field, of_struct};
                    // This does not compile if a field is missing from the list.
                    let _ = |Self { $($field: _),+ }: Self| ();
                    [
                        of_struct::<Self>(),
                        $(of_field(stringify!($field), std::mem::offset_of!(Self, $field), |all: Self| all.$field)),+
                    ]
                    .concat()
                }
            }
        )*

        #[test]
        #[cfg_attr(not(has_nvcc), ignore = "this build has no kernels")]
        fn layouts_and_constants_match_the_kernels() {
            use $crate::gpu::mirror::assertions;
            let all = [
                $($crate::gpu::mirror!(@layouts $name $($($instance),+)?),)*
                $($(assertions::of_constant($constant, $value),)+)?
            ];
            if let Err(report) = assertions::compile($source, &all.concat()) {
                panic!("kernels/{} differs from its mirror in Rust:\n{report}", $source);
            }
        }
    };
    (@layouts $name:ident) => { <$name as $crate::gpu::KernelArguments>::layout_assertions() };
    (@layouts $name:ident $($instance:ty),+) => {
        [$(<$name<$instance> as $crate::gpu::KernelArguments>::layout_assertions()),+].concat()
    };
}

pub(crate) use mirror;
