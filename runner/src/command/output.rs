use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::wait::last_task;
use crate::instance::output::{MOST_KEPT_MIB, Piece, Reader};
use crate::instance::registry;
use crate::instance::task::{self, State, Task};
use crate::store::Home;
use crate::ui::{self, Exit};

const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A name, as `hole list` shows it
    name: String,
    /// Go on printing until the agent has ended
    #[arg(short, long)]
    follow: bool,
    /// Begin with what earlier agents in this sandbox wrote
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let instance = registry::find(&Home::locate()?, &args.name)?;
    let (id, (task, _)) = (instance.id(), last_task(&instance)?);
    let first = if args.all { Some(0) } else { task.output }.ok_or_else(|| {
        let fix = "hole keeps the output of a named sandbox's agent in a terminal or with --background; --all prints earlier output";
        ui::hint(format_args!("the last agent in {id} wrote straight to the `hole apply` that started it"), fix)
    })?;
    let mut reader = Reader::new(task::folder(&instance), first);
    let mut printer = Printer { mark: io::stdout().is_terminal().then(|| format!("{id} | ")), is_in_line: false };
    let is_working = || matches!(Task::last(&instance), Ok(Some((now, State::Working))) if now.started == task.started);
    loop {
        let is_last = !(args.follow && is_working()) || ui::is_output_lost();
        for piece in reader.read(is_last).with_context(|| format!("cannot read the output of {id}"))? {
            match piece {
                Piece::Text(text) => printer.print(&text),
                Piece::Gap => {
                    printer.end_line();
                    ui::say(format_args!("hole: output is missing here: a sandbox keeps the last {MOST_KEPT_MIB} MiB"));
                }
            }
        }
        if is_last {
            printer.end_line();
            return Ok(Exit::FINE);
        }
        thread::sleep(LOOK_EVERY);
    }
}

/// In a terminal each line is marked, so that none passes for hole's own.
struct Printer {
    mark: Option<String>,
    is_in_line: bool,
}

impl Printer {
    fn print(&mut self, text: &str) {
        let Some(mark) = &self.mark else { return write(text) };
        let mut marked = String::new();
        for line in text.split_inclusive('\n') {
            marked += if self.is_in_line { "" } else { mark };
            marked += &ui::plan::escape_line(line.trim_end_matches('\n'));
            self.is_in_line = !line.ends_with('\n');
            marked += if self.is_in_line { "" } else { "\n" };
        }
        write(&marked);
    }

    fn end_line(&mut self) {
        if self.is_in_line {
            self.print("\n");
        }
    }
}

fn write(text: &str) {
    ui::note_output(io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()));
}
