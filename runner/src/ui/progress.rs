//! Shows that a long step is moving.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// A spinner with the step's latest line in a terminal; elsewhere one line at the start.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(step: &str) -> Self {
        let progress = Self::in_terminal(step);
        if progress.0.is_hidden() {
            super::say(format_args!("hole: {step}"));
        }
        progress
    }

    /// For a step that is always taken, and so is no news in a log.
    pub fn in_terminal(step: &str) -> Self {
        let bar = ProgressBar::new_spinner().with_prefix(step.to_owned());
        if !bar.is_hidden()
            && let Ok(style) = ProgressStyle::with_template("{spinner} {prefix} ({elapsed}) {wide_msg}")
        {
            bar.set_style(style);
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn show(&self, line: &str) {
        self.0.set_message(super::printable(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
