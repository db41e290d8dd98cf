//! The command line. Each command's file calls the library and gives an answer, which `main` prints.

mod bounds;
mod caller;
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

pub use caller::{Answer, Caller, Reply};
pub use commands::{answer, grammar, main};
pub use printing::Exit;
pub use runs::EnsembleCommand;
pub use terminal::progress_message;
