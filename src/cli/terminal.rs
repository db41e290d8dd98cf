//! A run as the command line shows it on stderr: bars on a terminal, occasional plain lines in a log.

use crate::control::{Control, Progress, RunEvent};
use crate::error::{Context, Result};
use crate::number::significant;
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use std::collections::HashMap;
use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

const BAR_STEPS: f64 = 1000.0;
const FIRST_LINE: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// A handle whose events go to stderr.
pub fn control() -> Control {
    let terminal = Mutex::new(Terminal::default());
    Control::observed_by(move |event| terminal.lock().unwrap_or_else(PoisonError::into_inner).show(event))
}

/// Has the signals by which batch systems and terminals end a job cancel its runs instead.
pub fn cancel_on_signals(control: &Control) -> Result<()> {
    for signal in [SIGTERM, SIGINT, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, control.flag()).or_failed("cannot handle signals")?;
    }
    Ok(())
}

#[derive(Default)]
struct Terminal {
    screen: MultiProgress,
    /// By label: on a terminal the bars, and in a log the time of each work's latest line.
    bars: HashMap<String, ProgressBar>,
    latest_lines: HashMap<String, Duration>,
}

impl Terminal {
    fn show(&mut self, event: RunEvent) {
        match event {
            RunEvent::Note(line) => self.print(line),
            RunEvent::Progress(progress) if self.screen.is_hidden() => self.log(progress),
            RunEvent::Progress(progress) => self.draw(progress),
            RunEvent::Ended(label) => {
                self.latest_lines.remove(label);
                if let Some(bar) = self.bars.remove(label) {
                    bar.finish_and_clear();
                    self.screen.remove(&bar);
                }
            }
        }
    }

    /// A log that cannot be written does not end the run.
    fn print(&self, line: &str) {
        self.screen.suspend(|| std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok());
    }

    /// The gaps between lines double, up to a limit.
    fn log(&mut self, progress: &Progress) {
        let latest = self.latest_lines.get(&progress.label).copied().filter(|&latest| latest <= progress.elapsed);
        if progress.elapsed >= latest.map_or(FIRST_LINE, |latest| latest + latest.min(LONGEST_SILENCE)) {
            self.latest_lines.insert(progress.label.clone(), progress.elapsed);
            self.print(&format!("{}: {}", progress.label, progress_message(progress)));
        }
    }

    fn draw(&mut self, progress: &Progress) {
        let bar = self.bars.entry(progress.label.clone()).or_insert_with_key(|label| {
            let style = ProgressStyle::with_template("{prefix} {bar:20} {wide_msg}").expect("the template is valid");
            self.screen.add(ProgressBar::new(BAR_STEPS as u64).with_style(style).with_prefix(label.clone()))
        });
        bar.set_message(progress_message(progress));
        bar.set_position((progress.fraction * BAR_STEPS) as u64);
    }
}

/// The share that is done, the rate, the time that is left and the latest finding.
pub fn progress_message(progress: &Progress) -> String {
    let mut parts = vec![
        format!("{:.1}%", 100.0 * progress.fraction),
        format!("{} {}/s", significant(progress.rate, 3), progress.unit),
    ];
    parts.extend(progress.remaining.map(|remaining| format!("{} left", HumanDuration(remaining))));
    parts.extend(Some(progress.detail.clone()).filter(|detail| !detail.is_empty()));
    parts.join(", ")
}
