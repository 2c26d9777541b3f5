//! Puts the bundle's gateway files in force, at the start and after each change. A change keeps the connections that
//! the new files still allow.

mod daemon;
mod firewall;
mod proxy;
mod record;
mod record_files;
mod refused;
mod stop;

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result, anyhow};
use hole_compiler::delivery::{Filter, RESOLVERS, Reply};

use crate::program;
use crate::proxy::Answer;
use daemon::{Daemon, eventually};
use firewall::Interfaces;
use proxy::Proxy;

const BUNDLE: &str = "/etc/hole";
pub const WORK: &str = "/run/gateway";
/// Only root in this container can reach it, and so only the engine's `exec`.
const CONTROL: &str = "/run/gateway/control";

#[derive(Default)]
pub struct Gateway(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Waiting,
    Open(Box<Daemons>),
    Closed(String),
}

struct Daemons {
    interfaces: Interfaces,
    resolvers: [Daemon; 2],
    proxy: Proxy,
}

impl Gateway {
    /// A gateway that is half changed may allow more than its bundle says, so a failure closes it. It stays up, to tell
    /// why. With no filter, only the secrets change.
    pub fn apply(&self, filter: Option<Filter>) -> Result<()> {
        let mut state = self.0.lock().map_err(|_| anyhow!("the gateway failed"))?;
        let Some(filter) = filter else {
            let State::Open(daemons) = &mut *state else { return Err(anyhow!("the network is closed")) };
            return daemons.proxy.renew();
        };
        let applied = match std::mem::take(&mut *state) {
            State::Waiting => Daemons::start(&filter),
            State::Open(daemons) => daemons.change(&filter),
            State::Closed(cause) => Err(anyhow!(cause)),
        };
        match applied {
            Ok(daemons) => *state = State::Open(Box::new(daemons)),
            Err(error) => {
                *state = State::Closed(format!("{error:#}"));
                if program::run(&["ip", "address", "flush", "to", &filter.sandbox.to_string()], "").is_err() {
                    stop::end("configuration");
                }
                stop::note_stop("configuration");
                return Err(error.context("the network is closed"));
            }
        }
        Ok(())
    }
}

impl Daemons {
    fn start(filter: &Filter) -> Result<Self> {
        let interfaces = Interfaces::find(filter)?;
        // All start at once, and are waited for after the firewall has loaded.
        let mut proxy = Proxy::start(filter)?;
        let resolvers = start_resolvers()?;
        proxy.send(filter, firewall::host(filter))?;
        firewall::load(filter, &interfaces, proxy.upstream(), &Answer::new())?;
        proxy.answer()?;
        Self { interfaces, resolvers, proxy }.open(filter)
    }

    fn change(mut self, filter: &Filter) -> Result<Self> {
        // No address may be handed out between the proxy's answer and the new rules. It asks the resolvers again.
        self.resolvers.iter().try_for_each(Daemon::stop)?;
        self.proxy.send(filter, firewall::host(filter))?;
        let known = self.proxy.answer()?;
        firewall::load(filter, &self.interfaces, self.proxy.upstream(), &known)?;
        self.resolvers = start_resolvers()?;
        self.open(filter)
    }

    fn open(mut self, filter: &Filter) -> Result<Self> {
        self.resolvers.iter().try_for_each(Daemon::await_ready)?;
        self.proxy.tell_open()?;
        self.interfaces.route(filter).map(|()| self)
    }
}

fn start_resolvers() -> Result<[Daemon; 2]> {
    let [names, wildcards] = RESOLVERS.map(|(name, _)| {
        let mut command = Daemon::command(name, "dnsmasq")?;
        command.args(["--keep-in-foreground", &format!("--conf-file={BUNDLE}/{name}.conf")]);
        command.arg(format!("--pid-file={}", Daemon::ready_file(name)));
        Daemon::start(name, command)
    });
    Ok([names?, wildcards?])
}

/// Takes the changes that later deliveries hand on, since only this process has the daemons.
pub fn listen(gateway: Arc<Gateway>) -> Result<()> {
    let listener = UnixListener::bind(CONTROL)?;
    fs::set_permissions(CONTROL, Permissions::from_mode(0o600))?;
    let serve = move |stream: UnixStream| -> Result<()> {
        let filter = serde_json::from_str(&first_line(&stream)?)?;
        let reply: Reply = gateway.apply(filter).map_err(|error| format!("{error:#}"));
        Ok((&stream).write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream))));
    Ok(())
}

pub fn forward(filter: Option<Filter>) -> Result<()> {
    let mut stream = eventually(|| UnixStream::connect(CONTROL).ok()).context("the gateway does not answer")?;
    stream.write_all((serde_json::to_string(&filter)? + "\n").as_bytes())?;
    serde_json::from_str::<Reply>(&first_line(&stream)?)?.map_err(|cause| anyhow!(cause))
}

fn first_line(stream: &UnixStream) -> Result<String> {
    Ok(BufReader::new(stream).lines().next().context("the gateway has ended")??)
}
