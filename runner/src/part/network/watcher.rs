//! Notices that the gateway or netlock has ended. The sandbox has no network then; its agent runs on.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::Result;
use hole_compiler::compose::{GATEWAY, NETLOCK};
use hole_compiler::verdict::Verdict;

use super::record::{self, Record};
use crate::sandbox::{Handle, Watch};
use crate::ui::log;

/// The engine also reports a container that has ended already, so this need not compete with the agent's start.
const BEGIN_AFTER: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The engine's `wait` for one container.
struct Waiting(&'static str, Child);

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.1.kill();
        let _ = self.1.wait();
    }
}

pub(super) fn watch(handle: &Handle, watch: &Watch) -> Result<()> {
    if !watch.wait(BEGIN_AFTER) {
        return Ok(());
    }
    let wait_for = |service| {
        let mut command = handle.engine.command(["wait", &handle.container(service)]).into_command();
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(|child| Waiting(service, child))
    };
    let mut containers = [wait_for(GATEWAY)?, wait_for(NETLOCK)?];
    while watch.wait(LOOK_EVERY) {
        for Waiting(service, child) in &mut containers {
            if child.try_wait()?.is_some() && watch.wait(LOOK_EVERY) && handle.is_running() {
                watch.tell(&loss(handle, service));
                return Ok(());
            }
        }
    }
    Ok(())
}

fn loss(handle: &Handle, service: &str) -> String {
    let mut record = Record::new(record::folder_of(handle));
    // A gateway that ends by itself says why in its last line.
    let started = handle.instance.started.strftime(TIME).to_string();
    let last = record.read().unwrap_or_default().pop().filter(|it| it.time >= started);
    let cause = last.and_then(|it| it.stop_cause()).or_else(|| {
        let verdict = Verdict::stopped(jiff::Timestamp::now().strftime(TIME).to_string(), service);
        record.append(&verdict).unwrap_or_else(log::debug);
        verdict.stop_cause()
    });
    let fix = match handle.instance.kept {
        true => format!("run `hole stop {}` and start it again", handle.id()),
        false => "leave the agent and start it again".to_owned(),
    };
    format!("{}, so the sandbox has no network; {fix}", cause.unwrap_or_default())
}

const TIME: &str = "%FT%TZ";
