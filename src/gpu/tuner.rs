//! Finds the fastest of the variants of some work that give the same bits, on the card at hand.
//!
//! A variant is an option for each of some knobs. The search tries one change at a time and keeps what is faster. It
//! is cached where it stops, so runs too short to finish it take it up in turn.

use super::Gpu;
use crate::control::Control;
use crate::error::{Context, Error, Result};
use crate::number;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::cell::Cell;
use std::sync::{PoisonError, RwLockReadGuard};
use std::time::Instant;

const MAX_SECONDS: f64 = 5.0;
const MAX_SHARE: f64 = 0.02;
const MIN_SECONDS: f64 = 0.2;
/// The share of the time that a change must save, twice, to be more than noise.
const MIN_GAIN: f64 = 0.003;

thread_local! {
    static IS_TUNING: Cell<bool> = const { Cell::new(false) };
}

/// One timing of a variant. Every trial of a search does the same work from the same start.
#[derive(Debug, Clone, Copy)]
pub struct Trial {
    pub seconds: f64,
    digest: [u8; 32],
}

impl Trial {
    pub fn new(seconds: f64, output: &[u8]) -> Self {
        Self { seconds, digest: Sha256::digest(output).into() }
    }
}

/// The variants of some work. Option 0 of every knob together is the plainest, whose output the others must give.
pub struct Knobs {
    /// The number of options of each, the most promising knob first.
    pub options: Vec<usize>,
    /// The variant to use until a better one is known.
    pub untuned: Vec<usize>,
}

/// The seconds that tuning may add to a run which takes at least so many, unless `LANGEVIN_TUNE` sets them.
/// `None` if it says `off`.
pub fn budget(run_seconds: f64) -> Result<Option<f64>> {
    Ok(match std::env::var("LANGEVIN_TUNE").unwrap_or_default().as_str() {
        "" => Some(MAX_SECONDS.min(MAX_SHARE * run_seconds)),
        "off" => None,
        text => Some(number::non_negative(text).or_input("LANGEVIN_TUNE, which is `off` or a number of seconds")?),
    })
}

/// Whether a budget would pay for a first comparison.
pub fn is_enough(budget: f64) -> bool {
    budget >= MIN_SECONDS
}

/// A search, as far as it has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    pub best: Vec<usize>,
    /// How many of [`Knobs::changes`] have been tried.
    pub tried: usize,
    /// The variants that were discarded because they failed or gave other bits.
    pub discarded: Vec<Vec<usize>>,
}

impl Knobs {
    /// Each knob with each of its options but the untuned one.
    fn changes(&self) -> Vec<(usize, usize)> {
        let of_knob = |(knob, &count): (usize, &usize)| (0..count).map(move |option| (knob, option));
        self.options
            .iter()
            .enumerate()
            .flat_map(of_knob)
            .filter(|&(knob, option)| option != self.untuned[knob])
            .collect()
    }

    fn allow(&self, variant: &[usize]) -> bool {
        variant.len() == self.options.len() && variant.iter().zip(&self.options).all(|(option, count)| option < count)
    }
}

impl Search {
    pub fn new(knobs: &Knobs) -> Self {
        Self { best: knobs.untuned.clone(), tried: 0, discarded: Vec::new() }
    }

    /// The changes that have not been tried.
    pub fn left(&self, knobs: &Knobs) -> usize {
        knobs.changes().len().saturating_sub(self.tried)
    }

    /// Goes on while the longest trial so far would still end within `budget`, by a `clock` that starts at 0.
    pub fn advance(
        &mut self,
        knobs: &Knobs,
        budget: f64,
        control: &Control,
        clock: impl Fn() -> f64,
        mut trial: impl FnMut(&[usize]) -> Result<Trial>,
    ) -> Result<()> {
        let longest = Cell::new(0.0);
        let affords = |trials: f64| clock() + trials * longest.get() <= budget;
        let mut run = |variant: &[usize]| {
            control.check()?;
            let started = clock();
            let outcome = trial(variant);
            longest.set(f64::max(longest.get(), clock() - started));
            outcome
        };
        let plainest = vec![0; knobs.options.len()];
        let reference = run(&plainest)?;
        // A variant that fails or gives other bits counts as infinitely slow.
        let mut seconds_of = |variant: &[usize]| match run(variant) {
            Ok(trial) if trial.digest == reference.digest => Ok(trial.seconds),
            Err(Error::Stopped) => Err(Error::Stopped),
            _ => Ok(f64::INFINITY),
        };
        if !affords(1.0) {
            return Ok(());
        }
        let mut best_seconds = seconds_of(&self.best)?;
        if best_seconds.is_infinite() {
            self.discarded.push(std::mem::replace(&mut self.best, plainest));
            best_seconds = reference.seconds;
        }

        // A change that looks faster takes three trials: a card's clocks drift, so both are timed again.
        for (knob, option) in knobs.changes().into_iter().skip(self.tried).take_while(|_| affords(3.0)) {
            let mut changed = self.best.clone();
            changed[knob] = option;
            let mut seconds = seconds_of(&changed)?;
            if seconds < best_seconds * (1.0 - MIN_GAIN) {
                best_seconds = seconds_of(&self.best)?;
                seconds = seconds_of(&changed)?;
            }
            if seconds.is_infinite() {
                self.discarded.push(changed);
            } else if seconds < best_seconds * (1.0 - MIN_GAIN) {
                self.best = changed;
                best_seconds = seconds;
            }
            self.tried += 1;
        }
        Ok(())
    }
}

