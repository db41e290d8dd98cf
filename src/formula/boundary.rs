//! Reflecting walls and periodic coordinates.

/// What keeps one coordinate in its interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Boundary {
    Free,
    /// Reflecting walls, of which one may be infinite.
    Walls {
        low: f64,
        high: f64,
    },
    Period {
        low: f64,
        high: f64,
    },
}
