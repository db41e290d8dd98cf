//! What both kinds of result say of their particles.

use crate::job::Shard;
use crate::particles::engine::real::Precision;
use crate::particles::statistics::exact::Laws;
use crate::store::stored;

stored! {
    /// What both kinds of result say of their particles.
    pub struct EnsembleInfo {
        /// The model's name.
        pub model: String,
        /// Of a finite sum, how many rows and which columns were read.
        pub table: Option<String>,
        /// The precision in which the particles ended.
        pub precision: Precision,
        /// The particles of each ensemble that this result holds.
        pub particles: u64,
        /// Which part of a run this is, unless it is the whole.
        pub shard: Option<Shard>,
        /// Of a merged result, the devices and builds of its shards.
        pub merged_from: Option<Vec<String>>,
        /// What the reader of these numbers must know.
        pub warnings: Vec<String>,
        /// The exact laws.
        pub laws: Laws,
    }
}
