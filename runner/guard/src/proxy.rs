//! The part of the gateway that parses what the sandbox sends: look-ups, TLS hellos and requests. It is a process of
//! its own, with one thread and no privilege.
//!
//! The gateway's first process sends it a `Setup` over stdin and gets an `Answer`. Verdicts go to stdout.

mod answers;
mod book;
mod connection;
mod exchange;
mod greeting;
mod inspect;
mod journal;
mod logins;
mod lookups;
mod origin;
mod outbound;
mod packets;
mod resolver;
mod scanner;
mod scrub;
mod secrets;
mod splice;
mod state;
mod tap;
mod tls;
mod to_host;
mod vault;
mod verdicts;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;

use anyhow::{Context, Result, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, UdpSocket, UnixStream};

pub use book::STAND_INS;
pub use packets::NO_NFLOG;
pub use state::{Answer, Setup};

use crate::unprivileged::become_nobody;
use journal::Journal;
use state::{Policy, Proxy};

/// Where the firewall sends the connections that a name has opened, and those that an address has.
const BY_NAME: u16 = 15443;
const BY_ADDRESS: u16 = 15444;
const TO_HOST: u16 = 15445;
const MOST_FILES: u64 = 1 << 16;
/// What the kernel may hold for a flood of look-ups or of logged packets.
const BACKLOG_BYTES: usize = 4 << 20;

/// `router` is the address at which the sandbox has its resolver. Nobody holds it yet.
pub fn main(router: Ipv4Addr) -> Result<()> {
    let files = getrlimit(Resource::RLIMIT_NOFILE)?.1.min(MOST_FILES);
    setrlimit(Resource::RLIMIT_NOFILE, files, files)?;
    let (questions, packets) = (bound(Type::DGRAM, router, 53)?, packets::subscribe()?);
    for socket in [&questions, &packets] {
        // Only the host's own root may go past the system's limit.
        setsockopt(socket, sockopt::RcvBufForce, &BACKLOG_BYTES)
            .or_else(|_| setsockopt(socket, sockopt::RcvBuf, &BACKLOG_BYTES))?;
    }
    let journal = Journal::new(&questions, &packets)?;
    let listeners = [(router, 53), (Ipv4Addr::UNSPECIFIED, BY_NAME), (Ipv4Addr::UNSPECIFIED, BY_ADDRESS)];
    let [long_questions, by_name, by_address] = listeners.map(|(address, port)| bound(Type::STREAM, address, port));
    let to_host = bound(Type::STREAM, Ipv4Addr::UNSPECIFIED, TO_HOST);
    let control = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    control.set_nonblocking(true)?;
    let vaults = vault::open_all()?;
    become_nobody()?;

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listen = |socket: Result<Socket>| anyhow::Ok(TcpListener::from_std(socket?.into())?);
        let mut control = BufReader::new(UnixStream::from_std(control)?);
        let proxy = Proxy::new(
            Policy::new(receive(&mut control).await?.context("there is no setup")?, vaults, None)?,
            journal,
            files,
        );
        // A loop that ends, also by a panic, ends the gateway.
        tokio::select! {
            ended = obey(proxy, control) => ended,
            ended = tokio::spawn(lookups::serve_datagrams(proxy, UdpSocket::from_std(questions.into())?)) => ended?,
            ended = tokio::spawn(lookups::serve_streams(proxy, listen(long_questions)?)) => ended?,
            ended = tokio::spawn(connection::serve(proxy, listen(by_name)?, true)) => ended?,
            ended = tokio::spawn(connection::serve(proxy, listen(by_address)?, false)) => ended?,
            ended = tokio::spawn(to_host::serve(proxy, listen(to_host)?)) => ended?,
            ended = tokio::spawn(packets::record(proxy, packets)) => ended?,
            ended = tokio::spawn(proxy.journal.count_the_rest()) => ended?,
        }
    })
}

fn bound(kind: Type, address: Ipv4Addr, port: u16) -> Result<Socket> {
    let socket = Socket::new(Domain::IPV4, kind.nonblocking(), None)?;
    socket.set_freebind_v4(true)?;
    socket.bind(&SocketAddr::from((address, port)).into()).with_context(|| format!("cannot listen on port {port}"))?;
    if kind == Type::STREAM {
        outbound::tune(&socket)?;
        socket.listen(4096)?;
    }
    Ok(socket)
}

/// `None` for the empty line which says that the firewall and the resolvers have followed the last setup.
async fn receive(control: &mut BufReader<UnixStream>) -> Result<Option<Setup>> {
    let mut line = String::new();
    control.read_line(&mut line).await?;
    // The parser's own message could quote a secret.
    (line != "\n").then(|| serde_json::from_str(&line).map_err(|_| anyhow!("the setup is garbled"))).transpose()
}

async fn obey(proxy: &'static Proxy, mut control: BufReader<UnixStream>) -> Result<()> {
    let (mut answer, mut surveyor) = (Some(Answer::new()), None);
    loop {
        if let Some(answer) = answer {
            control.write_all((serde_json::to_string(&answer)? + "\n").as_bytes()).await?;
        }
        let setup = receive(&mut control).await?;
        if setup.is_none() {
            surveyor.replace(tokio::spawn(resolver::keep_surveying(proxy))).inspect(|earlier| earlier.abort());
        }
        answer = setup
            .map(|setup| Policy::new(setup, proxy.policy().logins.vaults, Some(&proxy.policy())))
            .transpose()?
            .map(|it| proxy.change(it));
    }
}
