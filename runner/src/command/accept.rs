//! `hole accept`: shows the held changes, and gives the host exactly those bytes.

mod clone;

use anyhow::Result;
use hole_guard::files::Version;

use super::changes::show;
use super::changes::target::{Choice, Target};
use crate::features::files::held::{self, Held};
use crate::ui::{self, Exit};

/// All that is shown is kept in memory until the answer.
const MOST_BYTES: usize = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    choice: Choice,
    /// Drop the changes instead
    #[arg(long)]
    discard: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    if let Some(instance) = args.target.private_workspace()? {
        return clone::run(&instance, &args.choice, args.discard);
    }
    let subject = args.target.find()?;
    args.target.mention_private_workspaces("accept")?;
    let paths = subject.as_ref().map(|it| held::paths(&it.archive)).transpose()?.unwrap_or_default();
    let Some(archive) = subject.map(|it| it.archive).filter(|_| !paths.is_empty()) else {
        ui::say("hole: nothing is held");
        return Ok(Exit::FINE);
    };
    let named = args.choice.paths(&archive, &paths, "has no held change")?;
    let (mut chosen, mut exit, mut size) = (Vec::new(), Exit::FINE, 0);
    for path in paths.iter().filter(|path| named.iter().any(|it| path.starts_with(it))) {
        let held = Held::read(&archive, path)?;
        size += [&held.base, &held.ours, &held.host]
            .map(|it| if let Version::File { bytes, .. } = it { bytes.len() } else { 0 })
            .iter()
            .sum::<usize>();
        if size > MOST_BYTES {
            return Err(ui::hint(
                "the held changes are more than 1 GiB; nothing was changed",
                "take some at a time, with --file",
            ));
        }
        match (!args.discard).then(|| held.result(&archive)).transpose() {
            Ok(result) => {
                let (old, new) = result.as_ref().map_or((&held.base, &held.ours), |result| (&held.host, result));
                show::diff(&archive, path, old, new);
                for file in held.awakens(&archive).iter().filter(|_| !args.discard) {
                    ui::data(format_args!(
                        "That makes its folder a repository, and git will obey what is there already:\n"
                    ));
                    show::diff(&archive, file, &Version::Absent, &Version::at(&archive.on_host(file), 1 << 20)?);
                }
                chosen.push((held, result));
            }
            Err(why) => {
                let fix = "`hole changes --diff` shows the agent's change; make it by hand, then drop it with `hole accept --discard --file`";
                ui::warn_of(&ui::hint(format_args!("{} stays held: {why}", show::name(&archive, path)), fix));
                exit = Exit::NO;
            }
        }
    }
    // What was not seen is not accepted.
    ui::finish_output()?;
    let (count, question, command, done) = match args.discard {
        true => (chosen.len(), "Drop these changes?", "hole accept --discard", "dropped"),
        false => (chosen.len(), "Give these changes to your host, which may run them?", "hole accept", "accepted"),
    };
    if count == 0 || !args.choice.is_confirmed(question) {
        return Ok(Exit::NO);
    }
    let (run, failures) = held::resolve(&archive, command, chosen)?;
    failures.iter().for_each(ui::error);
    ui::say(format_args!("hole: {done} {}; `hole undo --run {}` takes that back", count - failures.len(), run.id));
    Ok(if failures.is_empty() { exit } else { Exit::NO })
}
