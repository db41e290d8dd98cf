//! Progress on stderr: bars on a terminal, occasional plain lines in a log.

use crate::number::significant;
use crate::store::Activity;
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

const BAR_STEPS: f64 = 1000.0;
const REFRESH: Duration = Duration::from_millis(500);
const FIRST_LINE: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// Prints a line on stderr without tearing the bars. A log that cannot be written does not end the run.
pub fn note(message: impl Display) {
    BARS.suspend(|| std::io::stderr().write_all(format!("{message}\n").as_bytes()).ok());
}

/// The rate and time left of one piece of work.
pub struct Progress {
    label: String,
    unit: &'static str,
    detail: String,
    fraction: f64,
    /// When the first update came and what was done by then, so that resumed work does not count towards the rate.
    origin: Option<(Instant, f64)>,
    next_refresh: Duration,
    next_line: Duration,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(label: String, unit: &'static str) -> Self {
        Self {
            label,
            unit,
            detail: String::new(),
            fraction: 0.0,
            origin: None,
            next_refresh: REFRESH,
            next_line: FIRST_LINE,
            bar: None,
        }
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn fraction(&self) -> f64 {
        self.fraction
    }

    /// Forgets the work so far, which is to be done again.
    pub(super) fn restart(&mut self) {
        (self.fraction, self.origin) = (0.0, None);
        (self.next_refresh, self.next_line) = (REFRESH, FIRST_LINE);
    }

    /// Text to show after the rate, such as the latest accuracy.
    pub fn set_detail(&mut self, detail: impl Display) {
        self.detail = format!(", {detail}");
    }

    /// Records how much is done, and returns the state whenever the display is due for a refresh.
    pub fn update(&mut self, done: f64, total: f64) -> Option<Activity> {
        self.fraction = if total > 0.0 { done / total } else { 1.0 };
        let (started, done_before) = *self.origin.get_or_insert_with(|| (Instant::now(), done));
        let elapsed = started.elapsed();
        if elapsed < self.next_refresh {
            return None;
        }
        self.next_refresh = elapsed + REFRESH;
        let rate = (done - done_before) / elapsed.as_secs_f64();
        let left = Duration::try_from_secs_f64((total - done) / rate).ok();
        let left_text = left.map_or_else(String::new, |left| format!(", {} left", HumanDuration(left)));
        let message = format!(
            "{:.1}%, {} {}/s{left_text}{}",
            100.0 * self.fraction,
            significant(rate, 3),
            self.unit,
            self.detail
        );
        if !BARS.is_hidden() {
            let bar = self.bar.get_or_insert_with(|| new_bar(&self.label));
            bar.set_message(message);
            bar.set_position((self.fraction * BAR_STEPS) as u64);
        } else if elapsed >= self.next_line {
            self.next_line = elapsed + elapsed.min(LONGEST_SILENCE);
            note(format_args!("{}: {message}", self.label));
        }
        Some(Activity { fraction: self.fraction, seconds_left: left.map(|left| left.as_secs_f64()), silence: None })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            BARS.remove(&bar);
        }
    }
}

fn new_bar(label: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:20} {wide_msg}").expect("the template is valid");
    BARS.add(ProgressBar::new(BAR_STEPS as u64).with_style(style).with_prefix(label.to_owned()))
}
