//! The gateway's way to the services of `network.hostGatewayDomains` that listen only on this machine's loopback.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hole_compiler::bind::network::on_loopback;
use hole_compiler::delivery::LOOPBACK_SOCKET;
use itertools::Itertools;

use super::relay::{connect, join, listen_for_gateway, serve_each};

const ASKS_WITHIN: Duration = Duration::from_secs(10);
const LONGEST_QUESTION: u64 = 32;

/// In the supervisor. The gateway's firewall has judged the port, but its proxy reads what the agent sends, so
/// `is_listed` is asked too.
pub(super) fn relay(folder: &Path, is_listed: impl Fn(u16) -> bool + Send + Sync + 'static) -> Result<()> {
    let listener =
        listen_for_gateway(folder, LOOPBACK_SOCKET).context("cannot open the way to this machine's services")?;
    thread::spawn(move || serve_each(listener.incoming(), |client| serve(&client, &is_listed)));
    Ok(())
}

fn serve(mut client: &UnixStream, is_listed: &dyn Fn(u16) -> bool) -> io::Result<()> {
    let mut line = String::new();
    client.set_read_timeout(Some(ASKS_WITHIN))?;
    BufReader::new(client.take(LONGEST_QUESTION)).read_line(&mut line)?;
    client.set_read_timeout(None)?;
    let Some(asked) = line.trim_end().parse::<SocketAddr>().ok().filter(|it| is_listed(it.port())) else {
        return Ok(());
    };
    let server = connect(&on_loopback(asked, &listeners()))?;
    client.write_all(b"\n")?;
    join(client, &server, || io::copy(&mut &server, &mut { client }), || drop(client.shutdown(Shutdown::Both)));
    Ok(())
}

/// Where this machine's TCP servers listen.
fn listeners() -> Vec<SocketAddr> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| File::open(table).ok());
    // They come before the connections, of which there may be very many.
    tables.flat_map(|it| BufReader::new(it).lines().skip(1).map_while(|line| listener(&line.ok()?))).collect()
}

fn listener(line: &str) -> Option<SocketAddr> {
    let (_, local, _, state) = line.split_whitespace().next_tuple()?;
    let (address, port) = local.split_once(':').filter(|_| state == "0A")?;
    // Each four bytes are printed as a number of this machine's.
    let words = hex::decode(address).ok()?;
    let bytes = words.as_chunks().0.iter().flat_map(|it| u32::from_be_bytes(*it).to_ne_bytes()).collect_vec();
    let address = match <[u8; 4]>::try_from(&*bytes) {
        Ok(four) => IpAddr::from(Ipv4Addr::from(four)),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(&*bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn only_a_listed_port_of_a_service_on_the_loopback_is_joined() {
        let is_joined = |address: &str, is_listed: bool| {
            let service = TcpListener::bind(address).unwrap();
            let (mut gateway, theirs) = UnixStream::pair().unwrap();
            writeln!(gateway, "192.0.2.1:{}", service.local_addr().unwrap().port()).unwrap();
            thread::spawn(move || serve(&theirs, &|_| is_listed));
            gateway.read(&mut [0]).unwrap() == 1
        };
        assert!(is_joined("127.0.0.1:0", true));
        assert!(!is_joined("127.0.0.1:0", false));
        assert!(!is_joined("127.0.0.53:0", true));
    }
}
