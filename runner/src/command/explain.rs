//! `hole explain`: whether a host can be reached or a request would pass, and which entry decides it.

use anyhow::Result;
use hole_compiler::review::explain::{explain, explain_request};
use hole_compiler::value::AllowEntry;

use crate::project::{Project, SandboxArgs};
use crate::store::Home;
use crate::ui;
use crate::ui::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// A name, an address or a URL. Without a port, the answer is yes if any port is open
    #[arg(value_name = "HOST[:PORT]|URL")]
    host: String,
    /// The method of the request to that URL [default: GET]
    #[arg(long, value_name = "METHOD")]
    method: Option<String>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let has_path = args.host.split_once('/').is_some_and(|(start, _)| start.contains(|it: char| it.is_alphabetic()));
    let entry: Option<AllowEntry> = (!has_path && args.method.is_none()).then(|| args.host.parse()).transpose()?;
    let project = Project::load(&Home::locate()?, &args.sandbox)?;
    if let Some(breach) = project.verdict.breaches.first() {
        ui::warn(format_args!("this sandbox will not start: {}; {}", breach.message(), breach.whom_to_ask()));
    }
    let egress = &project.bundle.sandbox().egress;
    let explanation = match entry {
        Some(AllowEntry { host, ports }) => explain(egress, &host, args.host.contains(':').then_some(&ports)),
        None => explain_request(egress, args.method.as_deref().unwrap_or("GET"), &args.host)?,
    };
    ui::data(&explanation);
    Ok(if explanation.allowed { Exit::FINE } else { Exit::NO })
}
