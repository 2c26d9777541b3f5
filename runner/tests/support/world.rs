//! One test's share of the lab's internet: its own names, addresses and servers.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Deserialize;

use super::{Background, Lease, Run, eventually, lab};

/// Names are taken to be below the world's own domain: "api" is `api.<domain>`.
/// A real name such as "api.example.com" must be borrowed first.
pub struct World {
    /// Such as `t1a2b3c4d.test`.
    pub domain: String,
    /// Scratch space for servers, readable by all.
    pub dir: PathBuf,
    borrowed: Vec<String>,
    first_query: usize,
    names: Mutex<Vec<String>>,
    leases: Mutex<Vec<Lease>>,
}

#[derive(Clone, Copy)]
pub enum Authority {
    /// The stand-in images and the test users trust it.
    Public,
    /// Nothing trusts it unless told to.
    Private,
}

impl Authority {
    /// Its certificate, in PEM.
    pub fn certificate(self) -> PathBuf {
        lab::path(&format!("cache/ca/{}.crt", self.name()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Private => "private",
        }
    }
}

impl World {
    /// Where every site answers, on TCP and UDP. 443 has TLS. See lab/world/echo.py.
    pub const PORTS: [u16; 7] = [22, 53, 80, 443, 2222, 5432, 8080];
    /// The resolver of the engine's host.
    pub const RESOLVER: &str = "198.51.100.1";

    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self::borrowing(&[])
    }

    /// A world that may also define these real names. It waits until no other test has them.
    pub fn borrowing(names: &[&str]) -> Self {
        let mut borrowed: Vec<_> = names.iter().map(|name| name.trim_end_matches('.').to_owned()).collect();
        borrowed.sort();
        let leases: Vec<_> = borrowed.iter().map(|name| Lease::wait_for(name)).collect();
        let domain = format!("{}.test", lab::unique_name());
        let dir = lab::path("live/worlds").join(&domain);
        fs::create_dir_all(&dir).unwrap();
        let first_query = all_queries().len();
        Self { domain, dir, borrowed, first_query, names: Mutex::default(), leases: leases.into() }
    }

    /// The full form of a name. "" is the domain itself.
    pub fn name(&self, name: &str) -> String {
        let name = name.trim_end_matches('.');
        match name {
            "" => self.domain.clone(),
            _ if self.owns(name) => name.into(),
            _ => format!("{name}.{}", self.domain),
        }
    }

    /// An echo server with a name and an address of its own. Its certificate also covers the names
    /// directly below this one and below the domain.
    pub fn site(&self, name: &str) -> Site {
        self.site_with(&[name], self.address(), Authority::Public)
    }

    /// An echo server with several names, a chosen address or another authority.
    pub fn site_with(&self, names: &[&str], address: String, authority: Authority) -> Site {
        let Server { name, address, certificate } = self.server_with(names, address, authority);
        let echo = self.echo(self.command(PYTHON), &address, &certificate, &Self::PORTS);
        Site { name, address, port: 80, log: echo.0, _process: echo.1 }
    }

    /// Names, an address and a certificate for a server that the test starts with `command`.
    pub fn server(&self, names: &[&str]) -> Server {
        self.server_with(names, self.address(), Authority::Public)
    }

