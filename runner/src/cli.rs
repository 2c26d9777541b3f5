//! The list of commands. Each one's flags are declared beside its code.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::store::Home;
use crate::ui::Exit;
use crate::{command as c, lifecycle};

/// Runs AI coding agents in containers that see only what you mounted and reach only what you allowed.
#[derive(Parser)]
#[command(name = "hole", version, max_term_width = 100)]
#[command(after_help = "Start with `hole init`, review with `hole plan`, run with `hole apply`.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what the sandbox can see, reach and run, and what changed
    Plan(c::plan::Args),
    /// Run an agent in its sandbox
    #[command(visible_alias = "start")]
    Apply(c::apply::Args),
    /// Write the project's bundles, to be committed
    Compile(c::compile::Args),
    /// Check that the committed bundles are what the settings compile to
    Check(c::check::Args),
    /// Compare two bundles by what they permit
    Diff(c::diff::Args),
    /// Say whether a host is allowed, and by which entry
    Explain(c::explain::Args),
    /// Write a folder that plain `docker compose` or `kubectl` runs
    Export(c::export::Args),
    /// Build the sandbox's images
    Build(c::build::Args),
    /// Pin the base images and the versions of agents and stacks
    Lock(c::lock::Args),
    /// Allow a host, also in the sandboxes that are running
    Allow(c::allow::Args),
    /// Show refusals as they happen, and ask whether to allow each
    Approve(c::approve::Args),
    /// Add to the allow-list what recorded runs needed, or drop what they did not
    Learn(c::learn::Args),
    /// Show what the gateway allowed and refused
    Logs(c::logs::Args),
    /// Show what a run or a clone added, changed and deleted, and what is held
    Changes(c::changes::Args),
    /// Review the held changes or a clone's work, and give them to the host
    Accept(c::accept::Args),
    /// Put back what a run changed
    Undo(c::undo::Args),
    /// Join the terminal of an agent that is at work
    Attach(c::attach::Args),
    /// Wait for agents to end, and return their exit code
    Wait(c::wait::Args),
    /// Print what an agent wrote
    Output(c::output::Args),
    /// Run a shell or a command in running sandboxes
    Exec(c::exec::Args),
    /// Print a Host block that lets ssh, rsync and editors into a sandbox
    SshConfig(c::ssh_config::Args),
    /// Publish a port of a running sandbox on 127.0.0.1
    Expose(c::expose::Args),
    /// Halt a sandbox, or remove it
    Stop(c::stop::Args),
    /// List the running and the kept sandboxes
    List(c::list::Args),
    /// Remove what hole made on the engine, for one project or for all
    Destroy(c::destroy::Args),
    /// Write a starter settings file from what the project holds
    Init(c::init::Args),
    /// Find, create or edit a settings file
    Settings(c::settings::Args),
    /// Rewrite 1.x settings in place
    Migrate(c::migrate::Args),
    /// Print the JSON Schema of the settings
    Schema(c::schema::Args),
    /// List, show or revoke what projects were granted
    Trust(c::trust::Args),
    /// Check the engine and the settings, and say how to fix what is wrong
    Doctor(c::doctor::Args),
    /// Print shell completions or the man page
    Completions(c::completions::Args),
    /// Print the version
    Version(c::version::Args),
    /// Replace this binary with the latest release
    Update(c::update::Args),
    /// Remove what hole made on the engine, and this binary
    Uninstall(c::uninstall::Args),
    #[command(hide = true)]
    Supervise(c::supervise::Args),
    #[command(hide = true)]
    Keep(c::keep::Args),
    #[command(hide = true)]
    UploadPack(c::git_service::Args),
    #[command(hide = true)]
    ReceivePack(c::git_service::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        if self.is_about_sandboxes() {
            lifecycle::rejoin(&Home::locate()?);
        }
        match self {
            Self::Plan(args) => c::plan::run(args),
            Self::Apply(args) => c::apply::run(args),
            Self::Compile(args) => c::compile::run(args),
            Self::Check(args) => c::check::run(args),
            Self::Diff(args) => c::diff::run(args),
            Self::Explain(args) => c::explain::run(args),
            Self::Export(args) => c::export::run(args),
            Self::Build(args) => c::build::run(args),
            Self::Lock(args) => c::lock::run(args),
            Self::Allow(args) => c::allow::run(args),
            Self::Approve(args) => c::approve::run(args),
            Self::Learn(args) => c::learn::run(args),
            Self::Logs(args) => c::logs::run(args),
            Self::Changes(args) => c::changes::run(args),
            Self::Accept(args) => c::accept::run(args),
            Self::Undo(args) => c::undo::run(args),
            Self::Attach(args) => c::attach::run(args),
            Self::Wait(args) => c::wait::run(args),
            Self::Output(args) => c::output::run(args),
            Self::Exec(args) => c::exec::run(args),
            Self::SshConfig(args) => c::ssh_config::run(args),
            Self::Expose(args) => c::expose::run(args),
            Self::Stop(args) => c::stop::run(args),
            Self::List(args) => c::list::run(args),
            Self::Destroy(args) => c::destroy::run(args),
            Self::Init(args) => c::init::run(args),
            Self::Settings(args) => c::settings::run(args),
            Self::Migrate(args) => c::migrate::run(args),
            Self::Schema(args) => c::schema::run(args),
            Self::Trust(args) => c::trust::run(args),
            Self::Doctor(args) => c::doctor::run(args),
            Self::Completions(args) => c::completions::run(args, Cli::command()),
            Self::Version(args) => c::version::run(args),
            Self::Update(args) => c::update::run(args),
            Self::Uninstall(args) => c::uninstall::run(args),
            Self::Supervise(args) => c::supervise::run(args),
            Self::Keep(args) => c::keep::run(args),
            Self::UploadPack(args) => c::git_service::upload_pack(args),
            Self::ReceivePack(args) => c::git_service::receive_pack(args),
        }
    }

    fn is_about_sandboxes(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Apply(_) | Attach(_) | Exec(_) | SshConfig(_) | ReceivePack(_) | Stop(_) | Destroy(_) | Uninstall(_)
        ) || matches!(self, List(_) | Wait(_) | Output(_) | Logs(_) | Changes(_) | Accept(_))
            || matches!(self, Allow(_) | Approve(_) | Learn(_) | Expose(_))
    }

    /// The exit code when hole itself fails.
    pub fn failure(&self) -> Exit {
        match self {
            Self::Apply(_) | Self::Attach(_) | Self::Exec(_) | Self::Wait(_) => Exit::OWN_FAILURE,
            _ => Exit::BAD_INPUT,
        }
    }
}
