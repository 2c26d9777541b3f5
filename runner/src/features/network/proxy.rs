//! The ways from containers to a company's proxy: the gateway's to one on this machine's loopback, and a build's.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind::EngineKind;
use hole_compiler::bind::network::{CompanyProxy, Reach};
use hole_compiler::delivery::{RELAY_SOCKET, Route};
use hole_compiler::diagnostic::Diagnostics;
use hole_compiler::model::Sandbox;
use hole_compiler::spec::Strings;
use hole_compiler::value::Expansion;
use itertools::Itertools;

use super::relay::{connect, join, listen_for_gateway, serve_each};
use crate::engine::BuildNetwork;
use crate::ui;

const HEAD_WITHIN: Duration = Duration::from_secs(60);
const LONGEST_HEAD: u64 = 64 << 10;

/// The proxy, if there is one that can be used, and how to reach it.
pub fn find(sandbox: &Sandbox, expansion: &Expansion) -> Result<Option<(CompanyProxy, Reach)>> {
    let proxy = match CompanyProxy::of(sandbox, expansion) {
        Ok(Some(proxy)) => proxy,
        Err(error) if error.is_error() => return Err(Diagnostics::from(error).into()),
        // `bind` gives the warning.
        _ => return Ok(None),
    };
    let found: Vec<_> = proxy.url.server().to_socket_addrs().into_iter().flatten().collect();
    let is_local = |address: &SocketAddr| address.ip().is_loopback() || address.ip().is_unspecified();
    let (route, addresses) = match found.iter().copied().partition::<Vec<_>, _>(is_local) {
        (local, _) if !local.is_empty() && cfg!(target_os = "linux") => (Route::Relay, local),
        // An engine's virtual machine cannot share a socket, but reaches the loopback of its host.
        (local, _) if !local.is_empty() => (Route::Host(proxy.url.port), local),
        (_, others) => {
            let others = others.into_iter().filter(SocketAddr::is_ipv4).collect_vec();
            (Route::Addresses(others.clone()), others)
        }
    };
    let cause = format!("the proxy {} has no IPv4 address", proxy.url.server());
    match &proxy.origin {
        _ if !addresses.is_empty() => return Ok(Some((proxy, Reach { route, addresses }))),
        Some(origin) => return Err(ui::hint(format_args!("{cause} ({origin})"), "check its name, and your VPN")),
        None => ui::warn(format_args!("{cause}, so $HTTPS_PROXY is not used")),
    }
    Ok(None)
}

/// For as long as this process lives, leads the socket in the gateway's `folder` to wherever `addresses` says at the time.
pub fn relay(folder: &Path, addresses: Arc<Mutex<Vec<SocketAddr>>>) -> Result<()> {
    let listener =
        listen_for_gateway(folder, RELAY_SOCKET).context("cannot open the way to the proxy on this machine")?;
    thread::spawn(move || {
        serve_each(listener.incoming(), |client| {
            let addresses = addresses.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let server = connect(&addresses)?;
            join(&client, &server, || io::copy(&mut &server, &mut &client), || drop(client.shutdown(Shutdown::Both)));
            Ok(())
        });
    });
    Ok(())
}

/// For as long as it lives, builds can go through the proxy without seeing its password.
#[derive(Default)]
pub struct BuildProxy {
    pub network: BuildNetwork,
    listening: Option<(u16, Arc<AtomicBool>)>,
}

impl BuildProxy {
    pub fn open(sandbox: &Sandbox, expansion: &Expansion, engine: EngineKind, is_rootless: bool) -> Result<Self> {
        let Some((proxy, reach)) = find(sandbox, expansion)? else { return Ok(Self::default()) };
        let mut it = Self::default();
        let url = if proxy.url.login().is_none() && matches!(reach.route, Route::Addresses(_)) {
            // Only this machine may know the proxy's name.
            format!("http://{}", reach.addresses.first().context("the proxy has no address")?)
        } else {
            // Others can reach the port, so it has a password of its own, which is good for this build.
            let mut token = [0; 16];
            getrandom::fill(&mut token)?;
            let login = format!("hole:{}", hex::encode(token));
            let port = it.listen(CompanyProxy::basic(&login), proxy.authorization(), reach.addresses)?;
            let outside = is_rootless.then(super::host_addresses).transpose()?.unwrap_or_default();
            let host = match (
                engine,
                hole_compiler::bind::network::past_rootless_docker(
                    &outside.into_iter().filter(|it| !it.is_loopback()).collect_vec(),
                ),
            ) {
                (EngineKind::Podman, _) => "host.containers.internal".to_owned(),
                (_, Some(address)) => address.to_string(),
                (_, None) => {
                    it.network.options.push("--add-host=host-gateway.hole:host-gateway".to_owned());
                    "host-gateway.hole".to_owned()
                }
            };
            format!("http://{login}@{host}:{port}")
        };
        let direct = proxy.direct.iter().join(",");
        let values = [("http_proxy", &url), ("https_proxy", &url), ("no_proxy", &direct)];
        let both_cases = values
            .into_iter()
            .flat_map(|(name, value)| [name.to_owned(), name.to_uppercase()].map(|name| (name, value.clone())));
        it.network.arguments = both_cases.collect::<Strings>();
        Ok(it)
    }

