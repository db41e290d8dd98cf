//! `langevin doctor`

use super::caller::{Answer, Reply};
use super::printing::{Exit, Format};
use crate::control::Control;
use crate::device::{Device, DeviceChoice};
use crate::error::Result;
use crate::gpu::{self, Card, Census, Check, Gpu};
use crate::random::{KNOWN_ANSWERS, philox};
use crate::report::Summary;
use clap::Args;
use serde_json::{Value, json};

#[derive(Args)]
pub struct DoctorArguments {
    /// auto, cpu, cuda (every visible GPU) or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: DoctorArguments, control: &Control) -> Result<Answer> {
    let mut summary = Summary::default();
    describe_installation(&mut summary);
    let cpu_is_right = KNOWN_ANSWERS.iter().all(|(counter, key, answer)| philox(*counter, *key) == *answer);
    let mut checks = vec![json!({"device": "cpu", "check": "generator's known answers", "passed": cpu_is_right})];
    let mut cards = Vec::new();
    let mut examine = |ordinal| -> Result<()> {
        let card = Card::at(ordinal)?;
        // Kernels whose library is missing cannot be used, and the facts above say so.
        let usable = Check::all(&card).into_iter().filter(|check| check.library().is_ok());
        checks.extend(usable.flat_map(|check| rows(&card, check, control)));
        // Opened last, since some cards admit one process at a time.
        let (free, total) = Gpu::open(ordinal, control)?.memory()?;
        cards.push(json!({
            "device": card.to_string(),
            "multiprocessors": card.multiprocessors,
            "free_mib": free >> 20,
            "total_mib": total >> 20,
            "cache": card.cache_folder().to_string_lossy(),
        }));
        Ok(())
    };
    if let Err(cause) = arguments.device.ordinals().and_then(|mut ordinals| ordinals.try_for_each(&mut examine)) {
        checks.push(failure("cuda", "opening the GPUs", cause));
    }
    let passed = checks.iter().all(|check| check["passed"] == true);
    summary.fact("all_checks_passed", passed);
    summary.table("checks", checks);
    summary.table("gpus", cards);
    Ok(Reply::Summary(summary, arguments.format).with(if passed { Exit::Done } else { Exit::Failed }))
}

fn describe_installation(summary: &mut Summary) {
    let release = |(major, minor)| format!("CUDA {major}.{minor}");
    summary.fact("build", crate::BUILD);
    summary.fact("cpu", Device::Cpu.to_string());
    let full = gpu::driver_release().map_or(String::new(), |full| format!(" ({full})"));
    summary.fact("driver", gpu::driver_version().map_or("not found".into(), |version| release(version) + &full));
    summary.fact(
        "gpus_visible",
        match gpu::census() {
            Ok(Census::Gpus(count)) => count.to_string(),
            Ok(Census::None(cause)) => format!("none: {cause}"),
            Err(cause) => cause.to_string(),
        },
    );
    summary.fact("compiler", gpu::TOOLKIT_VERSION.map_or("none: this build runs on the CPU alone".into(), release));
    summary.fact("kernels", gpu::IMAGES.iter().map(|image| image.0).collect::<Vec<_>>().join(" "));
    summary.fact(
        "nvrtc",
        gpu::nvrtc::version()
            .map_or("not found (formulas on a GPU need it)".into(), |(major, minor)| format!("{major}.{minor}")),
    );
    summary.fact("cublas", Check::Cublas.library().unwrap_or("not found (f32 training on a GPU needs it)".into()));
}

/// Runs a check afresh, and gives a row for each of its findings.
fn rows(card: &Card, check: Check, control: &Control) -> Vec<Value> {
    let device = format!("cuda:{}", card.ordinal);
    let verdict = match card.check_again(check, control) {
        Ok(verdict) => verdict,
        Err(cause) => return vec![failure(&device, check, cause)],
    };
    let found = verdict.findings.iter().map(|finding| {
        json!({
            "device": device,
            "check": format!("{check}: {}", finding.what),
            "passed": finding.passed(),
            "error": finding.error,
            "tolerance": finding.tolerance,
        })
    });
    found.chain(verdict.fault.iter().map(|fault| failure(&device, check, fault))).collect()
}

fn failure(device: &str, check: impl ToString, cause: impl ToString) -> Value {
    json!({"device": device, "check": check.to_string(), "passed": false, "cause": cause.to_string()})
}
