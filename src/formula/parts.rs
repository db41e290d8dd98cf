//! The named parts of a model's formulas: its `[define]` table.

use super::Formula;
use std::collections::{BTreeSet, HashMap};

/// Formulas with names, in the order of the file.
#[derive(Debug, Clone, Default)]
pub(super) struct Parts {
    pub all: Vec<Part>,
    pub places: HashMap<String, usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Part {
    pub name: String,
    pub formula: Formula,
    /// The places of the earlier parts that it names.
    reads: BTreeSet<usize>,
}

impl Parts {
    pub fn push(&mut self, name: &str, formula: Formula) {
        let reads = self.named_by(&formula);
        self.places.insert(name.into(), self.all.len());
        self.all.push(Part { name: name.into(), formula, reads });
    }

    fn named_by(&self, formula: &Formula) -> BTreeSet<usize> {
        let names = if self.all.is_empty() { Vec::new() } else { formula.root.free_names() };
        names.into_iter().filter_map(|name| self.places.get(name).copied()).collect()
    }

    /// The places of all the parts that a formula rests on.
    pub fn needed_by(&self, formula: &Formula) -> BTreeSet<usize> {
        let mut waiting = self.named_by(formula);
        let mut needed = BTreeSet::new();
        while let Some(place) = waiting.pop_last() {
            needed.insert(place);
            waiting.extend(&self.all[place].reads);
        }
        needed
    }

    /// The names in a formula and in the parts that it rests on.
    pub fn names_in<'a>(&'a self, formula: &'a Formula) -> Vec<&'a str> {
        let parts = self.needed_by(formula).into_iter().map(|place| &self.all[place].formula);
        parts.chain([formula]).flat_map(|formula| formula.root.free_names()).collect()
    }
}