    fn listen(&mut self, expected: String, real: Option<String>, addresses: Vec<SocketAddr>) -> Result<u16> {
        let listener =
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).context("cannot open the build's way to the proxy")?;
        let (port, is_closed) = (listener.local_addr()?.port(), Arc::new(AtomicBool::new(false)));
        self.listening = Some((port, is_closed.clone()));
        thread::spawn(move || {
            let clients = std::iter::repeat_with(move || listener.accept().map(|it| it.0));
            let clients = clients.take_while(|_| !is_closed.load(Ordering::SeqCst));
            serve_each(clients, |client| log_in(&client, &expected, real.as_deref(), &addresses));
        });
        Ok(port)
    }
}

impl Drop for BuildProxy {
    fn drop(&mut self) {
        if let Some((port, is_closed)) = &self.listening {
            is_closed.store(true, Ordering::SeqCst);
            let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, *port));
        }
    }
}

fn read_head(stream: &mut impl BufRead) -> io::Result<Vec<String>> {
    stream.take(LONGEST_HEAD).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
}

/// Passes one request on, with the real password in place of the build's.
fn log_in(mut client: &TcpStream, expected: &str, real: Option<&str>, addresses: &[SocketAddr]) -> io::Result<()> {
    let refusal = |status: &str| {
        format!(
            "{status}\r\nProxy-Authenticate: Basic realm=\"hole\"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
        )
    };
    let value_of = |line: &str, name: &str| {
        Some(line.split_once(':').filter(|it| it.0.eq_ignore_ascii_case(name))?.1.trim().to_owned())
    };
    client.set_read_timeout(Some(HEAD_WITHIN))?;
    let mut from_client = BufReader::new(client);
    let mut head = read_head(&mut from_client)?;
    client.set_read_timeout(None)?;
    if !head.iter().any(|line| value_of(line, "proxy-authorization").as_deref() == Some(expected)) {
        return client.write_all(refusal("HTTP/1.1 407 Proxy Authentication Required").as_bytes());
    }
    // The proxy itself would answer TRACE, with the password.
    let method = head.first().and_then(|line| line.split(' ').next()).unwrap_or_default();
    if !["CONNECT", "GET", "HEAD", "POST", "PUT"].contains(&method) {
        return client.write_all(refusal("HTTP/1.1 405 Method Not Allowed").as_bytes());
    }
    let closes = (method != "CONNECT").then(|| "Connection: close".to_owned());
    head.retain(|line| {
        ["proxy-authorization", "proxy-connection", "connection"].iter().all(|name| value_of(line, name).is_none())
    });
    head.extend(real.map(|real| format!("Proxy-Authorization: {real}")).into_iter().chain(closes));
    let server = connect(addresses)?;
    (&server).write_all((head.join("\r\n") + "\r\n\r\n").as_bytes())?;
    let down = || {
        let mut from_server = BufReader::new(&server);
        loop {
            let head = read_head(&mut from_server)?;
            let status = head.first().ok_or(io::ErrorKind::UnexpectedEof)?;
            let class = status.split(' ').nth(1).and_then(|code| code.chars().next());
            // Some proxies quote the request in their pages of errors.
            if !matches!(class, Some('1'..='3')) {
                return { client }.write_all(refusal(status).as_bytes()).map(|()| 0);
            }
            { client }.write_all((head.join("\r\n") + "\r\n\r\n").as_bytes())?;
            if class != Some('1') {
                return io::copy(&mut from_server, &mut { client });
            }
        }
    };
    join(from_client, &server, down, || drop(client.shutdown(Shutdown::Both)));
    Ok(())
}
