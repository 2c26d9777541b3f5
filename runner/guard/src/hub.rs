//! In the Docker sidecar: the sandbox's only way to the image cache, which all sandboxes share. It passes only pulls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hole_compiler::matcher::is_pull;
use http_body_util::{Either, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::Semaphore;

use crate::unprivileged::become_nobody;

const PORT: u16 = 2374;
const FOLDER: &str = "/var/lib/hole/cache";
const MOST_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(300);

pub fn main() -> Result<()> {
    nix::unistd::chroot(FOLDER)?;
    std::env::set_current_dir("/")?;
    become_nobody()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (listener, room) =
            (TcpListener::bind(("0.0.0.0", PORT)).await?, Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        loop {
            let place = room.clone().acquire_owned().await?;
            let Ok((client, _)) = listener.accept().await else { continue };
            tokio::spawn(async move {
                let mut server = hyper::server::conn::http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
                let _ = server.serve_connection(TokioIo::new(client), service_fn(pass)).await;
                drop(place);
            });
        }
    })
}

async fn pass(request: Request<Incoming>) -> Result<Response<Either<Incoming, Empty<Bytes>>>> {
    let (mut head, _) = request.into_parts();
    if !is_pull(head.method.as_str(), head.uri.path()) {
        return Ok(Response::builder().status(StatusCode::FORBIDDEN).body(Either::Right(Empty::new()))?);
    }
    head.uri = head.uri.path().parse()?;
    for framing in ["content-length", "transfer-encoding", "upgrade"] {
        head.headers.remove(framing);
    }
    let cache = TokioIo::new(UnixStream::connect("/registry.sock").await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(cache).await?;
    tokio::spawn(connection);
    let answer = sender.send_request(Request::from_parts(head, Empty::<Bytes>::new()));
    Ok(tokio::time::timeout(PATIENCE, answer).await??.map(Either::Left))
}
