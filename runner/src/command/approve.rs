//! `hole approve`: shows refusals as they happen, and takes no, once or always for each.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use hole_compiler::model::egress::Change;
use hole_compiler::verdict::{Refusal, StartUp, refusals};
use nix::sys::termios::{FlushArg, tcflush};

use super::allow;
use crate::features::network::record::Record;
use crate::features::network::report;
use crate::instance::{Instance, registry};
use crate::project::PolicyArgs;
use crate::store::Home;
use crate::ui::{self, Exit};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// A sandbox's name or id, or a project: all of its running sandboxes
    #[arg(value_name = "NAME|PATH", default_value = ".")]
    sandbox: String,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// One sandbox's refusals.
struct Followed {
    record: Record,
    start_up: StartUp,
    /// Each is shown once.
    shown: BTreeSet<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    if running(&home, &args.sandbox).is_empty() {
        let cause = format!("no sandbox is running for `{}`", args.sandbox);
        return Err(ui::hint(
            cause,
            "`hole list` shows the sandboxes, and `hole logs --denied` what the last was refused",
        ));
    }
    ui::say("hole: waiting for refusals; Ctrl-C ends this, and not the sandbox");
    let mut followed = BTreeMap::new();
    loop {
        let instances = running(&home, &args.sandbox);
        if instances.is_empty() {
            ui::say("hole: the sandbox has ended");
            return Ok(Exit::FINE);
        }
        for instance in &instances {
            if !followed.contains_key(instance.id()) {
                let record = report::since_last_exit(instance)?;
                followed.insert(
                    instance.id().to_owned(),
                    Followed { record, start_up: report::start_up(instance), shown: BTreeSet::new() },
                );
            }
            let news = followed.get_mut(instance.id()).map(|it| it.news(instance)).transpose()?;
            for refusal in news.into_iter().flatten() {
                if !settle(&instance.refreshed(), &refusal, &args.policy)? {
                    return Ok(Exit::FINE);
                }
            }
        }
        thread::sleep(LOOK_EVERY);
    }
}

fn running(home: &Home, word: &str) -> Vec<Instance> {
    let mut instances = registry::find(home, word).map(|it| vec![it]).unwrap_or_else(|_| {
        let project = Path::new(word).canonicalize().unwrap_or_default();
        registry::all(home).into_iter().filter(|it| Path::new(&it.record.identity.project) == project).collect()
    });
    instances.retain(|instance| instance.phase().is_live() && instance.is_looked_after());
    instances
}

impl Followed {
    fn news(&mut self, instance: &Instance) -> Result<Vec<Refusal>> {
        let (own, work): (Vec<_>, Vec<_>) = self.record.read()?.into_iter().partition(|it| self.start_up.explains(it));
        for Refusal { entry, .. } in refusals(&own).iter().filter(|it| self.shown.insert(it.entry.to_string())) {
            ui::say(format_args!("{} tries {entry} as it starts, and works without it", instance.record.agent));
        }
        Ok(refusals(&work)
            .into_iter()
            .filter(|it| self.shown.insert(format!("{} {:?}", it.entry, it.obstacle)))
            .collect())
    }
}

/// `false` when there will be no more answers.
fn settle(instance: &Instance, refusal: &Refusal, policy: &PolicyArgs) -> Result<bool> {
    let (id, entry) = (instance.id(), &refusal.entry);
    // The answer to an earlier question may have opened it.
    let obstacle = match (refusal.obstacle, instance.bundle()) {
        (Some(obstacle), _) => Some(obstacle.to_string()),
        (None, Ok(bundle)) => match Change::Add(entry.clone()).applied_to(&bundle) {
            Ok(changed) if changed.digest() == bundle.digest() => return Ok(true),
            changed => changed.err().and_then(|errors| Some(errors.into_iter().next()?.message)),
        },
        (None, Err(_)) => None,
    };
    if let Some(obstacle) = obstacle {
        ui::say(format_args!("{id} was refused {entry}: {}", ui::printable(obstacle)));
        return Ok(true);
    }
    if let Some(breach) = instance.breaches_by(entry, policy)?.first() {
        let why = format!("{}; {}", breach.message(), breach.whom_to_ask());
        ui::say(format_args!("{id} was refused {entry}: {}", ui::printable(why)));
        return Ok(true);
    }
    // Keys typed before the question was shown do not answer it.
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    ui::say(format_args!("{id} was refused {entry}"));
    refusal.caution().iter().for_each(|caution| ui::say(format_args!("  caution: {caution}")));
    loop {
        let _ = write!(io::stderr(), "  Allow it? [N]o, [o]nce for this sandbox, [a]lways for the project: ");
        let mut answer = String::new();
        if !io::stdin().read_line(&mut answer).is_ok_and(|length| length > 0) {
            ui::say("");
            return Ok(false);
        }
        let is_once = match answer.trim().to_lowercase().as_str() {
            "" | "n" | "no" => return Ok(true),
            "o" | "once" => true,
            "a" | "always" => false,
            _ => continue,
        };
        allow::run(allow::Args::approved(instance, entry, is_once, policy.clone()))
            .map(drop)
            .unwrap_or_else(|error| ui::error(&error));
        return Ok(true);
    }
}
