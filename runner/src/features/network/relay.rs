//! Carries connections from containers to a server that only this machine can reach.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::store;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Each has two threads here.
const MOST_CONNECTIONS: usize = 400;

/// Makes a socket in the folder that the gateway shares with the host.
pub(super) fn listen_for_gateway(folder: &Path, name: &str) -> Result<UnixListener> {
    let (socket, handle) = (folder.join(name), fs::File::open(folder)?);
    store::remove(&socket)?;
    // The folder's own path may be too long for a socket.
    let listener = UnixListener::bind(format!("/proc/self/fd/{}/{name}", handle.as_raw_fd()))?;
    // The gateway's proxy is another user. On the host, the sandbox's folder keeps both private.
    fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
    fs::set_permissions(folder, Permissions::from_mode(0o711))?;
    Ok(listener)
}

pub(super) fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let server = addresses.iter().find_map(|address| TcpStream::connect_timeout(address, CONNECT_WITHIN).ok());
    let server = server.ok_or(io::ErrorKind::ConnectionRefused)?;
    server.set_nodelay(true).map(|()| server)
}

/// Serves each in a thread of its own, and closes those that are too many.
pub(super) fn serve_each<T: Send>(
    clients: impl Iterator<Item = io::Result<T>>,
    serve: impl Fn(T) -> io::Result<()> + Sync,
) {
    let (open, serve) = (&AtomicUsize::new(0), &serve);
    thread::scope(|scope| {
        for client in clients {
            match client {
                Ok(client) if open.load(Ordering::SeqCst) < MOST_CONNECTIONS => {
                    open.fetch_add(1, Ordering::SeqCst);
                    scope.spawn(move || {
                        let _ = serve(client);
                        open.fetch_sub(1, Ordering::SeqCst);
                    });
                }
                Ok(_) => {}
                Err(_) => thread::sleep(Duration::from_millis(50)),
            }
        }
    });
}

/// Copies what the client sends to the server while `down` runs. `hang_up` ends the client's connection.
pub(super) fn join(
    mut client: impl Read + Send,
    mut server: &TcpStream,
    down: impl FnOnce() -> io::Result<u64>,
    hang_up: impl FnOnce(),
) {
    thread::scope(|scope| {
        scope.spawn(move || {
            let how = if io::copy(&mut client, &mut server).is_ok() { Shutdown::Write } else { Shutdown::Both };
            server.shutdown(how)
        });
        let _ = down();
        hang_up();
    });
}
