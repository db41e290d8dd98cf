//! The one error type, split by whose fault it is.

use std::fmt::Display;

/// Why a command could not do its work.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A setting or an input file is wrong; nothing was touched.
    #[error("{0}")]
    Input(String),
    /// The machine, a device or the file system failed.
    #[error("{0}")]
    Failed(String),
    /// The run was cancelled before it had any progress to save.
    #[error("stopped; run the same command again to continue")]
    Stopped,
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns early with [`Error::Input`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::Error::Input(format!($($message)*))) };
}

/// Returns early with [`Error::Input`] unless the condition holds. A comparison with NaN does not hold.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::Error::Input(format!($($message)*))),
        }
    };
}

pub(crate) use {refuse, require};

/// Says what was being done when a foreign error happened.
pub(crate) trait Context<T> {
    fn or_input(self, subject: impl Display) -> Result<T>;
    fn or_failed(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_input(self, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Input(format!("{subject}: {cause}")))
    }

    fn or_failed(self, subject: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Failed(format!("{subject}: {cause}")))
    }
}

/// "; did you mean `x`?" for the known name nearest to a misspelt one, or nothing.
pub(crate) fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase()), name))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}
