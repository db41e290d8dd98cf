//! Settings, each declared once.
//!
//! [`settings!`] declares a plain struct. A field's flag and help, its key in a study file, the check of its range and
//! its part in a run's identity all follow from that declaration.

mod declaration;
mod item;
mod macros;
mod value;

pub use declaration::{Declaration, Declare, Role, Setting, Settings};
pub use item::{Amount, Domain, Item};
pub(crate) use macros::{choices, items_as_text, settings};
pub use value::{Arity, SettingValue, typed};
