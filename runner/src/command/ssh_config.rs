use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::panes::own_command;
use crate::instance::registry;
use crate::store::{self, Home};
use crate::ui::Exit;
use crate::{host, ui};

/// The first value of a key holds, so these shut out what a later `Host *` would lend to the sandbox. Its own key is new
/// for each connection: the engine leads there, and no network.
const SETTINGS: [&str; 12] = [
    "IdentitiesOnly yes",
    "IdentityAgent none",
    "PreferredAuthentications publickey",
    "ForwardAgent no",
    "ForwardX11 no",
    "GSSAPIDelegateCredentials no",
    "PermitLocalCommand no",
    "ControlPath none",
    "StrictHostKeyChecking no",
    "UserKnownHostsFile /dev/null",
    "UpdateHostKeys no",
    "LogLevel ERROR",
];

#[derive(clap::Args)]
pub struct Args {
    /// A name or an id, as `hole list` shows it
    name: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let instance = registry::find(&home, &args.name)?;
    let (id, key) = (instance.id(), key(&home)?);
    let public =
        fs::read_to_string(key.with_extension("pub")).with_context(|| format!("cannot read {}.pub", key.display()))?;
    let mut proxy = own_command(&home)?;
    proxy.extend(
        ["exec", id, "--", "bash", "/opt/hole/sshd"].into_iter().chain(public.split_whitespace()).map(Into::into),
    );
    let lines = [
        format!("User {}", instance.record.user.name),
        format!("ProxyCommand {}", shlex::try_join(proxy.iter().map(String::as_str))?),
        format!("IdentityFile \"{}\"", host::text(&key)?.replace('\\', r"\\").replace('"', "\\\"")),
    ];
    let fix = "take it out of HOLE_HOME, PATH and the path of hole itself";
    ensure!(!lines.concat().contains(['\n', '\r']), ui::hint("an SSH configuration cannot hold a line break", fix));
    let lines = lines.iter().map(|line| line.replace('%', "%%")).chain(SETTINGS.map(Into::into));
    ui::data(format_args!("Host hole-{id}\n{}", lines.map(|line| format!("  {line}\n")).collect::<String>()));
    Ok(Exit::FINE)
}

/// One for all sandboxes. It opens nothing to someone who cannot run `hole exec` anyway.
fn key(home: &Home) -> Result<PathBuf> {
    let (key, _only_maker) = (home.join("ssh/key"), home.lock("ssh")?);
    if ![&key, &key.with_extension("pub")].iter().all(|file| file.exists()) {
        store::remove(&home.join("ssh")).and_then(|()| store::create_folder(&home.join("ssh")))?;
        generate(&key)?;
    }
    Ok(key)
}

fn generate(key: &Path) -> Result<()> {
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(key).stdin(Stdio::null());
    let output = keygen
        .output()
        .map_err(|error| ui::hint(format_args!("cannot run ssh-keygen: {error}"), "install OpenSSH's client"))?;
    ensure!(output.status.success(), "ssh-keygen failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
