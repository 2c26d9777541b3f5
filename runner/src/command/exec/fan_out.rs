//! One command in several sandboxes at once, with each line of output marked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::thread;

use anyhow::{Context, Result};

use crate::engine::{Streams, at_once};
use crate::features::workspace::Glance;
use crate::instance::Instance;
use crate::ui::{self, Exit};

/// Output without line breaks is cut here, so that it cannot fill the host's memory.
const LONGEST_LINE: u64 = 1 << 20;

/// Gives the exit code of the first sandbox in which the command failed.
pub(super) fn run(instances: &[Instance], command: &[String]) -> Result<Exit> {
    let width = instances.iter().map(|instance| instance.id().len()).max().unwrap_or_default();
    let outcomes = at_once(instances, |instance| run_in(instance, command, width));
    instances.iter().for_each(Glance::outdate);
    let mut first_failure = None;
    for (instance, outcome) in instances.iter().zip(outcomes) {
        let exit = outcome.with_context(|| format!("cannot run the command in {}", instance.id()))?;
        if exit != Exit::FINE {
            ui::say(format_args!("hole: exit code {} in {}", exit.0, instance.id()));
            first_failure.get_or_insert(exit);
        }
    }
    Ok(first_failure.unwrap_or(Exit::FINE))
}

fn run_in(instance: &Instance, command: &[String], width: usize) -> Result<Exit> {
    let ((output, mut to_output), (errors, mut to_errors)) = (io::pipe()?, io::pipe()?);
    let mark = &format!("{:width$} | ", instance.id());
    thread::scope(move |scope| {
        scope.spawn(move || copy_marked(errors, io::stderr(), mark));
        scope.spawn(move || ui::note_output(copy_marked(output, io::stdout(), mark)));
        instance.run(
            &instance.in_workdir(command),
            Streams { input: None, output: &mut to_output, errors: &mut to_errors, deadline: None },
        )
    })
}

fn copy_marked(from: impl Read, mut to: impl Write, mark: &str) -> io::Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let mut line = mark.as_bytes().to_vec();
        if (&mut from).take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        to.write_all(&line)?;
    }
}
