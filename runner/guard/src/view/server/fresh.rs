//! `sed -i` and some editors write a hidden file's new bytes under a name that they make up, and then rename it. So a
//! file that the host has just made, in a folder where one can be hidden, is out of reach until it has kept its name.

use std::io;
use std::time::Duration;

use hole_compiler::view::{Guard, known};

use super::Files;
use super::address::{Found, Side};
use super::nodes::Id;
use crate::files::{Kind, SECOND, Stat};

/// From a file's last change to its renaming.
pub const MOMENT: Duration = Duration::from_millis(60);
/// From its making to its renaming, with a slow disk between.
pub const LONGEST: Duration = Duration::from_secs(2);

impl Files {
    /// `Interrupted` says that the request must be tried again.
    pub fn wait_if_fresh(&self, id: Id, Found { side, stat, at }: &Found) -> io::Result<()> {
        let (node, now) = (self.nodes.get(id)?, Stat::now());
        let age = now - if stat.born == 0 { stat.changed } else { stat.born };
        let is_young = |age: i128, limit: Duration| (-SECOND..limit.as_nanos() as i128).contains(&age);
        let is_own = node.own != 0 && node.identity == (Found { at: at.clone(), side: *side, stat: *stat }).identity();
        if !is_young(age, LONGEST) || *side != Side::Host || stat.kind() != Kind::File || at.is_mount() || is_own {
            return Ok(());
        }
        let (parent, name) = (node.name.0, &*node.name.1);
        if !self.rules.may_hide(&self.nodes.folder(parent)?.place) {
            return Ok(());
        }
        let is_beside_hidden = || {
            let is_hidden =
                |name: &std::ffi::OsStr| self.address(parent, name).is_ok_and(|it| it.verdicts.file == Guard::Hidden);
            self.names(parent).is_ok_and(|names| names.iter().any(|name| is_hidden(name)))
        };
        // On a busy machine the news of it may be late.
        let is_open = self.watches.is_being_written(parent, name).unwrap_or(self.nodes.folder(parent)?.is_followed);
        let is_unfinished = is_open || is_young(now - stat.changed, MOMENT);
        let waits = is_young(age, MOMENT)
            || known::looks_temporary(&name.to_string_lossy())
            || (is_unfinished && is_beside_hidden());
        if waits { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}
