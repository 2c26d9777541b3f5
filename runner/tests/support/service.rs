//! Real servers on the lab's internet.

use std::path::Path;

use serde_json::json;

use super::{Background, Run, Server, User, World, lab};

/// It stops when dropped.
pub struct Service {
    pub name: String,
    pub address: String,
    process: Background,
}

impl Service {
    fn start(server: Server, port: u16, command: Run) -> Self {
        let mut process = command.spawn();
        server.wait_for_port(port, &mut process);
        Self { name: server.name, address: server.address, process }
    }

    /// All that it has logged. A registry logs each request once it has answered.
    pub fn log(&mut self) -> String {
        self.process.output().text()
    }
}

impl World {
    /// An empty image registry on port 443 that takes pushes from anyone.
    pub fn registry(&self, names: &[&str]) -> Service {
        let server = self.server(names);
        let config = server.certificate.with_extension("yml");
        let settings = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": server.certificate.with_extension("images")}},
            "http": {
                "addr": format!("{}:443", server.address),
                "tls": {"certificate": server.certificate, "key": server.certificate},
            },
        });
        std::fs::write(&config, settings.to_string()).unwrap();
        let command = self.command(lab::path("cache/servers/usr/bin/docker-registry")).arg("serve").arg(config);
        Service::start(server, 443, command)
    }

    /// OpenSSH on port 22. It lets `user.name` in, to this machine's files, with the keys that are in
    /// the file at the time. Its host key is `user.dir/host_key`.
    pub fn ssh_host(&self, name: &str, user: &User, authorized_keys: &Path) -> Service {
        let server = self.server(&[name]);
        user.sh("[ -e ../host_key ] || ssh-keygen -qt ed25519 -N '' -f ../host_key").success();
        let options = [
            format!("ListenAddress={}", server.address),
            format!("HostKey={}/host_key", user.dir.display()),
            format!("AuthorizedKeysFile={}", authorized_keys.display()),
            "StrictModes=no".into(),
            "PasswordAuthentication=no".into(),
            "PidFile=none".into(),
        ];
        let command = self
            .command("setpriv")
            .args(["--reuid", &user.name, "--regid", &user.name, "--clear-groups"])
            .arg(lab::path("cache/servers/usr/sbin/sshd"))
            .args(["-D", "-e", "-f", "/dev/null"])
            .args(options.map(|option| format!("-o{option}")));
        Service::start(server, 22, command)
    }
}
