//! Keeps the agent's version of a held path apart, and lets through what is harmless of it.

use std::io;
use std::path::Path;

use hole_compiler::view::git::{self, Control};
use hole_compiler::view::git_config::{self, Versions};
use hole_compiler::view::{Guard, Hold};
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side};
use crate::files::journal::Harm;
use crate::files::{Kind, Spot, Stat, Store, Version};

/// A larger file stays held, even if it is the same as the host's.
const LARGEST_COMPARED: u64 = 1 << 20;

impl Files {
    /// Whether the host has written or deleted the file since the agent's last change. The agent then sees the host's,
    /// as it would in a plain mount, and its own stays held until it changes the file again.
    pub fn is_overtaken(&self, at: &Address, on_host: Option<&Stat>) -> io::Result<bool> {
        if at.within != Side::Host || at.verdicts.file == Guard::Held(Hold::Git(Control::Config)) {
            return Ok(false);
        }
        let file = |spot: Spot| spot.stat().map(|it| it.filter(|it| !it.is_folder()));
        let (base, ours) = (file(self.base(at))?, file(self.spot(at, Side::Ours))?);
        let Some(last) = ours.or(base) else { return Ok(false) };
        Ok(on_host.map_or(base.is_some(), |host| {
            !host.is_folder() && host.changed > last.changed && base.is_none_or(|it| it.modified != host.modified)
        }))
    }

    /// Before a new change to a held path.
    pub fn drop_overtaken(&mut self, at: &Address) -> io::Result<()> {
        let on_host = if at.within == Side::Host { self.shared(at.share, &at.path).stat()? } else { None };
        if self.is_overtaken(at, on_host.as_ref())? { self.discard(at) } else { Ok(()) }
    }

    /// It, in a place where it may be changed.
    pub fn make_own(&mut self, found: Found) -> io::Result<Found> {
        // A folder's own mode and times run nothing.
        if !found.is_apart() || found.side != Side::Host || found.stat.is_folder() {
            return Ok(found);
        }
        let (host, ours) = (self.spot(&found.at, Side::Host), self.spot(&found.at, Side::Ours));
        self.clear_way(&ours, Side::Ours)?;
        // In this order, since a base alone would say that it is deleted.
        self.journal.change(&ours, Harm::Unlinks, || ours.copy_from(&host, &found.stat))?;
        self.copy_to_base(&found.at, &ours)?;
        Ok(Found { side: Side::Ours, stat: ours.stat()?.ok_or(Errno::STALE)?, ..found })
    }

    /// Puts a copy of `source` in the place of what the agent has at `at`, which is `old`.
    pub fn hold_copy(&mut self, at: &Address, old: Option<&Found>, source: &Spot, stat: &Stat) -> io::Result<()> {
        let (_alone, ours) = (self.store.lock()?, self.spot(at, Side::Ours));
        self.drop_overtaken(at)?;
        self.clear_way(&ours, Side::Ours)?;
        self.journal.change(&ours, Harm::Unlinks, || ours.copy_from(source, stat))?;
        old.filter(|it| it.side == Side::Host).map_or(Ok(()), |_| self.copy_to_base(at, &self.spot(at, Side::Host)))
    }

    fn copy_to_base(&mut self, at: &Address, source: &Spot) -> io::Result<()> {
        let (base, stat) = (self.base(at), source.stat()?.ok_or(Errno::STALE)?);
        self.clear_way(&base, Side::Ours)?;
        self.journal.change(&base, Harm::Unlinks, || base.copy_from(source, &stat))
    }

    pub fn hold_removal(&mut self, found: &Found) -> io::Result<()> {
        self.drop_overtaken(&found.at)?;
        match found.side {
            Side::Ours => self.unlink(&self.spot(&found.at, Side::Ours), &found.stat),
            _ => self.copy_to_base(&found.at, &self.spot(&found.at, Side::Host)),
        }?;
        if !self.settle(&found.at)? && self.view.run.is_none() {
            return self.discard(&found.at).and(Err(Errno::ROFS.into()));
        }
        Ok(())
    }