impl Gpu {
    /// The cached search for the work that `subject` names and `details` tells apart, taken further for up to a
    /// [`budget`] of seconds. Other runs on this GPU that use [`take_turn`](Self::take_turn) wait meanwhile.
    pub fn tune(
        &self,
        subject: &str,
        details: &str,
        knobs: &Knobs,
        budget: Option<f64>,
        control: &Control,
        trial: impl FnMut(&[usize]) -> Result<Trial>,
    ) -> Result<Search> {
        let Some(budget) = budget else { return Ok(Search::new(knobs)) };
        let entry = self.entry(subject, &format!("{details} {:?}", knobs.options));
        let cached = || entry.read().filter(|search: &Search| knobs.allow(&search.best)).unwrap_or(Search::new(knobs));
        let search = cached();
        if !is_enough(budget) || search.left(knobs) == 0 {
            return Ok(search);
        }
        // Another process may be searching, and its trials would spoil ours.
        let Some(_lock) = entry.lock() else { return Ok(search) };
        let _alone = self.turns.write().unwrap_or_else(PoisonError::into_inner);
        let _range = super::range(format_args!("tune {subject}"));
        let mut search = cached();
        let started = Instant::now();
        IS_TUNING.set(true);
        let ending = search.advance(knobs, budget, control, || started.elapsed().as_secs_f64(), trial);
        IS_TUNING.set(false);
        if !self.is_healthy() {
            return Err(Error::Failed(format!(
                "{self} failed while {subject} was tuned; LANGEVIN_TUNE=off runs without tuning"
            )));
        }
        entry.write(&search);
        // Tuning is no reason to fail, as it would where the card has no room for a trial.
        if let Err(Error::Stopped) = ending { Err(Error::Stopped) } else { Ok(search) }
    }

    /// To be held around a stretch of a run's work, which would otherwise spoil another run's timings. It is not
    /// reentrant, and must not be held across [`tune`](Self::tune).
    pub fn take_turn(&self) -> Option<RwLockReadGuard<'_, ()>> {
        (!IS_TUNING.get()).then(|| self.turns.read().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knobs() -> Knobs {
        Knobs { options: vec![2, 4, 3], untuned: vec![1, 0, 0] }
    }

    /// Searches with injected timings and outputs. Returns the time that the trials took.
    fn search_with(search: &mut Search, budget: f64, mut outcome: impl FnMut(&[usize]) -> Result<(f64, u8)>) -> f64 {
        let now = Cell::new(0.0);
        let trial = |variant: &[usize]| {
            now.set(now.get() + 1.0);
            outcome(variant).map(|(seconds, output)| Trial::new(seconds, &[output]))
        };
        search.advance(&knobs(), budget, &Control::default(), || now.get(), trial).unwrap();
        now.get()
    }

    fn additive(variant: &[usize]) -> f64 {
        [5.0, 4.0][variant[0]] + [3.0, 2.0, 1.0, 1.5][variant[1]] + [1.0, 2.0, 0.5][variant[2]]
    }

    #[test]
    fn the_fastest_variant_is_taken() {
        let mut search = Search::new(&knobs());
        search_with(&mut search, f64::INFINITY, |variant| Ok((additive(variant), 0)));
        assert_eq!((search.left(&knobs()), search.best, search.discarded.len()), (0, vec![1, 2, 2], 0));
    }

    #[test]
    fn a_faster_variant_that_gives_other_bits_or_fails_is_discarded() {
        let mut search = Search::new(&knobs());
        search_with(&mut search, f64::INFINITY, |variant| match variant {
            [_, _, 2] => Err(Error::Failed("refused".into())),
            _ => Ok((additive(variant), u8::from(variant[1] == 2))),
        });
        assert_eq!((search.best, search.discarded), (vec![1, 3, 0], vec![vec![1, 2, 0], vec![1, 3, 2]]));
    }

    #[test]
    fn the_untuned_variant_is_held_to_the_plainest() {
        let mut search = Search::new(&knobs());
        search_with(&mut search, f64::INFINITY, |variant| Ok((additive(variant), variant[0] as u8)));
        assert_eq!(search.best, [0, 2, 2]);
    }

    #[test]
    fn one_lucky_timing_changes_nothing() {
        let mut search = Search::new(&knobs());
        let mut lucky = true;
        search_with(&mut search, f64::INFINITY, |variant| {
            Ok((if variant[1] == 1 && std::mem::take(&mut lucky) { 0.5 } else { 1.0 }, 0))
        });
        assert_eq!((search.best, lucky), (knobs().untuned, false));
    }

    #[test]
    fn short_budgets_are_kept_and_add_up_to_the_whole_search() {
        let mut search = Search::new(&knobs());
        let mut runs = 0;
        while search.left(&knobs()) > 0 {
            assert!(search_with(&mut search, 5.5, |variant| Ok((additive(variant), 0))) <= 5.5);
            runs += 1;
        }
        assert_eq!((search.best, runs), (vec![1, 2, 2], 6));
    }

    #[test]
    fn the_budget_is_the_smaller_of_five_seconds_and_a_fiftieth() {
        assert_eq!([100.0, 1e6].map(|seconds| budget(seconds).unwrap()), [Some(2.0), Some(5.0)]);
    }
}
