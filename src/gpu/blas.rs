//! cuBLAS, for plain f32 matrix products.

use super::{Buffer, Pointer, Stream};
use crate::error::{Context, Result};
use cudarc::cublas::sys::{self, cublasOperation_t};
use cudarc::cublas::{CudaBlas, result};
use std::mem::ManuallyDrop;

/// The size that NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

/// A cuBLAS handle with its own stream and workspace, which is what makes its results repeatable.
pub struct Blas {
    handle: ManuallyDrop<CudaBlas>,
    stream: Stream,
    _workspace: Buffer<u8>,
}

impl Blas {
    pub fn new(stream: &Stream) -> Result<Self> {
        super::library::cublas()?;
        let workspace = stream.zeros(WORKSPACE_BYTES)?;
        let _guard = stream.gpu.exclude_capture();
        let handle = CudaBlas::new(stream.inner.clone()).or_failed("cuBLAS does not start")?;
        // SAFETY: the workspace lives as long as the handle. Pedantic math keeps TF32 out of f32.
        unsafe {
            sys::cublasSetWorkspace_v2(*handle.handle(), workspace.pointer().0 as _, WORKSPACE_BYTES)
                .result()
                .or_failed("cuBLAS")?;
            sys::cublasSetMathMode(*handle.handle(), sys::cublasMath_t::CUBLAS_PEDANTIC_MATH)
                .result()
                .or_failed("cuBLAS")?;
        }
        Ok(Self { handle: ManuallyDrop::new(handle), stream: stream.clone(), _workspace: workspace })
    }

    /// `c = alpha·a·b + beta·c` for dense row-major matrices; a `true` beside an operand says it is stored transposed.
    ///
    /// # Safety
    /// The three addresses must hold m×k, k×n and m×n floats until the product is done.
    pub unsafe fn multiply(
        &self,
        [m, n, k]: [usize; 3],
        (a, a_transposed): (Pointer, bool),
        (b, b_transposed): (Pointer, bool),
        c: Pointer,
        [alpha, beta]: [f32; 2],
    ) -> Result<()> {
        self.stream.gpu.context.bind_to_thread()?;
        let operation =
            |transposed| if transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N };
        let [m, n, k] = [m, n, k].map(|size| size as i32);
        let a_stride = if a_transposed { m } else { k };
        let b_stride = if b_transposed { k } else { n };
        // SAFETY: the caller vouches for the memory. cuBLAS is column-major, so we ask for cᵀ = bᵀ·aᵀ.
        unsafe {
            let first = operation(b_transposed);
            let second = operation(a_transposed);
            result::sgemm(
                *self.handle.handle(),
                first,
                second,
                n,
                m,
                k,
                &alpha,
                b.0 as _,
                b_stride,
                a.0 as _,
                a_stride,
                &beta,
                c.0 as _,
                n,
            )
        }
        .or_failed("cuBLAS failed; checkpoints are intact, so the same command continues")
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // cudarc panics if destroying fails, as it does after a fault; the handle then goes with the process.
        if self.stream.wait().is_ok() {
            let _guard = self.stream.gpu.exclude_capture();
            // SAFETY: the handle is not used again.
            unsafe { ManuallyDrop::drop(&mut self.handle) };
        }
    }
}
