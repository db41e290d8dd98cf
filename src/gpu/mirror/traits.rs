//! The types that a kernel may be given.

/// A type that has the same layout in CUDA. Structs get it from [`mirror!`](super::mirror), and never by hand.
pub trait Mirrored: Copy {
    /// How CUDA spells it, with `void*` for any pointer.
    #[cfg(test)]
    fn cuda_type() -> String;
}

/// A struct that is listed in a [`mirror!`](super::mirror).
pub trait KernelArguments: Mirrored {
    /// C++ that compiles only where the CUDA struct has this one's layout.
    #[cfg(test)]
    fn layout_assertions() -> String;
}

macro_rules! scalars {
    ($($rust:ty => $cuda:literal),*) => {$(
        impl Mirrored for $rust {
            #[cfg(test)]
            fn cuda_type() -> String {
                $cuda.into()
            }
        }
    )*};
}

scalars!(u8 => "u8", u16 => "u16", half::bf16 => "u16", u32 => "u32", u64 => "u64", f32 => "float", f64 => "double");

impl<T: Mirrored, const LENGTH: usize> Mirrored for [T; LENGTH] {
    #[cfg(test)]
    fn cuda_type() -> String {
        format!("mirror::Array<{}, {LENGTH}>", T::cuda_type())
    }
}
