//! Talks to processes in containers: commands, containers that run once, and guards.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::exec::{CreateExecOptions, StartExecOptions, StartExecResults};
use bollard::query_parameters::AttachContainerOptions;
use futures_util::StreamExt;
use hole_compiler::bind::Site;
use hole_compiler::delivery::{Delivery, Reply};
use hole_compiler::spec::{Container, GUARD, Strings};
use hole_compiler::target::engine as request;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::Engine;
use super::connection::{Client, DEADLINE};

/// An agent can make a command in its container print without end.
const MOST_CAPTURED: usize = 64 << 20;
pub(super) const CHUNK: usize = 64 << 10;

pub struct Exec {
    pub container: String,
    pub user: String,
    pub workdir: String,
    /// The engine keeps these in its memory only.
    pub variables: Strings,
    pub command: Vec<String>,
}

pub struct Streams<'a> {
    pub input: Option<Box<dyn Read + Send>>,
    pub output: &'a mut dyn Write,
    pub errors: &'a mut dyn Write,
    pub deadline: Option<Duration>,
}

impl Exec {
    pub fn as_root(container: String, command: &[&str]) -> Self {
        let command = command.iter().map(|word| word.to_string()).collect();
        Self { container, user: "0:0".into(), workdir: "/".into(), variables: Strings::new(), command }
    }
}

impl Streams<'_> {
    /// The output of what `run` runs, trimmed. A failure is an error that holds what it printed.
    pub fn capture(deadline: Option<Duration>, run: impl FnOnce(Streams) -> Result<i64>) -> Result<String> {
        let (mut output, mut errors) = (Bounded::default(), Bounded::default());
        let code = run(Streams {
            input: None,
            output: &mut output,
            errors: &mut errors,
            deadline: deadline.or(Some(DEADLINE)),
        })?;
        let [output, errors] = [output, errors].map(|it| String::from_utf8_lossy(&it.0).trim().to_owned());
        ensure!(code == 0, "it ended with {code}: {}", if errors.is_empty() { output } else { errors });
        Ok(output)
    }
}

