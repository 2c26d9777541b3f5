//! What `list` knows about one sandbox. The table is drawn from the same data as the JSON.

use std::path::PathBuf;

use hole_compiler::model::egress::Mode;
use hole_compiler::settings::{Ssh, Workspace};
use hole_compiler::spec::{AGENT, GATEWAY, NETLOCK, Net};
use hole_compiler::value::Name;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::survey::Survey;
use crate::features::network::gist;
use crate::features::workspace::Glance;
use crate::features::{agent, ports, workspace};
use crate::instance::task::{State, Task};
use crate::instance::{Instance, Phase};
use crate::ui;

/// What cannot be known, because the sandbox does not run or its bundle cannot be read, is `None`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub id: String,
    pub kept: bool,
    pub state: &'static str,
    pub health: Option<String>,
    pub agent: Name,
    pub profile: Option<Name>,
    pub uptime_seconds: Option<i64>,
    pub egress: Option<&'static str>,
    pub docker: Option<bool>,
    pub logged_in: Option<bool>,
    pub ssh: Option<&'static str>,
    pub ssh_key_loaded: Option<bool>,
    pub branch: Option<String>,
    pub ports: Vec<ports::Published>,
    pub project: String,
    pub workspace: Option<String>,
    pub network: String,
    pub subnet: String,
    pub settings_files: Vec<PathBuf>,
    pub digest: String,
    pub task: Option<TaskEntry>,
    pub files_changed: Option<usize>,
    pub refused: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskEntry {
    agent: Name,
    state: &'static str,
    exit_code: Option<u8>,
    pub started: Timestamp,
    ended: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    #[serde(skip)]
    pub shown: State,
}

impl Entry {
    pub fn of(instance: &Instance, survey: &Survey) -> Self {
        let (record, running) = (&instance.record, instance.is_running());
        let bundle =
            instance.bundle().inspect_err(|error| warn_if(running || instance.phase() == Phase::Halted, error)).ok();
        let sandbox = bundle.as_ref().map(|bundle| bundle.sandbox());
        let recipe = sandbox.and_then(|it| it.recipes.agent(record.agent.as_str()));
        let ssh = sandbox.and_then(|it| it.ssh.as_ref());
        let (containers, task) =
            (survey.containers(instance), Task::last(instance).inspect_err(ui::warn_of).ok().flatten());
        let mounted = survey.project(instance).filter(|_| sandbox.is_some_and(|it| it.workspace == Workspace::Mounted));
        let glance = match mounted {
            Some(project) => Glance {
                branch: project.branch.clone(),
                changed: project.tally.as_ref().and_then(|tally| tally.changed_by(instance)),
            },
            None => Glance::of(instance, survey.has_few_clones),
        };
        let refusals = gist::refusals_since(instance, task.as_ref().map_or(record.started, |(task, _)| task.started));
        Self {
            id: instance.id().to_owned(),
            kept: record.kept,
            state: state(instance, running, containers.as_deref()),
            health: running.then(|| containers.as_deref().map_or("engine down".into(), health)),
            agent: record.agent.clone(),
            profile: record.profile.clone(),
            uptime_seconds: running.then(|| Timestamp::now().duration_since(record.started).as_secs().max(0)),
            egress: sandbox.map(|it| egress(it.egress.mode)),
            docker: sandbox.map(|it| it.docker.is_some()),
            logged_in: recipe.and_then(|recipe| agent::is_logged_in(&instance.home, recipe)),
            ssh: ssh.map(|ssh| if *ssh == Ssh::DeployKey { "deploy-key" } else { "key" }),
            ssh_key_loaded: ssh.map(|_| running && workspace::ssh::is_key_loaded(instance)),
            branch: glance.branch.filter(|_| running),
            ports: ports::live(instance).inspect_err(ui::warn_of).unwrap_or_default(),
            project: record.identity.project.clone(),
            workspace: sandbox.map(|it| describe(&it.workspace)),
            network: record.identity.object(Net::Sandbox.key()),
            subnet: record.subnets.sandbox.to_string(),
            settings_files: record.settings_files.clone(),
            digest: record.digest.clone(),
            task: task.map(TaskEntry::new),
            files_changed: glance.changed,
            refused: refusals.inspect_err(ui::warn_of).iter().flatten().map(|it| it.entry.to_string()).collect(),
        }
    }
}

/// A sandbox that is being made or removed has no whole bundle, and that is no fault.
fn warn_if(is_settled: bool, error: &anyhow::Error) {
    if is_settled {
        ui::warn_of(error);
    }
}

fn state(instance: &Instance, running: bool, containers: Option<&[(&str, bool)]>) -> &'static str {
    match instance.phase() {
        _ if running => "running",
        Phase::Halted => "stopped",
        _ if instance.is_looked_after() => "changing",
        // Its pod may well be running.
        _ if containers.is_none() && instance.record.cluster.is_some() => "abandoned",
        _ if instance.record.kept && !containers.unwrap_or_default().contains(&(AGENT, true)) => "stopped",
        _ => "abandoned",
    }
}

fn health(containers: &[(&str, bool)]) -> String {
    let expected = [AGENT, GATEWAY, NETLOCK].into_iter().chain(containers.iter().map(|(name, _)| *name));
    let down = expected.filter(|name| !containers.contains(&(name, true))).unique().join(",");
    if down.is_empty() { "ok".into() } else { format!("{down} down") }
}

impl TaskEntry {
    fn new((task, state): (Task, State)) -> Self {
        Self {
            agent: task.agent,
            state: match state {
                State::Working => "working",
                State::Finished { .. } => "finished",
                State::TimedOut { .. } => "timedOut",
                State::Interrupted { .. } => "interrupted",
            },
            exit_code: state.exit().map(|exit| exit.0),
            started: task.started,
            ended: state.ended(),
            deadline: task.deadline,
            shown: state,
        }
    }
}

fn egress(mode: Mode) -> &'static str {
    match mode {
        Mode::Offline => "offline",
        Mode::Filtered => "filtered",
        Mode::Unrestricted => "open",
    }
}

fn describe(workspace: &Workspace) -> String {
    match workspace {
        Workspace::Mounted => "mounted".into(),
        Workspace::Clone { url: None, .. } => "clone".into(),
        Workspace::Clone { url: Some(url), .. } => format!("clone of {url}"),
        Workspace::Scratch => "scratch".into(),
    }
}
