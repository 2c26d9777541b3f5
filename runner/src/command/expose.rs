use anyhow::Result;
use hole_compiler::value::PortMapping;

use super::Exit;
use crate::part::ports;
use crate::store::Home;
use crate::{sandbox, ui};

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
}

pub fn run(args: Args) -> Result<Exit> {
    let handle = sandbox::find(&Home::locate()?, &args.name)?;
    for port in args.ports {
        if args.remove {
            ports::unexpose(&handle, port)?;
        } else {
            ui::data(format_args!("{}\n", ports::expose(&handle, port)?.address()));
        }
    }
    Ok(Exit::FINE)
}
