//! Settings that the command line lays over a study.

use super::grid;
use crate::settings::{Item, Settings, settings, typed};
use toml::Table;

settings! {
    /// Settings that replace the study's own in every run. Each is TOML, so that it may be an axis or a formula.
    pub struct Changes {
        /// Images in any form that `train` reads, or synthetic
        pub data: Option<String>,
        /// One net in place of the study's
        pub net: Option<String>,
        /// The length of every run, in epochs
        #[setting(excludes(&["steps"]))]
        pub epochs: Option<String>,
        /// The length of every run, in steps
        pub steps: Option<String>,
        /// One seed in place of the study's
        pub seed: Option<String>,
        /// The precision of every run
        pub precision: Option<String>,
        /// Any other setting as a line of TOML, such as 'batch=[32,64]'; may be repeated
        #[setting(value("KEY=VALUE"))]
        pub with: Vec<(String, String)>,
    }
}

impl Changes {
    pub(super) fn table(&self) -> Table {
        let named = Self { with: Vec::new(), ..self.clone() }.given();
        let named = named.into_iter().map(|(declaration, text)| (declaration.key.into(), typed(&text)));
        let mut changes = Table::new();
        for (key, text) in named.chain(self.with.clone()) {
            let pair = (key, text.trim().to_string());
            let key = pair.name(0);
            match key.split_once('.') {
                Some((outer, inner)) => {
                    let inner = Table::from_iter([(inner.into(), pair.stored())]);
                    grid::overwrite(&mut changes, &Table::from_iter([(outer.into(), inner.into())]));
                }
                None => drop(changes.insert(key, pair.stored())),
            }
        }
        changes
    }
}
