//! The runner of hole: it reads the host, runs the engine and prints. All policy is the compiler's.

mod admission;
mod bundle_folder;
mod cli;
mod command;
mod engine;
mod features;
mod host;
mod instance;
mod lifecycle;
mod project;
mod release;
mod store;
mod terminal;
mod ui;

use std::process::ExitCode;

use clap::Parser;
#[cfg(target_os = "linux")]
use hole_compiler::spec::GUARD_FOLDER;

use crate::ui::Exit;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if std::env::args_os().next().is_some_and(|name| name.as_encoded_bytes().starts_with(GUARD_FOLDER.as_bytes())) {
        return hole_guard::main(std::env::args_os().skip(1).collect());
    }
    let (outcome, failure) = match cli::Cli::try_parse() {
        Ok(cli::Cli { command }) => {
            let failure = command.failure();
            (command.run(), failure)
        }
        Err(misuse) if misuse.use_stderr() => ui::exit_with_usage(&misuse),
        Err(help) => {
            ui::note_output(help.print());
            (Ok(Exit::FINE), Exit::BAD_INPUT)
        }
    };
    let exit = outcome.and_then(|exit| ui::finish_output().map(|()| exit)).unwrap_or_else(|error| {
        ui::error(&error);
        failure
    });
    ExitCode::from(exit.0)
}
