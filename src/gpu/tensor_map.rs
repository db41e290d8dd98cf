//! Tensor maps, which describe global memory to Hopper's tensor memory accelerator (TMA).

use super::{Gpu, Pointer};
use crate::error::Result;
use cudarc::driver::sys::{self, CUtensorMap};

impl Gpu {
    /// The map of a four-dimensional tensor of 8-byte elements, to be copied unswizzled in boxes of `box_sizes`, with
    /// zeros for what lies outside. `strides` are those of all but the first dimension, in elements.
    pub fn tensor_map(
        &self,
        base: Pointer,
        sizes: [u32; 4],
        strides: [u32; 3],
        box_sizes: [u32; 4],
    ) -> Result<[u64; 16]> {
        self.context.bind_to_thread()?;
        let mut map = CUtensorMap { opaque: [0; 16] };
        // SAFETY: each array has the length that rank 4 asks for, and the call only writes `map`.
        unsafe {
            sys::cuTensorMapEncodeTiled(
                &mut map,
                sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT64,
                4,
                base.0 as _,
                sizes.map(u64::from).as_ptr(),
                strides.map(|stride| 8 * u64::from(stride)).as_ptr(),
                box_sizes.as_ptr(),
                [1; 4].as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        }
        .result()?;
        Ok(map.opaque)
    }
}
