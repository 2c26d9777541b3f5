//! Runs the proxy, and hands it the bundle's rules with this run's secrets. Those stay in memory: in a tmpfs and in
//! the two processes, never in an argument or a variable.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::delivery::{FOLDER, Filter, RESOLVERS, Route, Upstream};
use hole_compiler::matcher;
use hole_compiler::spec::{GUARD, Net, ROUTER};

use super::daemon::Daemon;
use super::{BUNDLE, record};
use crate::proxy::{Answer, Setup};

const NAME: &str = "proxy";
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

pub struct Proxy {
    daemon: Daemon,
    control: BufReader<UnixStream>,
    setup: Option<Setup>,
}

impl Proxy {
    pub fn start(filter: &Filter) -> Result<Self> {
        let ((control, theirs), (verdicts, output)) = (UnixStream::pair()?, io::pipe()?);
        control.set_read_timeout(Some(ANSWER_WITHIN))?;
        let mut command = Daemon::command(NAME, GUARD)?;
        command.args([NAME, &Net::address(filter.sandbox, ROUTER).to_string()]);
        command.stdin(OwnedFd::from(theirs)).stdout(output);
        let daemon = Daemon::start(NAME, command)?;
        record::keep(verdicts);
        Ok(Self { daemon, control: BufReader::new(control), setup: None })
    }

    pub fn upstream(&self) -> Option<&Upstream> {
        self.setup.as_ref()?.upstream.as_ref()
    }

    /// `host` is the address of the user's machine.
    pub fn send(&mut self, filter: &Filter, host: Option<Ipv4Addr>) -> Result<()> {
        let read =
            |file: &str| fs::read_to_string(format!("{BUNDLE}/{file}")).with_context(|| format!("cannot read {file}"));
        let [names, wildcards] = RESOLVERS.map(|(name, _)| read(&format!("{name}.conf")));
        let mut certificates = String::new();
        for file in fs::read_dir(format!("{BUNDLE}/certificates")).into_iter().flatten() {
            let path = Some(file?.path()).filter(|path| path.extension().is_some_and(|it| it == "crt"));
            certificates
                .extend(path.map(fs::read).transpose()?.map(|it| String::from_utf8_lossy(&it).into_owned() + "\n"));
        }
        let mut upstream = if filter.keeps_upstream { self.upstream() } else { filter.upstream.as_ref() }.cloned();
        if let Some(Upstream { route, .. }) = &mut upstream
            && let Route::Host(port) = *route
        {
            let host = host.context("the engine gives no IPv4 address for this machine, where the proxy is")?;
            *route = Route::Addresses(vec![SocketAddr::from((host, port))]);
        }
        self.write(Setup {
            bundle: filter.bundle.clone(),
            host_alias: filter.host_alias(),
            host,
            rules: read(matcher::FILE)?,
            resolvers: [names?, wildcards?],
            certificates,
            secrets: secrets(&filter.secrets)?,
            keeps_new_logins: filter.keeps_new_logins,
            authority_key: fs::read_to_string(format!("{FOLDER}/authority.key")).ok(),
            upstream,
        })
    }

    /// Takes up the values that have been delivered since.
    pub fn renew(&mut self) -> Result<()> {
        let setup = self.setup.take().context("the proxy has no rules")?;
        let names: Vec<_> = setup.secrets.keys().cloned().collect();
        self.write(Setup { secrets: secrets(&names)?, ..setup })?;
        self.answer().map(drop)
    }

    fn write(&mut self, setup: Setup) -> Result<()> {
        // If it has ended, waiting for its answer tells why.
        let _ = self.control.get_mut().write_all((serde_json::to_string(&setup)? + "\n").as_bytes());
        self.setup = Some(setup);
        Ok(())
    }

    /// Says that the firewall and the resolvers have followed, so that its own look-ups fill their sets.
    pub fn tell_open(&mut self) -> Result<()> {
        Ok(self.control.get_mut().write_all(b"\n")?)
    }

    /// Waits until what was sent is in force.
    pub fn answer(&mut self) -> Result<Answer> {
        let mut line = String::new();
        let answer = self.control.read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok());
        self.daemon.await_that(|| answer.is_some())?;
        answer.context("the proxy does not answer")
    }
}

/// After a change that failed. Its end by itself would end the gateway, which is to stay and tell why.
impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.daemon.stop();
    }
}

/// The values of these. Those of all others are deleted.
fn secrets(names: &[String]) -> Result<BTreeMap<String, String>> {
    for file in fs::read_dir(format!("{FOLDER}/secrets")).into_iter().flatten().flatten() {
        if !names.iter().any(|name| file.file_name() == **name) {
            fs::remove_file(file.path())?;
        }
    }
    let value = |name: &String| {
        let value = fs::read_to_string(format!("{FOLDER}/secrets/{name}"));
        Ok((name.clone(), value.with_context(|| format!("the secret {name} was not delivered"))?))
    };
    names.iter().map(value).collect()
}
