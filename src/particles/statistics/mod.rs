//! What can be concluded from the tallies of an ensemble, and how surely.

pub mod bias;
pub mod chains;
pub mod distance;
pub mod exact;
pub mod fit;
pub mod mixing;
pub mod quantile;
pub mod relaxation;
pub mod tail;
pub mod uncertainty;
