//! Child processes, each with a deadline, and assertions on what they printed.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::Terminal;
use super::wait::{PROCESS_DEADLINE, within};

/// A command that has not started yet.
#[derive(Clone)]
#[must_use]
pub struct Run {
    pub(super) words: Vec<OsString>,
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) folder: PathBuf,
    input: Option<Vec<u8>>,
}

impl Run {
    /// As the test process's own user (root, in the lab), with its environment.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::bare(&[program]).envs(std::env::vars_os())
    }

    pub(super) fn bare(words: &[impl AsRef<OsStr>]) -> Self {
        Self { words: vec![], variables: vec![], folder: "/".into(), input: None }.args(words)
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let mut run = self.env_remove(&name);
        run.variables.push((name.as_ref().into(), value.as_ref().into()));
        run
    }

    pub fn envs(self, all: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        all.into_iter().fold(self, |run, (name, value)| run.env(name, value))
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.variables.retain(|(other, _)| other != name.as_ref());
        self
    }

    /// A relative folder is taken from the present one, which for a user is the project.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder.push(folder);
        self
    }

    /// Pipes this in. Without it, `run` gives the command /dev/null.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    #[track_caller]
    pub fn run(self) -> Output {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        self.start(stdin).wait()
    }

    /// Starts it in its own process group, with an open pipe for input.
    #[track_caller]
    pub fn spawn(self) -> Background {
        self.start(Stdio::piped())
    }

    pub fn in_terminal(self) -> Terminal {
        Terminal::open(self)
    }

    #[track_caller]
    fn start(self, stdin: Stdio) -> Background {
        let command = self.words.join(OsStr::new(" ")).display().to_string();
        // Files, not pipes: a detached grandchild would keep a pipe open.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut child = Command::new(&self.words[0])
            .args(&self.words[1..])
            .env_clear()
            .envs(self.variables)
            .current_dir(self.folder)
            .process_group(0)
            .stdin(stdin)
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        if let Some(input) = self.input {
            let mut pipe = child.stdin.take().unwrap();
            std::thread::spawn(move || pipe.write_all(&input));
        }
        Background { command, child, stdout, stderr }
    }
}

/// A running command. Dropping it kills its process group.
pub struct Background {
    command: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Background {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn send(&mut self, text: &str) {
        assert!(self.offer(text), "it takes no more input: {:?}", self.output());
    }

    pub(super) fn offer(&mut self, text: &str) -> bool {
        self.child.stdin.as_mut().is_some_and(|pipe| pipe.write_all(text.as_bytes()).is_ok())
    }

    pub fn is_running(&mut self) -> bool {
        self.output().code.is_none()
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Output {
        let status = self.child.try_wait().unwrap();
        Output {
            command: self.command.clone(),
            code: status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n))),
            stdout: read_all(&self.stdout),
            stderr: read_all(&self.stderr),
        }
    }

    /// Waits for this text on stdout or stderr. Fails at once if the command ends without it.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> Output {
        let has_text = |output: &Output| output.text().contains(text);
        let (Ok(output) | Err(output)) =
            within(PROCESS_DEADLINE, || self.output(), |seen| seen.code.is_some() || has_text(seen));
        assert!(has_text(&output), "never printed {text:?}: {output:?}");
        output
    }

    /// Ends its input, and waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.child.stdin.take();
        let ended = within(PROCESS_DEADLINE, || self.child.try_wait().unwrap(), Option::is_some);
        assert!(ended.is_ok(), "never ended: {:?}", self.output());
        self.output()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = killpg(Pid::from_raw(self.pid() as i32), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// Leaves alone the file's position, which the child shares.
fn read_all(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    let _ = file.read_exact_at(&mut bytes, 0);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What a command printed. The assertions chain, and a failing one shows all of it.
#[derive(Clone)]
pub struct Output {
    pub(super) command: String,
    /// 128 + N after signal N, as in a shell. `None` while it runs.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub fn lines(&self) -> Vec<String> {
        self.stdout.lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {self:?}"),
        }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.code(0)
    }

    #[track_caller]
    pub fn failure(self) -> Self {
        self.check("a failure", |it| it.code.is_some_and(|code| code != 0))
    }

    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        self.check(&format!("exit code {code}"), |it| it.code == Some(code))
    }

    /// Ignores white space at the ends.
    #[track_caller]
    pub fn stdout_is(self, text: &str) -> Self {
        self.check(&format!("stdout to be {text:?}"), |it| it.stdout.trim() == text.trim())
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        self.check(&format!("{text:?} on stdout"), |it| it.stdout.contains(text))
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        self.check(&format!("{text:?} on stderr"), |it| it.stderr.contains(text))
    }

    /// On neither stream.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        self.check(&format!("no {text:?}"), |it| !it.text().contains(text))
    }

    #[track_caller]
    fn check(self, expected: &str, holds: impl Fn(&Self) -> bool) -> Self {
        assert!(holds(&self), "expected {expected}: {self:?}");
        self
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(f, "\n$ {command}\n--- exit code {code:?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
