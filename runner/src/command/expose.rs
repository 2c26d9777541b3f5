use anyhow::Result;
use hole_compiler::review::policy::{of_port, refuse};
use hole_compiler::value::PortMapping;

use crate::features::ports;
use crate::instance::registry;
use crate::project::PolicyArgs;
use crate::store::Home;
use crate::ui;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The sandbox's name or id, as `hole list` shows it
    name: String,
    /// 8080, HOST:SANDBOX such as 15432:5432, or either with /udp
    #[arg(required = true, value_name = "PORT")]
    ports: Vec<PortMapping>,
    /// Withdraw ports that were exposed before
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let instance = registry::find(&Home::locate()?, &args.name)?;
    let life = instance.lock()?.ok_or_else(|| instance.loss())?;
    let policies = if args.remove { Vec::new() } else { life.instance.policies(&args.policy)? };
    refuse(&args.ports.iter().flat_map(|port| of_port(&policies, *port)).collect::<Vec<_>>())?;
    for port in args.ports {
        if args.remove {
            ports::unexpose(&life, port)?;
        } else {
            ui::data(format_args!("{}\n", ports::expose(&life, port)?.address()));
        }
    }
    Ok(Exit::FINE)
}
