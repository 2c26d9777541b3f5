//! Connects to where the sandbox was going: straight, or through the proxy upstream.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hole_compiler::delivery::{EXCHANGE, RELAY_SOCKET, Route, Upstream};
use hole_compiler::matcher::Refused;
use hole_compiler::value::{Host, HostName};
use hole_compiler::verdict::Reason;
use http_body_util::Empty;
use hyper::Request;
use hyper::body::Bytes;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::rt::TokioIo;
use socket2::{SockRef, Socket, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use super::state::Policy;
use super::verdicts::Target;

pub const CONNECT_WITHIN: Duration = Duration::from_secs(30);
/// A peer that has vanished is noticed after this, and a few probes.
const QUIET: Duration = Duration::from_secs(120);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub enum Failure {
    /// The gateway's own doing, or the proxy's upstream. It goes in the record.
    Refused(Refused),
    Unreachable(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<Refused> for Failure {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason.into())
    }
}

/// A listener passes these on to what it accepts.
pub fn tune(socket: &Socket) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(QUIET).with_interval(QUIET / 4))
}

/// Waits out a lack of files or memory.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((client, _)) => return client,
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

pub async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_WITHIN, TcpStream::connect(address)).await??;
    tune(&SockRef::from(&stream)).map(|()| stream)
}

/// A way through the proxy upstream.
pub struct Detour<'a> {
    pub upstream: &'a Upstream,
    /// What the proxy is asked for.
    pub host: String,
    port: u16,
}

impl<'a> Detour<'a> {
    /// `None` if the gateway connects by itself.
    pub fn of(policy: &'a Policy, target: &Target, name: Option<&HostName>) -> Option<Self> {
        policy.upstream.as_ref()?;
        let (address, port) = (*target.address.ip(), target.address.port());
        // The proxy resolves the name anew, so only one that has led to the address which was judged may stand for it.
        let name = name.cloned().or_else(|| target.likely_name(policy)).filter(|name| {
            target.proxy.book().has(name, address)
                && policy.matcher.judge(&Host::Exact(name.clone()), Some(port)).0.is_ok()
        });
        let upstream = policy.upstream_for(name.as_ref(), Some(address), Some(port))?;
        Some(Self { upstream, host: name.map_or(address.to_string(), |name| name.to_string()), port })
    }

    /// To the proxy itself.
    pub async fn connect(&self) -> Result<Box<dyn Stream>, Failure> {
        let mut outcome: io::Result<Box<dyn Stream>> = Err(io::ErrorKind::AddrNotAvailable.into());
        match &self.upstream.route {
            Route::Relay => {
                outcome = UnixStream::connect(format!("{EXCHANGE}/{RELAY_SOCKET}")).await.map(|it| Box::new(it) as _)
            }
            Route::Addresses(addresses) => {
                for address in addresses {
                    outcome = connect(*address).await.map(|it| Box::new(it) as _);
                    if outcome.is_ok() {
                        break;
                    }
                }
            }
            Route::Host(_) => {}
        }
        outcome.map_err(|error| refused(format_args!("cannot be reached: {error}")))
    }

    pub async fn tunnel(&self) -> Result<Box<dyn Stream>, Failure> {
        let (stream, authority) = (self.connect().await?, format!("{}:{}", self.host, self.port));
        let mut request = Request::connect(&authority).header(HOST, &authority);
        if let Some(authorization) = &self.upstream.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let ask = async {
            let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
                .title_case_headers(true)
                .handshake(TokioIo::new(stream))
                .await?;
            tokio::spawn(connection.with_upgrades());
            let answer = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
            anyhow::ensure!(answer.status().is_success(), "{}", answer.status());
            Ok(hyper::upgrade::on(answer).await?)
        };
        match timeout(CONNECT_WITHIN, ask).await {
            Ok(Ok(tunnel)) => Ok(Box::new(TokioIo::new(tunnel))),
            Ok(Err(error)) => Err(refused(format_args!("does not connect to {authority}: {error}"))),
            Err(_) => Err(refused("does not answer")),
        }
    }
}

fn refused(what: impl std::fmt::Display) -> Failure {
    Refused::new(Reason::Proxy, format!("the proxy {what}")).into()
}
