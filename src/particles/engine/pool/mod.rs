//! Statistics over every step of every chain after a burn-in.
//!
//! Each chain sums its own values and their products on the device. After every segment of steps the host takes those
//! sums into f64 and clears them. It also reads the first few chains at every step, for their autocorrelations.

mod comoments;
mod correlator;
mod plan;
mod totals;

pub use correlator::{Correlator, LAGS};
pub use plan::{Pooling, Segment};
pub use totals::Pool;
