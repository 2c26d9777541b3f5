//! Lends the user's terminal to a command in a sandbox.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use hole_compiler::terminal::{Input, Size};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::getpgrp;
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use super::Screen;

pub const LEAVE_KEY: &str = r"Ctrl-\";
const SIZE_WITHOUT_TERMINAL: Size = Size { rows: 40, columns: 120 };
/// A later stop is not the answer to Ctrl-Z. The agent must not choose when the user's keys go to the host's shell.
const STOPS_WITHIN: Duration = Duration::from_secs(3);

#[derive(PartialEq)]
pub enum Parting {
    /// The other side has closed the link.
    Closed,
    /// The user has pressed `LEAVE_KEY`.
    Left,
}

struct Console {
    link: Mutex<UnixStream>,
    display: File,
    modes: Termios,
    state: Mutex<State>,
}

struct State {
    screen: Screen,
    is_lent: bool,
    has_left: bool,
    asked_to_stop: Option<Instant>,
}

pub fn size() -> Size {
    let known = termios::tcgetwinsize(io::stdout()).ok().filter(|it| it.ws_row > 0 && it.ws_col > 0);
    known.map_or(SIZE_WITHOUT_TERMINAL, |it| Size { rows: it.ws_row, columns: it.ws_col })
}

/// Sends `link` an `Input` a line and shows what comes back. The keyboard is not given back before this process ends.
pub fn lend(mut link: &UnixStream, may_leave: bool) -> Result<Parting> {
    let console = Arc::new(Console {
        link: link.try_clone()?.into(),
        display: io::stdout().as_fd().try_clone_to_owned()?.into(),
        modes: termios::tcgetattr(io::stdin())?,
        state: State { screen: Screen::new(size()), is_lent: true, has_left: false, asked_to_stop: None }.into(),
    });
    let signals = Signals::new([SIGWINCH, SIGHUP, SIGINT, SIGTERM])?;
    console.make_raw()?;
    console.send(&Input::Size(size()));
    let (for_signals, for_keys, way_out) = (console.clone(), console.clone(), link.try_clone()?);
    thread::spawn(move || for_signals.follow(signals));
    thread::spawn(move || for_keys.pass_keys(may_leave.then_some(way_out)));

    let mut chunk = [0; 8 << 10];
    while let Ok(length @ 1..) = link.read(&mut chunk)
        && (&console.display).write_all(&chunk[..length]).is_ok()
    {
        let mut state = console.state();
        state.screen.process(&chunk[..length]);
        if state.screen.take_stop() {
            let is_wanted = state.asked_to_stop.take().is_some_and(|then| then.elapsed() < STOPS_WITHIN);
            drop(state);
            console.answer_stop(is_wanted);
        }
    }
    console.give_back();
    Ok(if console.state().has_left { Parting::Left } else { Parting::Closed })
}

impl Console {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, input: &Input) {
        let _ = self.link.lock().unwrap_or_else(PoisonError::into_inner).write_all(input.line().as_bytes());
    }

    fn make_raw(&self) -> io::Result<()> {
        let mut raw = self.modes.clone();
        raw.make_raw();
        Ok(termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?)
    }

    fn restore_modes(&self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.modes);
    }

    fn give_back(&self) {
        let mut state = self.state();
        if std::mem::take(&mut state.is_lent) {
            let way_below = if state.has_left { state.screen.way_below() } else { String::new() };
            self.restore_modes();
            let _ = (&self.display).write_all((way_below + &state.screen.undoing()).as_bytes());
        }
    }

    /// The command has put the screen in order itself, as for a shell of its own machine.
    fn answer_stop(&self, is_wanted: bool) {
        if is_wanted {
            self.restore_modes();
            let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
            // It returns after `fg`, or at once where no shell controls jobs.
            let _ = killpg(getpgrp(), Signal::SIGTSTP);
            let _ = self.make_raw();
            self.resize();
        }
        self.send(&Input::Resume);
    }

    fn resize(&self) {
        self.state().screen.resize(size());
        self.send(&Input::Size(size()));
    }

    fn follow(&self, mut signals: Signals) {
        for signal in signals.forever() {
            if signal == SIGWINCH {
                self.resize();
            } else {
                self.give_back();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    }

    fn pass_keys(&self, way_out: Option<UnixStream>) {
        let mut chunk = [0; 8 << 10];
        while let Ok(length @ 1..) = io::stdin().read(&mut chunk) {
            let keys = &chunk[..length];
            if let Some((link, at)) = way_out.as_ref().zip(find_with_control(b'\\', keys)) {
                self.send(&Input::Keys(keys[..at].to_vec()));
                self.state().has_left = true;
                return drop(link.shutdown(Shutdown::Both));
            }
            if find_with_control(b'z', keys).is_some() {
                self.state().asked_to_stop = Some(Instant::now());
            }
            self.send(&Input::Keys(keys.to_vec()));
        }
    }
}

/// Where `key` is pressed with Ctrl: as a control character, or as kitty's protocol or xterm's spells it.
fn find_with_control(key: u8, keys: &[u8]) -> Option<usize> {
    // Kitty adds the bits of Caps Lock and Num Lock, and on request says that it is a press.
    let kitty =
        [5, 69, 133, 197].into_iter().flat_map(|held| ["", ":1"].map(|event| format!("\x1b[{key};{held}{event}u")));
    let spellings = kitty.chain([format!("\x1b[27;5;{key}~"), char::from(key & 0x1f).into()]);
    spellings.filter_map(|it| keys.windows(it.len()).position(|part| part == it.as_bytes())).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_however_the_terminal_spells_it() {
        for keys in ["ab\x1c", "ab\x1b[92;5u", "ab\x1b[92;133:1u", "ab\x1b[27;5;92~c"] {
            assert_eq!(find_with_control(b'\\', keys.as_bytes()), Some(2), "{keys:?}");
        }
        assert_eq!(find_with_control(b'\\', b"\\\x1a\x1b[92u\x1b[92;5:3u"), None);
    }
}
