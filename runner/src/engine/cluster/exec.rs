//! Runs commands in a pod's containers. All that they are given goes over stdin, since a cluster logs their words.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hole_compiler::delivery::Delivery;
use hole_compiler::pod::{self, Command};
use hole_compiler::spec::GUARD;
use hole_compiler::target::kubernetes::object_name;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::{Cluster, RUNTIME};
use crate::engine::process::{CHUNK, accept, feed};
use crate::engine::{Exec, Streams};

/// A container in a pod.
#[derive(Clone)]
pub(super) struct Address {
    pub pod: String,
    pub container: String,
}

impl Exec {
    pub(super) fn for_pod(&self) -> Command {
        let Self { container: _, user, workdir, variables, command } = self;
        Command { user: user.clone(), workdir: workdir.clone(), variables: variables.clone(), words: command.clone() }
    }
}

impl Cluster {
    /// Of a container by the name that it has on any engine.
    pub(super) fn address(&self, container: &str) -> Address {
        let (sandbox, container) = container.rsplit_once('-').unwrap_or_default();
        Address { pod: object_name(sandbox, &self.owner), container: container.to_owned() }
    }

    pub(in crate::engine) fn exec(&self, exec: &Exec, streams: Streams) -> Result<i64> {
        self.run_command(&self.address(&exec.container), &exec.for_pod(), streams)
    }

    pub(super) fn run_command(&self, at: &Address, command: &Command, streams: Streams) -> Result<i64> {
        let input = Read::chain(io::Cursor::new(pod::line(command)), streams.input.unwrap_or(Box::new(io::empty())));
        self.guard(at, &["pod", "run"], Streams { input: Some(Box::new(input)), ..streams }, Duration::MAX)
    }

    pub(in crate::engine) fn deliver(&self, container: &str, delivery: &Delivery) -> Result<()> {
        accept(self.ask_guard(&self.address(container), &["deliver"], delivery.line())?.as_bytes())
    }

    pub(super) fn ask_guard(&self, at: &Address, words: &[&str], line: String) -> Result<String> {
        let input = Some(Box::new(io::Cursor::new(line)) as _);
        Streams::capture(None, |streams| self.guard(at, words, Streams { input, ..streams }, Duration::MAX))
    }

    /// Gives the exit code. It fails if there is no output for as long as `silence`.
    pub(super) fn guard(&self, at: &Address, words: &[&str], streams: Streams, silence: Duration) -> Result<i64> {
        let room = Some(CHUNK);
        let parameters = AttachParams {
            container: Some(at.container.clone()),
            stdin: true,
            max_stdin_buf_size: room,
            max_stdout_buf_size: room,
            ..Default::default()
        };
        let (pods, words) = (self.api::<Pod>()?, [&[GUARD], words].concat());
        let mut process = self.call("run a command", pods.exec(&at.pod, words, &parameters))?;
        let (status, input) = (process.take_status(), process.stdin());
        let ((output, errors), input) =
            process.stdout().zip(process.stderr()).zip(input).context("it has no streams")?;

        let feeding = RUNTIME.spawn(feed(streams.input.unwrap_or(Box::new(io::empty())), input));
        let whole = async {
            futures_util::future::try_join(
                copy(output, streams.output, silence),
                copy(errors, streams.errors, Duration::MAX),
            )
            .await?;
            exit_code(status.context("it has no status")?.await)
        };
        let deadline = streams.deadline.unwrap_or(Duration::MAX);
        let ended = RUNTIME.block_on(async { timeout(deadline, whole).await });
        feeding.abort();
        ended.map_err(|_| anyhow!("it gave no answer in {} s", deadline.as_secs()))?
    }
}

async fn copy(mut from: impl AsyncRead + Unpin, to: &mut dyn Write, silence: Duration) -> Result<()> {
    let mut chunk = vec![0; CHUNK];
    while let length @ 1.. = timeout(silence, from.read(&mut chunk)).await.context("the connection is silent")?? {
        to.write_all(&chunk[..length]).and_then(|()| to.flush())?;
    }
    Ok(())
}

fn exit_code(status: Option<Status>) -> Result<i64> {
    let status = status.context("the connection to the cluster broke")?;
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let code =
        causes.into_iter().find(|it| it.reason.as_deref() == Some("ExitCode")).and_then(|it| it.message?.parse().ok());
    code.with_context(|| format!("cannot run a command: {}", status.message.unwrap_or_default()))
}
