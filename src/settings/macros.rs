//! The macros that declare settings.

/// Declares a struct of settings, with its `Default`.
///
/// A field's comment is its help, `= value` its default, and `#[setting(…)]` calls methods of its
/// [`Declaration`](crate::settings::Declaration). A field that is itself such a struct adds all of its settings.
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {$(
            $(#[doc = $help:literal])+
            $(#[setting($($method:ident $(($($argument:expr),*))?),*)])?
            pub $field:ident: $kind:ty $(= $default:expr)?,
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {$(
            $(#[doc = $help])+
            pub $field: $kind,
        )*}

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::settings::settings!(@default $($default)?)),* }
            }
        }

        impl $crate::settings::Declare for $name {
            fn declare<'a>(
                &'a mut self,
                group: $crate::settings::Declaration,
                all: &mut Vec<$crate::settings::Setting<'a>>,
            ) {$(
                let declaration = group.member(stringify!($field), concat!($($help),+))
                    $($(.$method($($($argument),*)?))*)?;
                $crate::settings::Declare::declare(&mut self.$field, declaration, all);
            )*}
        }

        impl $crate::settings::Settings for $name {}
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

/// Declares an enum whose values are chosen by name. A value's comment is its help.
macro_rules! choices {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident {$(
            $(#[doc = $help:literal])+
            $value:ident = $text:literal,
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {$(
            $(#[doc = $help])+
            #[serde(rename = $text)]
            $value,
        )*}

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$value),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad([$($text),*][*self as usize])
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let names = [$($text),*];
                let place = names.iter().position(|name| *name == text.trim());
                place.map(|place| Self::ALL[place]).ok_or_else(|| {
                    format!("the possible values are {}{}", names.join(", "), $crate::error::suggestion(text, names))
                })
            }
        }

        impl $crate::settings::Item for $name {
            const CHOICES: &[(&str, &str)] = &[$(($text, concat!($($help),+))),*];

            fn parse(text: &str, _: $crate::settings::Domain) -> Result<Self, String> {
                text.parse()
            }

            fn stored(&self) -> toml::Value {
                self.to_string().into()
            }
        }
    };
}

/// Lets settings hold values of these types, by their `FromStr` and `Display`.
macro_rules! items_as_text {
    ($($kind:ty),*) => {$(
        impl $crate::settings::Item for $kind {
            fn parse(text: &str, _: $crate::settings::Domain) -> Result<Self, String> {
                text.parse::<Self>().map_err(|cause| cause.to_string())
            }

            fn stored(&self) -> toml::Value {
                self.to_string().into()
            }
        }
    )*};
}

pub(crate) use {choices, items_as_text, settings};
