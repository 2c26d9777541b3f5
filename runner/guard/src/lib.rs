//! The guard: the first process of each of a sandbox's containers. It carries out deliveries, and decides only by
//! the compiler's matchers.
//!
//! ```text
//! guard hold | gateway            the first process; `gateway` also runs the gateway's daemons
//! guard proxy ADDRESS | hub       without root: the gateway's proxy; the sidecar's way to the image cache
//! guard view [FILE]               the first process of the file view, with an export's delivery
//! guard serve                     the view's server
//! guard hidden paths|globs TOP    for git in the sandbox: what is hidden in a checkout
//! guard terminal COMMAND...       runs it on a terminal whose other end is stdin and stdout
//! guard deliver                   one more delivery, from stdin
//! guard load FILE [COMMAND...]    an export's deliveries, once; then the command takes the guard's place
//! guard pod ...                   what it does in a cluster
//! ```

#[cfg(target_os = "linux")]
mod delivery;
pub mod files;
#[cfg(target_os = "linux")]
mod first_process;
#[cfg(target_os = "linux")]
mod gateway;
#[cfg(target_os = "linux")]
mod hidden;
#[cfg(target_os = "linux")]
mod hub;
#[cfg(target_os = "linux")]
mod links;
#[cfg(target_os = "linux")]
mod mutex;
#[cfg(target_os = "linux")]
mod netlock;
#[cfg(target_os = "linux")]
mod one_hop;
#[cfg(target_os = "linux")]
mod pod;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod unprivileged;
#[cfg(target_os = "linux")]
mod view;

#[cfg(target_os = "linux")]
pub fn main(words: Vec<std::ffi::OsString>) -> std::process::ExitCode {
    use std::io;
    use std::process::ExitCode;

    use anyhow::anyhow;

    let outcome = match (words.first().and_then(|word| word.to_str()), words.get(1..).unwrap_or_default()) {
        (Some("hold"), []) => first_process::hold(),
        (Some("gateway"), []) => first_process::gateway(),
        (Some("proxy"), [router]) => router.to_string_lossy().parse().map_err(Into::into).and_then(proxy::main),
        (Some("hub"), []) => hub::main(),
        (Some("view"), file @ ([] | [_])) => first_process::view(file.first().map(AsRef::as_ref)),
        (Some("serve"), []) => view::serve(),
        (Some("hidden"), [what, top]) => hidden::print(what, top.as_ref()),
        (Some("terminal"), [program, arguments @ ..]) => {
            terminal::run(program, arguments).map(|code| std::process::exit(code))
        }
        (Some("pod"), words) => pod::main(words),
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
