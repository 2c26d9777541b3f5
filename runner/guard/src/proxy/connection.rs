//! One connection that the firewall has sent here: spliced if its name is all that matters, and read if not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use hole_compiler::matcher::HTTP;
use hole_compiler::value::HostName;
use hole_compiler::verdict::Reason;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::greeting::Greeting;
use super::origin::Origin;
use super::outbound::{self, CONNECT_WITHIN, Detour, Failure};
use super::resolver::survey_limited;
use super::state::{Policy, Proxy};
use super::tap::Tap;
use super::tls::HTTP2;
use super::verdicts::Target;
use super::{exchange, splice};

const GREET_WITHIN: Duration = Duration::from_secs(10);
/// Browsers open connections on port 80 before they have a request.
const REQUEST_WITHIN: Duration = Duration::from_secs(60);
pub const COPY_BYTES: usize = 32 << 10;

pub async fn serve(proxy: &'static Proxy, listener: TcpListener, by_name: bool) -> Result<()> {
    loop {
        let client = outbound::accept(&listener).await;
        let Some(address) = SockRef::from(&client).original_dst_v4().ok().and_then(|it| it.as_socket_ipv4()) else {
            continue;
        };
        let target = Arc::new(Target::new(proxy, address, by_name));
        let Ok(place) = proxy.sockets.try_acquire() else {
            target.refuse(None, Reason::Limit);
            continue;
        };
        tokio::spawn(async move {
            follow(target, client).await;
            drop(place);
        });
    }
}

/// Carries it until it ends, or the rules no longer allow it.
async fn follow(target: Arc<Target>, mut client: TcpStream) {
    let Some((greeting, first)) = greet(&target, &mut client).await else { return };
    let (mut changes, is_read) = (target.proxy.changes(), AtomicBool::new(false));
    let policy = changes.borrow_and_update().clone();
    let until_removed = async {
        let mut old = policy.clone();
        while changes.changed().await.is_ok() {
            let new = changes.borrow_and_update().clone();
            survey_limited(target.proxy, &new).await;
            if !target.outlasts(&old, &new, is_read.load(Ordering::Relaxed)) {
                return;
            }
            old = new;
        }
    };
    tokio::select! {
        () = carry(&target, &policy, client, greeting, first, &is_read) => {}
        () = until_removed => {}
    }
}

/// `None` if the client has left without a word.
async fn greet(target: &Target, client: &mut TcpStream) -> Option<(Greeting, Bytes)> {
    let (port, mut first) = (target.address.port(), Vec::new());
    let read = async {
        loop {
            if let Some(greeting) = Greeting::of(&first, port) {
                return Some(greeting);
            }
            first.reserve(2048);
            if client.read_buf(&mut first).await.ok()? == 0 {
                return (!first.is_empty() || !target.by_name).then_some(Greeting::Other);
            }
        }
    };
    let patience = if target.by_name && port == HTTP { REQUEST_WITHIN } else { GREET_WITHIN };
    Some((timeout(patience, read).await.unwrap_or(Some(Greeting::Other))?, first.into()))
}

async fn carry(
    target: &Arc<Target>,
    policy: &Arc<Policy>,
    client: TcpStream,
    greeting: Greeting,
    first: Bytes,
    is_read: &AtomicBool,
) {
    survey_limited(target.proxy, policy).await;
    let name = match greeting {
        Greeting::Http { is_http2 } => {
            is_read.store(true, Ordering::Relaxed);
            let client = Box::new(Tap::reading_ahead(first, client));
            return Box::pin(exchange::serve(Origin::new(target.clone(), false), None, client, is_http2)).await;
        }
        Greeting::Tls { name: Some(name), is_split } if !is_split || !target.by_name => Some(name),
        Greeting::Ssh => None,
        _ if !target.by_name || !target.is_web() => None,
        _ => return target.refuse(None, Reason::Nameless),
    };
    if target.admit(name.as_ref()).await.is_err() {
        return;
    }
    // The latest, since a look-up may have outlasted a change.
    let policy = &target.proxy.policy();
    match name {
        Some(name)
            if policy.secrets.go_to(&name)
                || policy.logins.go_to(&name)
                || policy.matcher.is_limited(&name)
                || target.is_limited() =>
        {
            is_read.store(true, Ordering::Relaxed);
            Box::pin(decrypt(target, policy, name, client, first)).await;
        }
        name => {
            if let Err(Failure::Refused(refused)) = pass(target, policy, name.as_ref(), client, first).await {
                target.refuse(name.as_ref(), refused.reason);
            }
        }
    }
}

async fn decrypt(target: &Arc<Target>, policy: &Policy, name: HostName, client: TcpStream, first: Bytes) {
    let Ok(config) = policy.tls.server(&name) else { return target.refuse(Some(&name), Reason::Certificate) };
    // Both handshakes at once.
    let origin = Origin::new(target.clone(), true);
    tokio::spawn(origin.clone().connect_early(name.clone()));
    let handshake = TlsAcceptor::from(config).accept(Tap::reading_ahead(first, client));
    if let Ok(Ok(client)) = Box::pin(timeout(CONNECT_WITHIN, handshake)).await.map(|it| it.map(Box::new)) {
        let is_http2 = client.get_ref().1.alpn_protocol() == Some(HTTP2);
        exchange::serve(origin, Some(name), client, is_http2).await;
    }
}

/// Resets its connection when dropped, unless that has come to its end: a peer must not take a cut for the end.
pub struct Abrupt(pub Option<TcpStream>);

impl Drop for Abrupt {
    fn drop(&mut self) {
        if let Some(stream) = &self.0 {
            let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
        }
    }
}

async fn pass(
    target: &Target,
    policy: &Policy,
    name: Option<&HostName>,
    client: TcpStream,
    first: Bytes,
) -> Result<(), Failure> {
    let (mut near, mut far) = (Abrupt(None), Abrupt(None));
    let client = near.0.insert(client);
    let _place = target.proxy.sockets.try_acquire().map_err(|_| Reason::Limit)?;
    if let Some(detour) = Detour::of(policy, target, name) {
        let mut server = Box::pin(detour.tunnel()).await?;
        server.write_all(&first).await?;
        copy_bidirectional_with_sizes(client, &mut server, COPY_BYTES, COPY_BYTES).await?;
    } else {
        let server = far.0.insert(outbound::connect(target.address.into()).await?);
        server.write_all(&first).await?;
        drop(first);
        splice::join(client, server).await?;
    }
    drop((near.0.take(), far.0.take()));
    Ok(())
}