#[derive(Default)]
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > MOST_CAPTURED {
            Err(io::Error::other("it prints too much"))
        } else {
            Write::write(&mut self.0, bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Engine {
    /// Runs a command to its end, and gives its exit code.
    pub fn exec(&self, exec: &Exec, streams: Streams) -> Result<i64> {
        if let Some(cluster) = &self.cluster {
            return cluster.exec(exec, streams);
        }
        let Exec { container, user, workdir, variables, command } = exec;
        let options = CreateExecOptions {
            attach_stdin: Some(streams.input.is_some()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            user: Some(user.clone()),
            working_dir: Some(workdir.clone()),
            env: Some(variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            cmd: Some(command.clone()),
            ..Default::default()
        };
        let client = self.client()?;
        let id = client.call("run a command", async |api| api.create_exec(container, options).await)?.id;
        let start = Some(StartExecOptions { output_capacity: Some(CHUNK), ..Default::default() });
        let StartExecResults::Attached { output, input } =
            client.call("run a command", async |api| api.start_exec(&id, start).await)?
        else {
            bail!("the engine gave no streams");
        };
        pump(&client, AttachContainerResults { output, input }, streams)?;
        loop {
            let state = client.call("ask how a command ended", async |api| api.inspect_exec(&id).await)?;
            match state.exit_code.filter(|_| state.running != Some(true)) {
                Some(code) => return Ok(code),
                None => thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    pub fn output(&self, exec: &Exec, deadline: Option<Duration>) -> Result<String> {
        Streams::capture(deadline, |streams| self.exec(exec, streams))
    }

    /// Runs a container to its end, removes it, and gives its exit code.
    pub fn run(&self, site: &Site, role: &str, container: &Container, streams: Streams) -> Result<i64> {
        if let Some(cluster) = &self.cluster {
            return cluster.run(site, container, streams);
        }
        let (client, body) = (self.client()?, request::container(site, role, container));
        let id = client.call("make a container", async |api| api.create_container(None, body).await)?.id;
        let run = || {
            let attached = attach(&client, &id)?;
            self.start(&id)?;
            pump(&client, attached, streams)?;
            client.call("ask how a container ended", async |api| match api.wait_container(&id, None).next().await {
                Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(code),
                ended => Ok(ended.transpose()?.map_or(-1, |it| it.status_code)),
            })
        };
        let code = run();
        self.remove_container(&id).and(code)
    }

    /// Gives a guard that has just started its first delivery, and keeps the line open.
    pub(super) fn open_line(&self, container: &str, delivery: &Delivery) -> Result<UnixStream> {
        let client = self.client()?;
        let AttachContainerResults { mut output, mut input } = attach(&client, container)?;
        let mut reply = Bounded::default();
        let exchange = async {
            input.write_all(delivery.line().as_bytes()).await?;
            while !reply.0.ends_with(b"\n") {
                let frame = output.next().await.context("its guard ended before it answered")??;
                if let LogOutput::StdOut { message } = frame {
                    reply.write_all(&message)?;
                }
            }
            anyhow::Ok(())
        };
        client
            .runtime
            .block_on(async { tokio::time::timeout(DEADLINE, exchange).await })
            .context("its guard does not answer")??;
        accept(&reply.0)?;
        client.socket.lock().ok().and_then(|mut socket| socket.take()).context("the engine gave no stream")
    }

    /// Any later delivery.
    pub fn deliver(&self, container: String, delivery: &Delivery) -> Result<()> {
        if let Some(cluster) = &self.cluster {
            return cluster.deliver(&container, delivery);
        }
        let (exec, line) = (Exec::as_root(container, &[GUARD, "deliver"]), io::Cursor::new(delivery.line()));
        accept(
            Streams::capture(None, |streams| self.exec(&exec, Streams { input: Some(Box::new(line)), ..streams }))?
                .as_bytes(),
        )
    }
}

pub(super) fn accept(reply: &[u8]) -> Result<()> {
    serde_json::from_slice::<Reply>(reply).context("its guard's reply is garbled")?.map_err(|cause| anyhow!(cause))
}

fn attach(client: &Client, container: &str) -> Result<AttachContainerResults> {
    let options =
        AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
    client.call("attach to a container", async |api| api.attach_container(container, Some(options)).await)
}

/// Gives a process all of `source`, and then its end.
pub(super) async fn feed(mut source: Box<dyn Read + Send>, mut input: impl AsyncWrite + Unpin) -> io::Result<()> {
    let (sender, mut chunks) = mpsc::channel(4);
    // It may wait for a keyboard for ever, so nothing waits for it.
    thread::spawn(move || {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = source.read(&mut chunk)
            && sender.blocking_send(chunk[..length].to_vec()).is_ok()
        {}
    });
    while let Some(chunk) = chunks.recv().await {
        input.write_all(&chunk).await?;
    }
    input.shutdown().await
}

/// Copies in both directions until the output ends.
fn pump(
    client: &Client,
    AttachContainerResults { mut output, input }: AttachContainerResults,
    streams: Streams,
) -> Result<()> {
    if let Some(source) = streams.input {
        client.runtime.spawn(feed(source, input));
    }
    let copy = async {
        while let Some(frame) = output.next().await {
            let (to, message) = match frame {
                Ok(LogOutput::StdErr { message }) => (&mut *streams.errors as &mut dyn Write, message),
                Ok(other) => (&mut *streams.output as &mut dyn Write, other.into_bytes()),
                // An engine resets the connection of a command that has ended with input unread.
                Err(_) => break,
            };
            to.write_all(&message).and_then(|()| to.flush())?;
        }
        Ok(())
    };
    let deadline = streams.deadline.unwrap_or(Duration::MAX);
    let timed = client.runtime.block_on(async { tokio::time::timeout(deadline, copy).await });
    timed.map_err(|_| anyhow!("it gave no answer in {} s", deadline.as_secs()))?
}
