//! A connection to a listed port of the user's machine, which no container can make to that machine's loopback.

use std::io;
use std::net::SocketAddrV4;

use anyhow::Result;
use hole_compiler::delivery::{EXCHANGE, LOOPBACK_SOCKET};
use hole_compiler::verdict::Reason;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream, UnixStream};

use super::connection::{Abrupt, COPY_BYTES};
use super::state::Proxy;
use super::verdicts::Target;
use super::{outbound, splice};

pub async fn serve(proxy: &'static Proxy, listener: TcpListener) -> Result<()> {
    loop {
        let client = outbound::accept(&listener).await;
        let wanted = SockRef::from(&client).original_dst_v4().ok().and_then(|it| it.as_socket_ipv4());
        let Some((wanted, host)) = wanted.zip(proxy.policy().host) else { continue };
        let Ok(places) = proxy.sockets.try_acquire_many(2) else {
            Target::new(proxy, wanted, false).refuse(None, Reason::Limit);
            continue;
        };
        tokio::spawn(async move {
            let _ = carry(client, SocketAddrV4::new(host, wanted.port())).await;
            drop(places);
        });
    }
}

async fn carry(client: TcpStream, service: SocketAddrV4) -> io::Result<()> {
    let (mut near, mut far) = (Abrupt(None), Abrupt(None));
    let client = near.0.insert(client);
    match on_loopback(service).await {
        Ok(mut relay) => drop(copy_bidirectional_with_sizes(client, &mut relay, COPY_BYTES, COPY_BYTES).await?),
        Err(_) => splice::join(client, far.0.insert(outbound::connect(service.into()).await?)).await?,
    }
    drop((near.0.take(), far.0.take()));
    Ok(())
}

async fn on_loopback(service: SocketAddrV4) -> io::Result<UnixStream> {
    let mut relay = UnixStream::connect(format!("{EXCHANGE}/{LOOPBACK_SOCKET}")).await?;
    relay.write_all(format!("{service}\n").as_bytes()).await?;
    relay.read_u8().await.map(|_| relay)
}
