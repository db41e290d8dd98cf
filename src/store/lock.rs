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
/// How long a killed owner may take to vanish, and a glance from another process to end.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

static THIS_PROCESS: LazyLock<Owner> = LazyLock::new(|| Owner { machine: machine(), process: Process::find("self") });

/// What a running job last said about itself. It lives in the lock file, so other machines can read it too.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Activity {
    /// The share of the work that is done.
    pub fraction: f64,
    pub seconds_left: Option<f64>,
    /// For how long a job on another machine has missed its signs of life, if it has.
    #[serde(skip)]
    pub silence: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    activity: Activity,
    owner: Option<Owner>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Owner {
    machine: Option<String>,
    process: Option<Process>,
}

/// With its start, because ids are used again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Process {
    id: u32,
    start: u64,
}

impl Process {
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

/// One look at a lock file.
struct Glance {
    file: File,
    record: Option<Record>,
    touched: SystemTime,
    /// Unknown where the owner is out of sight, and holds no `flock` that reaches this machine.
    is_alive: Option<bool>,
}

impl Glance {
    fn at(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        file.unlock().ok();
        let record: Option<Record> = serde_json::from_str(&io::read_to_string(&file).unwrap_or_default()).ok();
        let owner = record.as_ref().and_then(|record| record.owner.as_ref());
        let in_sight = owner.filter(|owner| owner.machine.is_some() && owner.machine == THIS_PROCESS.machine);
        let is_running = |process: Process| Process::find(&process.id.to_string()) == Some(process);
        let is_alive = if is_locked { Some(true) } else { in_sight.and_then(|owner| owner.process).map(is_running) };
        Ok(Self { touched: file.metadata()?.modified()?, file, record, is_alive })
    }

    fn silence(&self) -> Duration {
        self.touched.elapsed().unwrap_or_default()
    }

    fn names_an_owner(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.owner.is_some())
    }

    /// Whether an owner that is out of sight is dead, given that the file has stayed as it is for `watched`.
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
    let glance = Glance::at(path).ok()?;
    let silence = glance.silence();
    let is_alive = glance.is_alive.unwrap_or(glance.names_an_owner() && silence < LONGEST_SILENCE);
    let silence = (glance.is_alive.is_none() && silence > SHORTEST_WATCH).then_some(silence);
    glance.record.filter(|_| is_alive).map(|record| Activity { silence, ..record.activity })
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
        let (started, mut first_touch) = (Instant::now(), None);
        loop {
            match File::create_new(path) {
                Ok(file) => return Self::sign(path, file).map(Some),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(cause),
            }
            let outcome = match Glance::at(path) {
                Ok(glance) => {
                    let has_moved = *first_touch.get_or_insert(glance.touched) != glance.touched;
                    let watched = started.elapsed();
                    match glance.is_alive.or(has_moved.then_some(true)) {
                        Some(true) if watched > GRACE => return Ok(None),
                        Some(false) => glance.remove(path),
                        None if glance.has_expired(watched) => glance.remove(path),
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
        let record = Record { activity, owner: Some(THIS_PROCESS.clone()) };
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
