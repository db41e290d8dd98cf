//! The sole right to write an output, on file systems whose `flock` is shared by all machines, local to one, or absent.
//!
//! A lock is a file that only one process can create. It names its owner, which touches it every few seconds. The owner
//! is alive while it holds the file's `flock`, while its process is to be seen, or while the touches go on.

use crate::control::Control;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// An owner on another machine counts as dead once it has been silent for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// The machines' clocks may disagree, so a silence must also be witnessed for this long.
const SHORTEST_WATCH: Duration = Duration::from_secs(5);
/// How long a killed owner may take to vanish, and another process's look at the file to end.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

static THIS_PROCESS: LazyLock<LockOwner> =
    LazyLock::new(|| LockOwner { machine: machine(), process: ProcessIdentity::find("self") });

/// What a running job last said about itself. It lives in the lock file, so other machines can read it too.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Activity {
    /// The share of the work that is done.
    pub fraction: f64,
    pub seconds_left: Option<f64>,
    /// For how long a job on another machine has missed its heartbeats, if it has.
    #[serde(skip)]
    pub silence: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
struct LockRecord {
    #[serde(flatten)]
    activity: Activity,
    owner: Option<LockOwner>,
}

#[derive(Clone, Serialize, Deserialize)]
struct LockOwner {
    machine: Option<String>,
    process: Option<ProcessIdentity>,
}

/// With its start, because ids are used again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct ProcessIdentity {
    id: u32,
    start: u64,
}

impl ProcessIdentity {
    fn find(name: &str) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{name}/stat")).ok()?;
        // proc(5): the id, the command in brackets, and then the state first and the start twentieth.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let process = Self { id: stat.split(' ').next()?.parse().ok()?, start: fields.get(19)?.parse().ok()? };
        (fields[0] != "Z").then_some(process)
    }
}

/// Equal for processes that can see each other: those of one user, in one container, since one boot.
fn machine() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let host = fs::read_to_string("/proc/sys/kernel/hostname").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    let user = fs::metadata("/proc/self").ok()?.uid();
    Some(format!("{} {} {} {user}", host.trim(), boot.trim(), namespace.display()))
}

/// A lock file as it was at one moment.
struct LockSnapshot {
    file: File,
    record: Option<LockRecord>,
    modified: SystemTime,
    /// Unknown where the owner's process cannot be seen, and holds no `flock` that reaches this machine.
    is_alive: Option<bool>,
}

impl LockSnapshot {
    fn at(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        file.unlock().ok();
        let record: Option<LockRecord> = serde_json::from_str(&io::read_to_string(&file).unwrap_or_default()).ok();
        let owner = record.as_ref().and_then(|record| record.owner.as_ref());
        let on_this_machine = owner.filter(|owner| owner.machine.is_some() && owner.machine == THIS_PROCESS.machine);
        let is_running = |process: ProcessIdentity| ProcessIdentity::find(&process.id.to_string()) == Some(process);
        let is_alive =
            if is_locked { Some(true) } else { on_this_machine.and_then(|owner| owner.process).map(is_running) };
        Ok(Self { modified: file.metadata()?.modified()?, file, record, is_alive })
    }

    fn silence(&self) -> Duration {
        self.modified.elapsed().unwrap_or_default()
    }

    fn names_an_owner(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.owner.is_some())
    }

    /// Whether an owner on another machine is dead, given that the file has stayed as it is for `watched`.
    fn has_expired(&self, watched: Duration) -> bool {
        let silence = self.silence().max(watched);
        match self.names_an_owner() {
            true => silence > LONGEST_SILENCE && watched > SHORTEST_WATCH,
            // Its creator is just about to sign it, or never will.
            false => silence > HEARTBEAT,
        }
    }

    /// Removes the file, unless another process is doing so or has done so.
    fn remove(self, path: &Path) -> io::Result<()> {
        if matches!(self.file.try_lock(), Err(TryLockError::WouldBlock)) || !is_at(&self.file, path) {
            thread::sleep(POLL);
            return Ok(());
        }
        fs::remove_file(path)
    }
}

/// The state of the lock's owner, if it has a living one.
pub(super) fn activity(path: &Path) -> Option<Activity> {
    let snapshot = LockSnapshot::at(path).ok()?;
    let silence = snapshot.silence();
    let is_alive = snapshot.is_alive.unwrap_or(snapshot.names_an_owner() && silence < LONGEST_SILENCE);
    let silence = (snapshot.is_alive.is_none() && silence > SHORTEST_WATCH).then_some(silence);
    snapshot.record.filter(|_| is_alive).map(|record| Activity { silence, ..record.activity })
}

pub(super) struct Lock {
    path: PathBuf,
    file: Arc<File>,
    /// Dropping it ends the heartbeat.
    _heartbeat: Sender<()>,
}

impl Lock {
    /// Takes the lock, from a dead owner if need be. Gives `None` if it has a living one, or if `control` is cancelled.
    pub fn acquire(path: &Path, control: &Control) -> io::Result<Option<Self>> {
        let started = Instant::now();
        let mut first_modified = None;
        loop {
            match File::create_new(path) {
                Ok(file) => return Self::sign(path, file).map(Some),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(cause),
            }
            let outcome = match LockSnapshot::at(path) {
                Ok(snapshot) => {
                    let has_moved = *first_modified.get_or_insert(snapshot.modified) != snapshot.modified;
                    let watched = started.elapsed();
                    match snapshot.is_alive.or(has_moved.then_some(true)) {
                        Some(true) if watched > GRACE => return Ok(None),
                        Some(false) => snapshot.remove(path),
                        None if snapshot.has_expired(watched) => snapshot.remove(path),
                        _ if control.is_cancelled() => return Ok(None),
                        _ => {
                            thread::sleep(POLL);
                            Ok(())
                        }
                    }
                }
                Err(cause) => Err(cause),
            };
            // The owner may let go at any moment. A link that leads nowhere would stay for ever.
            let is_gone = |cause: &io::Error| {
                matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) && !path.is_symlink()
            };
            outcome.or_else(|cause| if is_gone(&cause) { Ok(()) } else { Err(cause) })?;
        }
    }

    fn sign(path: &Path, file: File) -> io::Result<Self> {
        let (heartbeat, released) = mpsc::channel();
        let lock = Self { path: path.into(), file: Arc::new(file), _heartbeat: heartbeat };
        lock.announce(Activity::default())?;
        let started = Instant::now();
        while matches!(lock.file.try_lock(), Err(TryLockError::WouldBlock)) && started.elapsed() < GRACE {
            thread::sleep(POLL);
        }
        let file = lock.file.clone();
        thread::Builder::new().spawn(move || {
            // Until then, a network file system may show other machines an empty file.
            file.sync_data().ok();
            while released.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                file.set_modified(SystemTime::now()).ok();
            }
        })?;
        Ok(lock)
    }

    pub fn announce(&self, activity: Activity) -> io::Result<()> {
        let record = LockRecord { activity, owner: Some(THIS_PROCESS.clone()) };
        // A fixed width lets one write replace the last.
        self.file.write_all_at(format!("{:<400}\n", serde_json::to_string(&record)?).as_bytes(), 0)
    }

    /// False once another machine has taken this process for dead, as it may a suspended one.
    pub fn is_held(&self) -> bool {
        is_at(&self.file, &self.path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_held() {
            fs::remove_file(&self.path).ok();
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    // Opening makes an NFS client ask the server, where a look at the name may come from its cache.
    let current = File::open(path).and_then(|current| current.metadata());
    matches!((file.metadata(), current), (Ok(ours), Ok(current)) if ours.ino() == current.ino())
}
