//! A command in a pseudo-terminal, seen as a person would see it.

use std::io::{Read, Write};
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::wait::{PATIENCE, PROCESS_DEADLINE, within};
use super::{Output, Run};

const ROWS: u16 = 50;
const COLUMNS: u16 = 160;

pub struct Terminal {
    command: String,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    display: Arc<Mutex<Display>>,
    first_modes: String,
}

struct Display {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    closed: bool,
}

impl Terminal {
    pub(super) fn open(run: Run) -> Self {
        let pair = native_pty_system().openpty(size(ROWS, COLUMNS)).unwrap();
        let first_modes = modes(pair.master.as_ref());
        let mut builder = CommandBuilder::from_argv(run.words.clone());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        run.variables.iter().for_each(|(name, value)| builder.env(name, value));
        builder.cwd(&run.folder);
        // A person owns their terminal, and programs such as tmux open it again by name.
        let owner = std::os::unix::fs::MetadataExt::uid(&run.folder.metadata().unwrap());
        let _ = std::os::unix::fs::chown(pair.master.tty_name().unwrap(), Some(owner), None);
        let child = pair.slave.spawn_command(builder).unwrap();

        let parser = vt100::Parser::new(cells(ROWS), cells(COLUMNS), 0);
        let display = Arc::new(Mutex::new(Display { parser, bytes: vec![], closed: false }));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), display.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let mut display = shared.lock().unwrap();
                display.parser.process(&buffer[..length]);
                display.bytes.extend(&buffer[..length]);
            }
            shared.lock().unwrap().closed = true;
        });
        let keyboard = pair.master.take_writer().unwrap();
        let command = format!("{:?}", run.words);
        Self { command, master: pair.master, keyboard, child, display, first_modes }
    }

    /// Types this. Enter is "\r", Ctrl-C is "\x03".
    pub fn send(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.display.lock().unwrap().parser.screen_mut().set_size(cells(rows), cells(columns));
        self.master.resize(size(rows, columns)).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.process_id().unwrap() as i32), signal).unwrap();
    }

    /// The text now on the screen.
    pub fn screen(&self) -> String {
        self.state().contents()
    }

    /// The screen with its cursor and modes.
    pub fn state(&self) -> vt100::Screen {
        self.display.lock().unwrap().parser.screen().clone()
    }

    /// All that was ever written to it, escapes included.
    pub fn transcript(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().unwrap().bytes).into_owned()
    }

    /// Waits for this text on the screen or in the transcript, and returns the screen.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        let shown = || self.screen().contains(text) || self.transcript().contains(text);
        let _ = within(PROCESS_DEADLINE, || self.is_closed() || shown(), |done| *done);
        assert!(shown(), "{} never showed {text:?}; the screen:\n{}", self.command, self.screen());
        self.screen()
    }

    /// `None` while the command runs.
    pub fn code(&mut self) -> Option<i32> {
        self.child.try_wait().unwrap().map(|status| status.exit_code() as i32)
    }

    /// Waits for the command to end. The output's stdout is the transcript.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let ended = within(PROCESS_DEADLINE, || self.child.try_wait().unwrap(), Option::is_some);
        let Ok(Some(status)) = ended else { panic!("{} never ended; the screen:\n{}", self.command, self.screen()) };
        let closed = within(PATIENCE, || self.is_closed(), |closed| *closed);
        assert!(closed.is_ok(), "{} left a process on the terminal", self.command);
        Output {
            command: self.command.clone(),
            code: Some(status.exit_code() as i32),
            stdout: self.transcript(),
            stderr: String::new(),
        }
    }

    /// Asserts that line modes, cursor, screen and input modes are as they were at the start.
    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(modes(self.master.as_ref()), self.first_modes, "the line modes changed");
        let (screen, fresh) = (self.state(), vt100::Parser::default());
        assert!(!screen.hide_cursor(), "the cursor is still hidden");
        assert!(!screen.alternate_screen(), "the alternate screen is still on");
        let still_on = screen.input_mode_diff(fresh.screen());
        assert_eq!(still_on, "", "an input mode is still on");
    }

    /// Whether a program takes the keys as they are.
    pub fn is_raw(&self) -> bool {
        !modes(self.master.as_ref()).contains("ISIG")
    }

    fn is_closed(&self) -> bool {
        self.display.lock().unwrap().closed
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

fn cells(count: u16) -> NonZero<u16> {
    NonZero::new(count).unwrap()
}

fn size(rows: u16, cols: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn modes(master: &dyn MasterPty) -> String {
    let modes = master.get_termios().unwrap();
    format!("{:?}", (modes.input_flags, modes.output_flags, modes.local_flags))
}
