//! Opening a GPU for runs.

use super::{Card, Check, Gpu};
use crate::control::Control;
use crate::error::Result;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

impl Gpu {
    /// A card is opened once and stays open. All its users share one driver context, so they must share one capture
    /// lock too, and none may unload code, which waits for the whole device.
    pub fn open(ordinal: usize, control: &Control) -> Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<usize, Arc<Gpu>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = open.get(&ordinal) {
            return Ok(gpu.clone());
        }
        let card = Card::at(ordinal)?;
        if card.is_exclusive {
            // No checker can open the card once we have. A check that cannot run is reported where it is needed.
            Check::all(&card).into_iter().for_each(|check| drop(card.verdict(check, control)));
        }
        let gpu = Self::new(card)?;
        open.insert(ordinal, gpu.clone());
        Ok(gpu)
    }
}
