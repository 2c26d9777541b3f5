//! Waiting for a condition, never for a time.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// For a condition. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// For a process, which may have to build images on a busy machine.
pub const PROCESS_DEADLINE: Duration = Duration::from_secs(900);

/// Looks until what it sees is `good`, and returns that. Fails with the last thing it saw.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    match within(PATIENCE, look, good) {
        Ok(seen) => seen,
        Err(seen) => panic!("gave up waiting until {what}; last saw: {seen:#?}"),
    }
}

#[track_caller]
pub fn eventually_equals<T: Debug + PartialEq<U>, U: Debug>(look: impl FnMut() -> T, expected: U) {
    eventually(&format!("it is {expected:?}"), look, |seen| *seen == expected);
}

pub(super) fn within<T>(limit: Duration, mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> Result<T, T> {
    let start = Instant::now();
    loop {
        let late = start.elapsed() > limit;
        let seen = look();
        if good(&seen) {
            return Ok(seen);
        } else if late {
            return Err(seen);
        }
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(3), Duration::from_millis(200)));
    }
}
