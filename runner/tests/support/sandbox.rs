//! A running sandbox whose agent is a shell that does as the test says.

use std::sync::Mutex;

use super::{Background, Output, Run};

/// Each line of input is a script in hex; each answer is a line with its code and its output in hex.
const SHELL: &str = r#"
scratch=$(mktemp -d) count=0
hex() { od -An -v -tx1 "$1" | tr -d ' \n'; }
echo '<ready>'
while read -r script && [ "$script" != quit ]; do
  count=$((count + 1)) file=$scratch/$count
  printf %b "$script" >"$file"
  bash "$file" </dev/null >"$file.out" 2>"$file.err"
  echo "<$count> $? $(hex "$file.out") $(hex "$file.err") </$count>"
  rm -f "$file" "$file.out" "$file.err"
done
"#;

pub struct Sandbox {
    process: Mutex<Background>,
    count: Mutex<usize>,
    /// What runs a script as root, where sudo cannot.
    root: Option<Run>,
}

impl Sandbox {
    /// Takes a `hole apply shell …` or `hole exec …` that has no `--` yet, and waits for the shell.
    #[track_caller]
    pub fn start(hole: Run) -> Self {
        let mut process = hole.args(["--", "bash", "-c", SHELL]).spawn();
        process.wait_for("<ready>");
        Self { process: process.into(), count: 0.into(), root: None }
    }

    pub(super) fn with_root(mut self, root: Run) -> Self {
        self.root = Some(root);
        self
    }

    /// Runs a bash script as the agent would, and waits for it but not for its background jobs.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        let mut count = self.count.lock().unwrap();
        *count += 1;
        let mut process = self.process.lock().unwrap();
        process.send(&(script.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>() + "\n"));
        let printed = process.wait_for(&format!("</{count}>")).stdout;
        let (_, answer) = printed.rsplit_once(&format!("<{count}> ")).unwrap();
        let fields: Vec<_> = answer.split(' ').collect();
        let text = |field| String::from_utf8_lossy(&hex::decode(field).unwrap()).into_owned();
        Output {
            command: format!("(in the sandbox) {script}"),
            code: fields[0].parse().ok(),
            stdout: text(fields[1]),
            stderr: text(fields[2]),
        }
    }

    /// As root.
    #[track_caller]
    pub fn sudo(&self, script: &str) -> Output {
        match &self.root {
            Some(root) => root.clone().arg(script).run(),
            None => self.sh(&format!("sudo bash -c {}", shlex::try_quote(script).unwrap())),
        }
    }

    /// What hole has printed so far.
    pub fn output(&self) -> Output {
        self.process.lock().unwrap().output()
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        self.process.lock().unwrap().signal(signal);
    }

    /// Ends the agent, and waits for hole.
    #[track_caller]
    pub fn finish(self) -> Output {
        let mut process = self.process.lock().unwrap();
        process.offer("quit\n");
        process.wait()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let (false, Ok(process)) = (std::thread::panicking(), self.process.get_mut()) {
            process.offer("quit\n");
            process.wait();
        }
    }
}
