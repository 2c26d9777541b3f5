//! Lists folders. The kernel opens none, so an entry's offset comes from its name, and holds whatever else changes.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use fuser::{FileType, Generation, INodeNo, ReplyDirectoryPlus};
use hole_compiler::view::Guard;

use super::Files;
use super::address::{Side, digest};
use super::attributes::Answer;
use super::nodes::{Id, ROOT};
use crate::files::{Stat, present};

/// How many folders can be read at once without one being listed again.
const KEPT: usize = 32;
/// What an entry takes in an answer, beside its name.
const ENTRY_SIZE: usize = 160;

type Listing = Arc<Vec<(u64, OsString)>>;

#[derive(Default)]
pub struct Listings(VecDeque<(Id, Listing)>);

impl Listings {
    pub fn end(&mut self, id: Id) {
        self.0.retain(|(other, _)| *other != id);
    }
}

impl Files {
    /// Every name that may have something in a folder.
    pub fn names(&self, id: Id) -> io::Result<Vec<OsString>> {
        if id == ROOT {
            return Ok(Vec::new());
        }
        let folder = self.nodes.folder(id)?;
        let host = self.host_path(folder.share, &folder.path);
        let mut names = self.scratch.spot(self.store.key(&host)).names()?;
        if folder.side != Side::Scratch {
            names.retain(|name| self.address(id, name).is_ok_and(|at| at.verdicts.folder == Guard::Hidden));
            names.extend(self.store.ours(&host).names()?);
        }
        if folder.side == Side::Host {
            names.extend(self.shared(folder.share, &folder.path).names()?);
        }
        names.extend(self.grafts(folder).map(|(_, name)| name.to_owned()));
        Ok(names)
    }

    fn listing(&mut self, id: Id, offset: u64) -> io::Result<Listing> {
        if let Some((_, listing)) = self.listings.0.iter().find(|(other, _)| *other == id).filter(|_| offset > 0) {
            return Ok(listing.clone());
        }
        let names = self.names(id)?;
        let mut listing: Vec<_> = names.into_iter().map(|name| ((digest(&name) >> 2) + 3, name)).collect();
        listing.extend([(1, ".".into()), (2, "..".into())]);
        listing.sort_unstable();
        listing.dedup();
        let listing = Arc::new(listing);
        self.listings.end(id);
        self.listings.0.truncate(KEPT - 1);
        self.listings.0.push_front((id, listing.clone()));
        Ok(listing)
    }

    pub fn list(&mut self, id: Id, offset: u64, reply: &mut ReplyDirectoryPlus) -> io::Result<()> {
        let listing = self.listing(id, offset)?;
        let rest = &listing[listing.partition_point(|(at, _)| *at <= offset)..];
        if rest.is_empty() {
            self.listings.end(id);
            return Ok(());
        }
        let folder = self.nodes.folder(id).ok().filter(|it| it.side == Side::Host);
        let open = folder.map(|it| present(self.shared(it.share, &it.path).enter()));
        let on_host = open.transpose()?.flatten();
        for (offset, name) in rest.iter().map(|(offset, name)| (*offset, name.as_os_str())) {
            if reply.remaining_capacity() < ENTRY_SIZE + name.len() {
                break;
            }
            if offset <= 2 {
                let shown = if name == "." { id } else { self.nodes.get(id).map_or(ROOT, |it| it.name.0) };
                let _ = reply.add_without_attr(INodeNo(shown), offset, FileType::Directory, name);
                continue;
            }
            let _ = match self.entry(id, name, on_host.as_ref()) {
                Ok(Some(it)) => reply.add(offset, name, &it.lifetime, &it.attributes, Generation(0)),
                Ok(None) => continue,
                // A folder may be readable and yet not searchable.
                Err(_) => reply.add_without_attr(INodeNo(u64::MAX), offset, FileType::RegularFile, name),
            };
        }
        Ok(())
    }

    fn entry(&mut self, id: Id, name: &OsStr, on_host: Option<&OwnedFd>) -> io::Result<Option<Answer>> {
        let at = self.address(id, name)?;
        let found = match on_host.filter(|_| !at.is_mount()) {
            Some(folder) => self.find_given(at, present(Stat::at(folder, name))?)?,
            None => self.find_at(at)?,
        };
        found.map(|found| self.admit(id, name, &found)).transpose()
    }
}