    pub fn discard(&mut self, at: &Address) -> io::Result<()> {
        // In this order, since a base alone would say that it is deleted.
        [self.base(at), self.spot(at, Side::Ours)].iter().try_for_each(|spot| match spot.stat()? {
            Some(stat) if !stat.is_folder() => self.unlink(spot, &stat),
            _ => Ok(()),
        })
    }

    /// After a change to a held path, or to the host's file beneath it. `true` if nothing is held there any more.
    pub fn settle(&mut self, at: &Address) -> io::Result<bool> {
        let _alone = self.store.lock()?;
        let spots = [self.base(at), self.spot(at, Side::Ours), self.spot(at, Side::Host)];
        let read = |spot| Version::at(spot, LARGEST_COMPARED);
        let stored = |spot| read(spot).map(|it| if it == Version::Folder { Version::Absent } else { it });
        let (base, ours) = (stored(&spots[0])?, stored(&spots[1])?);
        if (&base, &ours) == (&Version::Absent, &Version::Absent) {
            return Ok(true);
        }
        // Of a hidden file, not even whether the agent has guessed it may show.
        if at.within != Side::Host || at.verdicts.file == Guard::Hidden {
            return Ok(false);
        }
        let host = read(&spots[2])?;
        let mut is_settled = ours == host && !matches!(ours, Version::Unread(..));
        match at.verdicts.file {
            _ if is_settled => {}
            Guard::Held(Hold::Git(Control::Config)) if ours != Version::Absent => {
                is_settled = self.merge_config(&spots, [&base, &ours, &host])?;
            }
            Guard::Held(Hold::Git(control)) if base == host && self.is_harmless(at, control, &ours, &host) => {
                let new =
                    ours.text().filter(|_| ours != Version::Absent).map_or(Version::Absent, |it| host.with_text(it));
                self.journal.change(&spots[2], Harm::Unlinks, || new.put(&spots[2]))?;
                is_settled = true;
            }
            Guard::Held(Hold::Whole | Hold::Git(Control::GitFile | Control::GitDir))
                if ours == Version::Absent && base == host && self.journal.has_added(&spots[2])? =>
            {
                self.journal.change(&spots[2], Harm::Unlinks, || ours.put(&spots[2]))?;
                is_settled = true;
            }
            Guard::Held(Hold::Whole) if (&base, &host) == (&Version::Absent, &Version::Absent) => {
                let twin = self.in_main_checkout(at).and_then(|it| Version::at(&it, LARGEST_COMPARED).ok());
                if twin.is_some_and(|it| matches!(it, Version::File { .. }) && it == ours) {
                    self.journal.change(&spots[2], Harm::Unlinks, || ours.put(&spots[2]))?;
                    is_settled = true;
                }
            }
            _ => {}
        }
        if is_settled {
            self.discard(at)?;
        }
        Ok(is_settled)
    }

    fn merge_config(
        &mut self,
        [base_at, ours_at, host_at]: &[Spot; 3],
        [base, ours, host]: [&Version; 3],
    ) -> io::Result<bool> {
        let Some(((base_text, ours_text), host_text)) = base.text().zip(ours.text()).zip(host.text()) else {
            return Ok(false);
        };
        let before = Versions { base: base_text, ours: ours_text, host: host_text };
        let Some(after) = before.settled() else { return Ok(false) };
        if after.host != before.host {
            // Under git's own lock. If the host's git has it, this is tried again at the next look.
            let lock = host_at.parent().zip(host_at.path.file_name()).ok_or(Errno::INVAL)?;
            let (lock, new) =
                (lock.0.join(Path::new(lock.1).with_added_extension("lock")), host.with_text(after.host.clone()));
            if new.make(&lock).is_err() {
                return Ok(false);
            }
            let is_as_read = Version::at(host_at, LARGEST_COMPARED).is_ok_and(|now| now == *host);
            let put = self.journal.change(host_at, Harm::Unlinks, || {
                if is_as_read { lock.rename(host_at) } else { Err(Errno::AGAIN.into()) }
            });
            if put.is_err() {
                return lock.remove(Kind::File).map(|()| false);
            }
        }
        // `git init` changes the file's mode, to see whether that works.
        let runs = |it: &Version| matches!(it, Version::File { mode, .. } if mode & 0o111 != 0);
        if after.agree() && runs(ours) == runs(host) && (*host != Version::Absent || !after.host.is_empty()) {
            return Ok(true);
        }
        for (spot, was, text, like) in
            [(ours_at, &before.ours, after.ours, ours), (base_at, &before.base, after.base, host)]
        {
            if *was != text {
                spot.make_parents(Store::MODE)?;
                self.journal.change(spot, Harm::Unlinks, || like.with_text(text).put(spot))?;
            }
        }
        Ok(false)
    }

