//! Fetches the official archive into the user's cache, once, however many processes want it.

use crate::control::{Control, ProgressMeter};
use crate::error::{Context, Error, Result, require};
use crate::number;
use crate::store::{Output, replace_file};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const URL: &str = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz";
const SHA256: &str = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd";
const BYTES: u64 = 170_052_171;
const MAX_BYTES: u64 = 4 * BYTES;
const DEFAULT_TIMEOUT_SECONDS: &str = "60";
const POLL: Duration = Duration::from_millis(50);
const CURE: &str = "give a copy with --data, or a mirror in LANGEVIN_CIFAR10_URL";

/// The archive's path in the cache, after downloading it if it is not there.
pub fn cached_archive(control: &Control) -> Result<PathBuf> {
    let setting = |name: &str, default: &str| {
        std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or(default.into())
    };
    let url = setting("LANGEVIN_CIFAR10_URL", URL);
    let sha256 = setting("LANGEVIN_CIFAR10_SHA256", SHA256).to_lowercase();
    require!(hex::decode(&sha256).is_ok_and(|hash| hash.len() == 32), "LANGEVIN_CIFAR10_SHA256 is not 64 hex digits");
    let timeout = number::positive(&setting("LANGEVIN_DOWNLOAD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS))
        .or_input("LANGEVIN_DOWNLOAD_TIMEOUT")?;
    let cache =
        dirs::cache_dir().ok_or_else(|| Error::Failed("there is no cache folder; set XDG_CACHE_HOME".into()))?;
    let folder = cache.join("langevin");
    // With its hash in the name, another archive can never pass for the official one.
    let path = folder.join(format!("cifar-10-{}.tar.gz", &sha256[..12]));
    let mut has_waited = false;
    while !path.exists() {
        fs::create_dir_all(&folder).or_failed(format_args!("cannot write {}", folder.display()))?;
        match Output::try_claim(&path, control)? {
            Some(_sole_writer) if !path.exists() => {
                control.note(format_args!("downloading {url} to {}", path.display()));
                replace_file(&path, |temporary| fetch(&url, &sha256, timeout, temporary, control))?;
            }
            None if !has_waited => control.note("waiting for another langevin, which is downloading CIFAR-10"),
            _ => {}
        }
        has_waited = true;
    }
    Ok(path)
}

fn fetch(url: &str, sha256: &str, timeout: f64, path: &Path, control: &Control) -> Result<()> {
    let failure = |cause: String| Error::Failed(format!("cannot download {url}: {cause}; {CURE}"));
    let subject = format!("cannot write {}", path.display());
    // Another thread waits for the network, so that this one can notice cancellation and the time-out.
    let (sender, chunks) = mpsc::sync_channel(16);
    let address = url.to_owned();
    std::thread::spawn(move || receive(&address, &sender).or_else(|cause| sender.send(Err(cause.to_string()))));
    let mut file = File::create(path).or_failed(&subject)?;
    let mut hash = Sha256::new();
    let mut progress = ProgressMeter::new(control, "CIFAR-10".into(), "MB");
    let mut received = 0;
    let mut heard = Instant::now();
    loop {
        control.check()?;
        match chunks.recv_timeout(POLL) {
            Ok(chunk) => {
                let chunk = chunk.map_err(failure)?;
                file.write_all(&chunk).or_failed(&subject)?;
                hash.update(&chunk);
                received += chunk.len();
                heard = Instant::now();
                progress.update(received as f64 / 1e6, BYTES.max(received as u64) as f64 / 1e6);
            }
            Err(RecvTimeoutError::Timeout) if heard.elapsed().as_secs_f64() < timeout => {}
            Err(RecvTimeoutError::Timeout) => return Err(failure(format!("timed out: nothing came for {timeout} s"))),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    match hex::encode(hash.finalize()) {
        found if found == sha256 => Ok(()),
        found => Err(failure(format!("the {received} bytes that came have SHA-256 {found}, not {sha256}"))),
    }
}

/// Sends the body in chunks, until it ends or nobody listens.
fn receive(url: &str, chunks: &SyncSender<Result<Vec<u8>, String>>) -> Result<(), ureq::Error> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, which a public, hash-checked file does not need"
    )]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(authorities()).unversioned_rustls_crypto_provider(cryptography).build();
    let response = ureq::Agent::config_builder().tls_config(tls).build().new_agent().get(url).call()?;
    let mut body = response.into_body().into_with_config().limit(MAX_BYTES).reader();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = body.read(&mut buffer)?;
        if length == 0 || chunks.send(Ok(buffer[..length].into())).is_err() {
            return Ok(());
        }
    }
}

/// The system's certificate authorities, which include a site's own, and Mozilla's, since a container may have none.
fn authorities() -> RootCerts {
    let system = rustls_native_certs::load_native_certs().certs;
    let all = system.iter().chain(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    all.map(|certificate| Certificate::from_der(certificate).to_owned()).into()
}