    /// A program as root on the internet's side. It must listen on its own address only.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Run {
        let [nsenter, namespace] = lab::enter("world");
        Run::new(nsenter).arg(namespace).arg(program).current_dir(&self.dir)
    }

    /// An echo server on one port of all addresses of the engine's host, so it hears broadcasts too.
    /// Tests run on that host: any other server there is an ordinary process or socket.
    pub fn host_service(&self) -> Site {
        self.host_service_on("0.0.0.0")
    }

    /// The same, on one address of that host.
    pub fn host_service_on(&self, listening: &str) -> Site {
        let (port, address) = (self.port(), lab::variable("LAB_HOST"));
        let certificate = self.certificate(&[self.name("")], Authority::Public);
        let echo = self.echo(Run::new(PYTHON), listening, &certificate, &[port]);
        Site { name: address.clone(), address, port, log: echo.0, _process: echo.1 }
    }

    /// The address that the engine's host has on the internet.
    pub fn host_address(&self) -> String {
        lab::variable("LAB_HOST")
    }

    /// A port of the engine's host that no other test is given.
    pub fn port(&self) -> u16 {
        self.lease((20_000..21_000).step_by(10).map(|port| port.to_string())).parse().unwrap()
    }

    /// A public address that no other test has.
    pub fn address(&self) -> String {
        self.address_in("203.0.113")
    }

    /// The lab routes "203.0.113" and the private "10.77.0" and "100.64.77".
    pub fn address_in(&self, network: &str) -> String {
        self.lease((2..255).map(|last| format!("{network}.{last}")))
    }

    /// Sets a name's records, such as "A 203.0.113.9" or "CNAME other.test", at once. The name may
    /// start with "*.". Returns it in full.
    pub fn records(&self, name: &str, records: &[impl AsRef<str>]) -> String {
        let name = self.name(name);
        let draft = self.dir.join(lab::unique_name());
        fs::write(&draft, records.iter().map(|it| format!("{}\n", it.as_ref())).collect::<String>()).unwrap();
        fs::rename(draft, lab::path("live/zone").join(&name)).unwrap();
        self.names.lock().unwrap().push(name.clone());
        name
    }

    /// Points a name at an address. Returns it in full.
    pub fn point(&self, name: &str, address: &str) -> String {
        self.records(name, &[format!("A {address}")])
    }

    /// This world's names that reached the resolver, in order.
    pub fn queries(&self) -> Vec<String> {
        all_queries().into_iter().skip(self.first_query).filter(|name| self.owns(name)).collect()
    }

    fn server_with(&self, names: &[&str], address: String, authority: Authority) -> Server {
        let names: Vec<_> = names.iter().map(|name| self.point(name, &address)).collect();
        Server { name: names[0].clone(), address, certificate: self.certificate(&names, authority) }
    }

    fn certificate(&self, names: &[String], authority: Authority) -> PathBuf {
        let file = self.dir.join(format!("{}.pem", lab::unique_name()));
        let parents = names.iter().chain([&self.domain]).filter(|name| !name.starts_with('*'));
        Run::new(lab::repository().join("lab/world/certificate"))
            .arg(authority.name())
            .arg(&file)
            .args(names)
            .args(parents.map(|name| format!("*.{name}")))
            .run()
            .success();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        file
    }

    fn echo(&self, python: Run, address: &str, certificate: &Path, ports: &[u16]) -> (PathBuf, Background) {
        let log = certificate.with_extension("arrivals");
        let mut process = python
            .arg(lab::repository().join("lab/world/echo.py"))
            .arg(address)
            .args([log.as_path(), certificate])
            .args(ports.iter().map(u16::to_string))
            .spawn();
        process.wait_for("<ready>");
        (log, process)
    }

    fn lease(&self, choices: impl Iterator<Item = String>) -> String {
        let (choice, lease) = Lease::any_of(choices.collect());
        self.leases.lock().unwrap().push(lease);
        choice
    }

    fn owns(&self, name: &str) -> bool {
        let is_within = |domain: &String| name == domain || name.ends_with(&format!(".{domain}"));
        self.borrowed.iter().chain([&self.domain]).any(is_within)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for name in self.names.get_mut().iter().flat_map(|names| names.iter()) {
            let _ = fs::remove_file(lab::path("live/zone").join(name));
        }
        let _ = fs::remove_dir_all(&self.dir);
    }
}

const PYTHON: &str = "/usr/bin/python3";

fn all_queries() -> Vec<String> {
    let log = fs::read_to_string(lab::path("live/queries.log")).unwrap();
    log.lines().map(String::from).collect()
}

/// A place for a server of the test's own.
pub struct Server {
    pub name: String,
    pub address: String,
    /// Key and certificate in one PEM file.
    pub certificate: PathBuf,
}

impl Server {
    /// Waits until the server listens, and fails at once if its process has ended.
    #[track_caller]
    pub fn wait_for_port(&self, port: u16, process: &mut Background) {
        let connect = || {
            assert!(process.is_running(), "the server ended: {:?}", process.output());
            std::net::TcpStream::connect((self.address.as_str(), port))
        };
        eventually("the server listens", connect, Result::is_ok).ok();
    }
}

/// An echo server. It stops when dropped.
pub struct Site {
    pub name: String,
    pub address: String,
    /// A port that speaks plain HTTP.
    pub port: u16,
    log: PathBuf,
    _process: Background,
}

impl Site {
    /// Each is on record before it is answered.
    pub fn arrivals(&self) -> Vec<Arrival> {
        let log = fs::read_to_string(&self.log).unwrap();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Whether a request, stream or datagram with this text arrived.
    pub fn received(&self, text: &str) -> bool {
        self.arrivals().iter().any(|arrival| arrival.text.contains(text))
    }
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Arrival {
    /// "tcp" for a new connection, then "http" or "raw" for what came over it; or "udp".
    pub protocol: String,
    pub port: u16,
    pub from: String,
    pub text: String,
}