    /// The same path in the main checkout, if `at` lies in a linked worktree. What the host has there, it may have here.
    pub fn in_main_checkout(&self, at: &Address) -> Option<Spot> {
        let marker = |top: &Path| {
            Version::at(&self.on_host(&top.join(".git"))?, LARGEST_COMPARED).ok().filter(|it| *it != Version::Absent)
        };
        let (top, marker) = at.host.ancestors().skip(1).find_map(|top| Some((top, marker(top)?)))?;
        let admin = git::pointer(&top.join(".git"), marker.text()?.as_bytes(), "gitdir: ")?;
        let main = admin.parent().filter(|it| it.ends_with(".git/worktrees"))?.ancestors().nth(2)?;
        let twin = main.join(at.host.strip_prefix(top).ok()?);
        let spot = self.on_host(&twin).filter(|_| self.view.shares.iter().any(|it| it.host == main))?;
        // Anywhere else, the agent could have written it. The project's settings were trusted as this run found them.
        let is_held = self.rules.judge_path(&twin, &|_| false).file == Guard::Held(Hold::Whole);
        let is_trusted = twin.starts_with(self.view.project.join(".hole")) && !self.journal.has_touched(&spot);
        (is_held || is_trusted).then_some(spot)
    }

    /// Whether the host may have `ours` in place of its own, unseen.
    fn is_harmless(&self, at: &Address, control: Control, ours: &Version, host: &Version) -> bool {
        let Some((new, old)) = ours.text().zip(host.text()) else { return false };
        // What is harmless to write is harmless to delete.
        let text = if *ours == Version::Absent { &old } else { &new };
        let share = &self.view.shares[at.share];
        let leads_to = |prefix: &str| {
            let is_relative = !text.trim_start_matches(prefix).starts_with('/');
            let path = git::pointer(&at.host, text.as_bytes(), prefix)?;
            (self.view.has_at_own_path(&path) || (is_relative && path.starts_with(&share.host))).then_some(path)
        };
        let is_guarded = |folder: &Path| {
            let is_there = self.on_host(folder).and_then(|it| it.stat().ok()?).is_some_and(|it| it.is_folder());
            is_there && self.rules.place(folder, &|it| self.has_head(it)).is_git_folder()
        };
        match control {
            Control::Config => *ours == Version::Absent && git_config::is_all_harmless(&old),
            Control::GitFile => leads_to("gitdir: ").is_some_and(|it| is_guarded(&it)),
            Control::CommonDir => {
                let folder = at.host.parent().filter(|it| it.parent().is_some_and(|it| it.ends_with("worktrees")));
                text == "../..\n" && folder.is_some_and(is_guarded)
            }
            Control::GitDir => leads_to("").is_some_and(|it| it.ends_with(".git")),
            Control::Head if *ours == Version::Absent => !git::is_head(old.as_bytes()),
            Control::Head => git::is_head(old.as_bytes()) == git::is_head(new.as_bytes()),
            Control::Todo => git::runs_nothing(&new),
            Control::Strategy => !new.contains(['/', '\\']),
            Control::Ref => git::is_no_config(new.as_bytes()),
            Control::Other => false,
        }
    }
}
