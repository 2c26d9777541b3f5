//! Gets the secrets that come from a command or a file, at the start and again while the sandbox runs.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::network::{Source, Writable, check_value};
use hole_compiler::delivery::Delivery;
use hole_compiler::model::egress::Injection;
use hole_compiler::settings::decode;
use hole_compiler::spec::GATEWAY;
use hole_compiler::value::Expansion;
use process_control::{ChildExt, Control};

use crate::instance::{Instance, Watch};
use crate::{host, ui};

/// A password manager may wait for a finger or a password.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(30);
const LONGEST_READ: u64 = 1 << 20;
const MOST_LINKS: usize = 40;

pub(super) fn fetch(injection: &Injection, expansion: &Expansion, writable: &Writable) -> Result<Option<String>> {
    let Some(source) = Source::of(injection, expansion) else { return Ok(None) };
    let bytes = match &source {
        Source::Command(words) => run(words, writable),
        Source::File(path) => read(path, writable),
    };
    let bytes =
        bytes.with_context(|| format!("cannot get the secret {} ({})", injection.variable, injection.origin))?;
    let value = decode(&bytes).trim().to_owned();
    check_value(injection, &value).map_err(hole_compiler::diagnostic::Diagnostics::from)?;
    Ok(Some(value))
}

fn read(path: &Path, writable: &Writable) -> Result<Vec<u8>> {
    refuse_writable(path, writable)?;
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LONGEST_READ).read_to_end(&mut bytes));
    read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
}

/// In the root folder, and with no folder on its PATH that the agent can write, such as `node_modules/.bin`.
fn run(words: &[String], writable: &Writable) -> Result<Vec<u8>> {
    let (name, arguments) = words.split_first().context("there is no command")?;
    let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let path = env::join_paths(folders.iter().filter(|it| it.is_absolute() && holder(it, writable).is_none()))?;
    let program = which::which_in(name, Some(&path), "/").map_err(|_| {
        ui::hint(format_args!("there is no program `{name}`"), "it runs in /, and must lie outside the project")
    })?;
    let named = arguments.iter().flat_map(|word| Writable::paths_in(word));
    named.chain([program.clone()]).try_for_each(|path| refuse_writable(&path, writable))?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").env("PWD", "/").env_remove("OLDPWD").env("PATH", path);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let child = child.with_context(|| format!("cannot run {name}"))?;
    let output = child.controlled_with_output().time_limit(ANSWER_WITHIN).terminate_for_timeout().wait()?;
    let output = output.with_context(|| format!("{name} gave no answer in two minutes"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed ({}): {:.500}", output.status, complaint.trim());
    Ok(output.stdout)
}

fn refuse_writable(path: &Path, writable: &Writable) -> Result<()> {
    let Some(holder) = holder(path, writable) else { return Ok(()) };
    let cause = format!("the agent could change {}, since it can write {}", path.display(), holder.display());
    Err(ui::hint(cause, "keep it outside the project and all that is mounted writable"))
}

/// Follows `path` step by step, since a link on the way is as good to the agent as its end.
fn holder(path: &Path, writable: &Writable) -> Option<PathBuf> {
    let parts = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
    let (mut ahead, mut here, mut links) = (parts(path), PathBuf::from("/"), 0);
    while let Some(part) = ahead.pop() {
        if part == Path::new("..") {
            here.pop();
            continue;
        }
        here.push(part);
        if let Some(holder) = writable.holder(&here) {
            return Some(holder.to_owned());
        } else if let Some(target) = here.read_link().ok().filter(|_| links < MOST_LINKS) {
            here.pop();
            ahead.extend(parts(&target));
            links += 1;
        }
    }
    None
}

/// In the supervisor: when each secret is next due, and whether the last attempt failed.
#[derive(Default)]
pub(super) struct Renewals {
    injections: Vec<Injection>,
    /// By the clock on the wall, since the other stands still while the machine sleeps.
    due: BTreeMap<String, (SystemTime, bool)>,
}

impl Renewals {
    pub fn new(instance: &Instance) -> Result<Self> {
        let injections = instance.bundle()?.sandbox().egress.injections.clone();
        // A supervisor that has come back to a sandbox may be late.
        let started = SystemTime::try_from(instance.record.started)?;
        let due = injections.iter().filter_map(|it| Some((it.id(), (started + interval(it)?, false)))).collect();
        Ok(Self { injections, due })
    }

    /// A failure leaves the gateway with the value that it has.
    pub fn renew_due(&mut self, instance: &Instance, watch: &Watch, writable: &Writable) {
        for injection in &self.injections {
            let Some(((due, has_failed), every)) = self.due.get_mut(&injection.id()).zip(interval(injection)) else {
                continue;
            };
            if *due > SystemTime::now() {
                continue;
            }
            let renewed = renew(instance, injection, writable);
            if let Some(error) = renewed.as_ref().err().filter(|_| !*has_failed && watch.wait(Duration::ZERO)) {
                watch.tell(&format!("{error:#}; the gateway keeps its last value, and hole tries again"));
            }
            *has_failed = renewed.is_err();
            *due = SystemTime::now() + if *has_failed { every.min(TRY_AGAIN_AFTER) } else { every };
        }
    }
}

fn interval(injection: &Injection) -> Option<Duration> {
    Some(injection.secret.from.as_ref()?.refresh?.get())
}

fn renew(instance: &Instance, injection: &Injection, writable: &Writable) -> Result<()> {
    let variables = host::variables();
    let (home, project) = (Path::new(&instance.record.user.home), Path::new(&instance.record.identity.project));
    let Some(value) = fetch(injection, &Expansion { home, project, variables: &variables }, writable)? else {
        return Ok(());
    };
    // Under the lock, and only if the settings have not given the secret other hosts meanwhile.
    let Some(life) = instance.lock()?.filter(|life| life.instance.phase().is_live()) else { return Ok(()) };
    let bundle = life.instance.bundle()?;
    if bundle.sandbox().egress.injections.iter().any(|it| it.id() == injection.id() && it.secret == injection.secret) {
        instance.engine.deliver(instance.container(GATEWAY), &Delivery::renewal(&injection.id(), &value))?;
    }
    Ok(())
}
