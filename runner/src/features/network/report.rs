//! What the user learns of the network when the agent exits.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bind::network::log_folder;
use hole_compiler::bundle::Bundle;
use hole_compiler::pod::Position;
use hole_compiler::value::AllowEntry;
use hole_compiler::verdict::{self, Outcome, Refusal, StartUp, Verdict};
use jiff::Timestamp;

use super::record::{self, Record};
use crate::instance::{Instance, notices};
use crate::store::{self, Stored};
use crate::ui;

const MOST_SHOWN: usize = 5;
pub(super) const TIME: &str = "%FT%TZ";

/// Says how much of a kept sandbox's record earlier exits have covered.
fn told_path(instance: &Instance) -> PathBuf {
    instance.folder().join("gateway-told.json")
}

/// The record from where the agent's last exit has left off.
pub fn since_last_exit(instance: &Instance) -> Result<Record> {
    let mut record = Record::new(record::folder_of(instance));
    record.position = Position::load(&told_path(instance))?.unwrap_or_default();
    Ok(record)
}

fn untold(instance: &Instance) -> Result<Vec<Verdict>> {
    let mut record = since_last_exit(instance)?;
    let verdicts = record.read()?;
    if instance.record.kept && !verdicts.is_empty() {
        record.position.save(&told_path(instance))?;
    }
    Ok(verdicts)
}

/// Passes over what an earlier sandbox of this name has left in the record.
pub(super) fn begin(instance: &Instance) {
    if let Err(error) = untold(instance) {
        ui::warn_of(&error);
    }
}

pub fn start_up(instance: &Instance) -> StartUp {
    let of_agent = |bundle: Bundle| {
        let agent = bundle.sandbox().recipes.agent(instance.record.agent.as_str())?;
        let own_hosts = agent.allow.iter().map(|entry| entry.host.clone()).collect();
        Some(StartUp::new(own_hosts, agent.recipe.definition.unneeded_hosts.clone()))
    };
    instance.bundle().ok().and_then(of_agent).unwrap_or_default()
}

fn refusals_of_work(instance: &Instance, mut verdicts: Vec<Verdict>) -> Vec<Refusal> {
    if verdicts.iter().any(|it| it.verdict == Outcome::Denied) {
        let mut start_up = start_up(instance);
        verdicts.retain(|verdict| !start_up.explains(verdict));
    }
    verdict::refusals(&verdicts)
}

pub(super) fn tell(instance: &Instance) -> Result<()> {
    let verdicts = untold(instance)?;
    if let Some(cause) = verdicts.iter().find_map(Verdict::stop_cause) {
        ui::warn(format_args!("the sandbox lost its network during this run: {cause}"));
    }
    refusals("the gateway refused", instance.id(), &refusals_of_work(instance, verdicts), |entry| {
        advice(instance, entry)
    });
    if let Some(path) = dump(instance)? {
        ui::say(format_args!("hole: the names that the sandbox looked up are in {}", ui::printable(path.display())));
    }
    Ok(())
}

/// `advice` says how to allow an entry.
pub fn refusals(title: &str, id: &str, refusals: &[Refusal], advice: impl Fn(&AllowEntry) -> String) {
    if refusals.is_empty() {
        return;
    }
    ui::say(format_args!("hole: {title}:"));
    let shown = &refusals[..refusals.len().min(MOST_SHOWN)];
    let width = shown.iter().map(|it| it.entry.to_string().len()).max().unwrap_or_default();
    for Refusal { entry, obstacle } in shown {
        let advice = obstacle.map_or_else(|| advice(entry), |obstacle| obstacle.to_string());
        ui::say(format_args!("  {:width$}  {advice}", entry.to_string()));
    }
    shown.iter().filter_map(Refusal::caution).for_each(|caution| ui::say(format_args!("  caution: {caution}")));
    if refusals.len() > MOST_SHOWN {
        ui::say(format_args!("  and {} more: hole logs --denied {id}", refusals.len() - MOST_SHOWN));
    }
}

/// The sandbox has no network without this container; its agent runs on.
pub(super) fn tell_of_loss(instance: &Instance, container: &str) {
    let mut record = Record::new(record::folder_of(instance));
    // A gateway that ends by itself says why in its last line.
    let started = instance.record.started.strftime(TIME).to_string();
    let last = record.read().unwrap_or_default().pop().filter(|it| it.time >= started);
    let cause = last.and_then(|it| it.stop_cause()).or_else(|| {
        let stopped = |cause| Verdict::stopped(Timestamp::now().strftime(TIME).to_string(), cause);
        let failure = record.append(&stopped(container)).inspect_err(|it| ui::log::debug(it)).err();
        let kind = failure.and_then(|error| Some(error.downcast_ref::<std::io::Error>()?.kind()));
        let is_full = matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded));
        stopped(if is_full { "disk" } else { container }).stop_cause()
    });
    let fix = instance.how_to_restart();
    notices::post(instance, &format!("{}, so the sandbox has no network; {fix}", cause.unwrap_or_default()));
}

fn advice(instance: &Instance, entry: &AllowEntry) -> String {
    let mut command = format!("hole allow {entry}");
    let project = &instance.record.identity.project;
    if !std::env::current_dir().is_ok_and(|here| here == Path::new(project)) {
        command += &format!(" {}", ui::printable(shlex::try_quote(project).unwrap_or_default()));
    }
    command
}

/// Writes the file of `--dump-network-access`, if that was asked for.
pub(super) fn dump(instance: &Instance) -> Result<Option<PathBuf>> {
    let record = &instance.record;
    if !record.dump_network {
        return Ok(None);
    }
    let folder = log_folder(instance.home.as_str(), &record.identity.project);
    let path = Path::new(&folder).join(format!("network-access-{}-{}.log", record.agent, instance.id()));
    store::write_derived(&path, verdict::dump(&Record::new(record::folder_of(instance)).read()?), 0o600)?;
    Ok(Some(path))
}
