//! The download, against a server of our own on loopback.

use crate::common::{Ran, Scratch};
use crate::files;
use langevin::internal::net::data::synthetic;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest, Sha256};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

struct Server {
    port: u16,
    sha256: String,
    /// The path of each request.
    requests: Receiver<String>,
}

impl Server {
    fn start() -> Self {
        let archive = archive();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (log, requests) = mpsc::channel();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            sha256: hex::encode(Sha256::digest(&archive)),
            requests,
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let path = requested_path(&stream).unwrap();
                log.send(path.clone()).ok();
                answer(stream, &path, &archive).ok();
            }
        });
        server
    }

    fn train(&self, scratch: &Scratch, path: &str, output: &str) -> Command {
        let mut command = scratch.command(&format!("train --device cpu --net fc10 --steps 0 -o {output}"));
        command.env("LANGEVIN_CIFAR10_URL", format!("http://127.0.0.1:{}{path}", self.port));
        command.env("LANGEVIN_CIFAR10_SHA256", &self.sha256).env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        command
    }
}

fn archive() -> Vec<u8> {
    let data = synthetic(10, 2);
    files::gzip(&files::tar(&files::binary(&data.train, &data.test)))
}

fn requested_path(stream: impl Read) -> Option<String> {
    let head: Vec<String> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    Some(head.first()?.split(' ').nth(1)?.into())
}

fn answer(mut stream: impl Read + Write, path: &str, archive: &[u8]) -> std::io::Result<()> {
    let (status, body) = match path {
        "/moved" => ("302 Found\r\nLocation: /archive", &b""[..]),
        "/circle" => ("302 Found\r\nLocation: /circle", &b""[..]),
        "/missing" => ("404 Not Found", &b""[..]),
        "/page" => ("200 OK", &b"<html>Please log in</html>"[..]),
        "/silent" => return stream.read(&mut [0]).map(drop),
        _ => ("200 OK", archive),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    stream.write_all(if path == "/cut" || path == "/stall" { &body[..body.len() / 2] } else { body })?;
    if path == "/stall" { stream.read(&mut [0]).map(drop) } else { Ok(()) }
}

fn cached(scratch: &Scratch) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.path("cache/langevin")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_hundred_processes_share_one_download_through_a_redirect() {
    let server = Server::start();
    let scratch = Scratch::new();
    let start = |task| {
        server.train(&scratch, "/moved", &format!("{task}.h5")).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    for mut task in (0..100).map(start).collect::<Result<Vec<_>, _>>().unwrap() {
        assert!(task.wait().unwrap().success());
    }
    assert_eq!(server.requests.try_iter().collect::<Vec<_>>(), ["/moved", "/archive"]);
    assert_eq!(scratch.open("99.h5").text("data_hash").unwrap(), synthetic(10, 2).hash);
    assert_eq!(cached(&scratch).len(), 1);
}

#[test]
fn a_failed_download_names_its_cause_and_leaves_nothing() {
    let server = Server::start();
    let scratch = Scratch::new();
    let cases = [
        ("/stall", "timed out"),
        ("/silent", "timed out"),
        ("/cut", "disconnected"),
        ("/page", "have SHA-256"),
        ("/missing", "404"),
        ("/circle", "redirects"),
    ];
    for (path, cause) in cases {
        let patience = if cause == "timed out" { "0.3" } else { "60" };
        let mut command = server.train(&scratch, path, "a.h5");
        Ran::of(command.env("LANGEVIN_DOWNLOAD_TIMEOUT", patience)).exits(1).says(path).says(cause).says("--data");
        assert!(cached(&scratch).is_empty() && !scratch.path("a.h5").exists(), "{path}");
    }
    // A mirror is held to the official hash unless it is given another.
    Ran::of(server.train(&scratch, "/archive", "a.h5").env_remove("LANGEVIN_CIFAR10_SHA256"))
        .exits(1)
        .says("not c4a38c50");
    assert!(cached(&scratch).is_empty());
}

#[test]
fn a_download_that_is_stopped_or_killed_does_not_hinder_the_next() {
    let server = Server::start();
    let scratch = Scratch::new();
    for (signal, code) in [("TERM", Some(75)), ("KILL", None)] {
        let mut child = server.train(&scratch, "/stall", "a.h5").stderr(Stdio::null()).spawn().unwrap();
        server.requests.recv().unwrap();
        crate::resume::send(signal, &child);
        assert_eq!(child.wait().unwrap().code(), code);
    }
    Ran::of(&mut server.train(&scratch, "/archive", "a.h5")).exits(0);
    assert_eq!(cached(&scratch), [format!("cifar-10-{}.tar.gz", &server.sha256[..12])]);
}

#[test]
#[ignore = "needs openssl"]
fn https_trusts_the_authorities_that_the_system_does() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = Scratch::new();
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=site -keyout key.pem -out site.pem \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(scratch.path("")).output().unwrap();
    assert!(made.status.success());
    let certificate = CertificateDer::from_pem_file(scratch.path("site.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(scratch.path("key.pem")).unwrap();
    #[allow(deprecated, reason = "the product's own choice of cryptography")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(vec![certificate], key).unwrap());
    let url = format!("https://{}/archive", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream);
            requested_path(&mut stream).map(|path| answer(&mut stream, &path, &archive()));
        }
    });
    let mut train = Server::start().train(&scratch, "", "a.h5");
    Ran::of(train.env("LANGEVIN_CIFAR10_URL", url)).exits(1).says("certificate");
    Ran::of(train.env("SSL_CERT_FILE", scratch.path("site.pem"))).exits(0);
}

#[test]
fn a_socks_proxy_is_used() {
    let server = Server::start();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = Scratch::new();
    let mut train = server.train(&scratch, "/archive", "a.h5");
    train.env("ALL_PROXY", format!("socks5://{}", proxy.local_addr().unwrap()));
    // It answers in the server's place, which sees any request that goes direct.
    let destination = std::thread::spawn(move || {
        let mut stream = proxy.accept().unwrap().0;
        let mut greeting = [0; 2];
        let mut connect = [0; 10];
        stream.read_exact(&mut greeting).unwrap();
        stream.read_exact(&mut vec![0; greeting[1].into()]).unwrap();
        stream.write_all(&[5, 0]).unwrap();
        stream.read_exact(&mut connect).unwrap();
        stream.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).unwrap();
        answer(&stream, &requested_path(&stream).unwrap(), &archive()).unwrap();
        u16::from_be_bytes([connect[8], connect[9]])
    });
    Ran::of(train.env_remove("NO_PROXY").env_remove("no_proxy")).exits(0);
    assert_eq!(server.requests.try_iter().count(), 0);
    assert_eq!(destination.join().unwrap(), server.port);
}
