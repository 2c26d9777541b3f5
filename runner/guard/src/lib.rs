//! The guard: the first process of each of a sandbox's containers. It carries out deliveries, and decides only by
//! the compiler's matchers.
//!
//! ```text
//! guard hold | gateway            the first process; `gateway` also runs the gateway's daemons
//! guard proxy ADDRESS | hub       without root: the gateway's proxy; the sidecar's way to the image cache
//! guard deliver                   one more delivery, from stdin
//! guard load FILE [COMMAND...]    an export's deliveries, once; then the command takes the guard's place
//! ```
#![cfg(target_os = "linux")]

mod delivery;
mod first_process;
mod gateway;
mod hub;
mod netlock;
mod one_hop;
mod program;
mod proxy;
mod unprivileged;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::anyhow;

pub fn main(words: Vec<OsString>) -> ExitCode {
    let outcome = match (words.first().and_then(|word| word.to_str()), words.get(1..).unwrap_or_default()) {
        (Some("hold"), []) => first_process::hold(),
        (Some("gateway"), []) => first_process::gateway(),
        (Some("proxy"), [router]) => router.to_string_lossy().parse().map_err(Into::into).and_then(proxy::main),
        (Some("hub"), []) => hub::main(),
        (Some("deliver"), []) => delivery::answer(io::stdin().lock(), io::stdout(), gateway::forward).map(drop),
        (Some("load"), [file, command @ ..]) => delivery::load(file.as_ref(), command),
        _ => Err(anyhow!("only hole runs this program")),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("guard: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
