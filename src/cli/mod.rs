//! The command line. Each command's file calls the library and prints.

mod bounds;
mod commands;
mod doctor;
mod flags;
mod merge;
mod plot;
mod printing;
mod runs;
mod show;
mod slurm;
mod sweep;
mod terminal;
mod tune;

pub use commands::main;
pub use runs::EnsembleCommand;
