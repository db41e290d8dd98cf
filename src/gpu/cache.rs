//! What has been learnt about a model of card under one build and driver: verdicts, and the fastest variants.
//!
//! It only saves time. An entry that cannot be read is found again, and one that cannot be written lasts as long as
//! the process.

use super::Card;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// The entries that this process has made, as JSON.
static MADE_HERE: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());

pub(super) struct CacheEntry(PathBuf);

/// The right to make an entry, while this is held.
pub(super) struct EntryLock {
    _file: Option<File>,
}

impl Card {
    /// The folder of this card's entries.
    pub fn cache_folder(&self) -> PathBuf {
        let chosen = std::env::var_os("LANGEVIN_KERNEL_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        // Nothing can be written under /dev/null, which is right for a user without a home.
        let root = chosen.unwrap_or_else(|| dirs::cache_dir().unwrap_or("/dev/null".into()).join("langevin/kernels"));
        let driver = (super::driver_version(), super::driver_release());
        let setup = format!("{} {driver:?} {:?} {}", crate::BUILD, self.capability, self.multiprocessors);
        root.join(file_name(&self.name, &setup))
    }

    /// `subject` names the entry for a reader, and `details` tells it from others of that subject.
    pub(super) fn entry(&self, subject: &str, details: &str) -> CacheEntry {
        CacheEntry(self.cache_folder().join(file_name(subject, details) + ".json"))
    }
}

fn file_name(subject: &str, details: &str) -> String {
    let readable: String =
        subject.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-").chars().take(60).collect();
    format!("{readable}-{}", hex::encode(&Sha256::digest(format!("{subject}\n{details}"))[..8]))
}

impl CacheEntry {
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let made_here = MADE_HERE.lock().unwrap_or_else(PoisonError::into_inner).get(&self.0).cloned();
        serde_json::from_slice(&made_here.or_else(|| fs::read(&self.0).ok())?).ok()
    }

    pub fn write(&self, value: &impl Serialize) {
        let json = serde_json::to_vec_pretty(value).expect("entries are plain data");
        crate::store::replace_contents(&self.0, &json).ok();
        MADE_HERE.lock().unwrap_or_else(PoisonError::into_inner).insert(self.0.clone(), json);
    }

    pub fn remove(&self) {
        fs::remove_file(&self.0).ok();
        MADE_HERE.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
    }

    /// `None` while another job is making this entry. Where there are no locks, every job may make it.
    pub fn lock(&self) -> Option<EntryLock> {
        let folder = self.0.parent().map_or(Ok(()), fs::create_dir_all);
        let file = folder.and_then(|()| File::create(self.0.with_extension("lock"))).ok();
        match file.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => None,
            _ => Some(EntryLock { _file: file }),
        }
    }
}
