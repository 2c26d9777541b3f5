//! What the agent has at a name: the host's file, its own version, or nothing.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hole_compiler::view::git::{self, Control};
use hole_compiler::view::{Guard, Hold, Name, Place, SHARES, Verdicts};
use rustix::io::Errno;

use super::Files;
use super::address::{Address, Found, Side};
use super::nodes::{Folder, Id, ROOT};
use crate::files::{Kind, Spot, Stat, Version};

const LONGEST_NAME: usize = 255;
const OPEN: Verdicts = Verdicts { file: Guard::Open, link: Guard::Open, folder: Guard::Open };

impl Files {
    pub fn address(&self, parent: Id, name: &OsStr) -> io::Result<Address> {
        if parent == ROOT {
            let number = name.to_str().and_then(|it| it.parse().ok()).filter(|it| *it < self.view.shares.len());
            return Ok(self.mount_address(number.ok_or(Errno::NOENT)?));
        }
        if name.len() > LONGEST_NAME {
            return Err(Errno::NAMETOOLONG.into());
        }
        let folder = self.nodes.folder(parent)?;
        if let Some((number, _)) = self.grafts(folder).find(|(_, graft)| *graft == name) {
            return Ok(self.mount_address(number));
        }
        let (path, host) = (folder.path.join(name), self.host_path(folder.share, &folder.path));
        let verdicts = match folder.side {
            Side::Scratch => OPEN,
            _ => self
                .rules
                .judge(&folder.place, &Name::new(name, &|| self.ignores_case(folder)), &|| self.has_head(&host)),
        };
        let (share, within, is_saved) = (folder.share, folder.side, folder.place.is_saved());
        let may_be_held = verdicts.link.is_apart() || folder.has_held;
        let address = Address { share, path, host: host.join(name), verdicts, is_saved, may_be_held, within };
        if self.is_short_name(folder, &address, name)? { Err(Errno::INVAL.into()) } else { Ok(address) }
    }

    /// For a path whose folders the kernel need not know.
    pub fn address_of(&self, share: usize, path: &Path, ignores_case: bool) -> Address {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return self.mount_address(share) };
        let (mut place, mut host) = (self.mount_place(share), self.host_path(share, Path::new("")));
        for name in folder {
            place = self.rules.enter(&place, &Name::new(name, &|| ignores_case), &|| self.has_head(&host));
            host.push(name);
        }
        let verdicts = self.rules.judge(&place, &Name::new(name, &|| ignores_case), &|| self.has_head(&host));
        Address {
            share,
            path: path.to_owned(),
            host: host.join(name),
            verdicts,
            is_saved: place.is_saved(),
            may_be_held: true,
            within: Side::Host,
        }
    }

    fn mount_address(&self, share: usize) -> Address {
        let host = self.view.shares[share].host.clone();
        Address {
            share,
            path: PathBuf::new(),
            host,
            verdicts: OPEN,
            is_saved: false,
            may_be_held: false,
            within: Side::Host,
        }
    }

    fn mount_place(&self, share: usize) -> Place {
        self.rules.place(&self.view.shares[share].host, &|folder| self.has_head(folder)).mounted()
    }

    /// The place of the folder `name`, which is or would be at `at`.
    pub fn place_inside(&self, parent: Id, name: &OsStr, at: &Address) -> io::Result<Arc<Place>> {
        if at.is_mount() {
            return Ok(self.mount_place(at.share).into());
        }
        let folder = self.nodes.folder(parent)?;
        let has_head = || at.host.parent().is_some_and(|it| self.has_head(it));
        let place = self.rules.enter(&folder.place, &Name::new(name, &|| self.ignores_case(folder)), &has_head);
        Ok(if place == *folder.place { folder.place.clone() } else { place.into() })
    }

    /// The shares that are mounted directly in a folder, with their names.
    pub fn grafts<'a>(&'a self, folder: &'a Folder) -> impl Iterator<Item = (usize, &'a OsStr)> {
        let (shares, outer) = (&self.view.shares, &self.view.shares[folder.share].target);
        shares.iter().enumerate().filter(move |(number, _)| *number != folder.share).filter_map(move |(number, it)| {
            let inside = it.target.strip_prefix(outer).ok()?;
            Some((number, inside.file_name()?)).filter(|_| inside.parent() == Some(&folder.path))
        })
    }

    pub fn host_path(&self, share: usize, path: &Path) -> PathBuf {
        let root = &self.view.shares[share].host;
        if path.as_os_str().is_empty() { root.clone() } else { root.join(path) }
    }

    /// A spot of the host's that has no key.
    pub fn shared(&self, share: usize, path: &Path) -> Spot {
        let mut below = PathBuf::from(share.to_string());
        below.extend(self.view.shares[share].entry.as_deref().unwrap_or(path));
        self.shares.spot(below)
    }

    /// The same by the host's path, if a share has it.
    pub fn on_host(&self, path: &Path) -> Option<Spot> {
        let mut shares = self.view.shares.iter().enumerate();
        shares.find_map(|(number, share)| Some(self.shared(number, path.strip_prefix(&share.host).ok()?)))
    }

    pub fn spot(&self, at: &Address, side: Side) -> Spot {
        let mut spot = match side {
            Side::Host | Side::Blank => self.shared(at.share, &at.path),
            Side::Ours => return self.saving(self.store.ours(&at.host)),
            Side::Scratch => return self.scratch.spot(self.store.key(&at.host)),
        };
        spot.key = at.is_saved.then(|| self.store.key(&at.host));
        self.saving(spot)
    }

    pub fn base(&self, at: &Address) -> Spot {
        self.saving(self.store.base(&at.host))
    }

    /// An export has no hole to undo anything.
    fn saving(&self, mut spot: Spot) -> Spot {
        spot.key.take_if(|_| self.view.run.is_none());
        spot
    }

    pub fn find(&self, parent: Id, name: &OsStr) -> io::Result<Option<Found>> {
        self.find_at(self.address(parent, name)?)
    }

    pub fn find_at(&self, at: Address) -> io::Result<Option<Found>> {
        let on_host = if at.within == Side::Host { self.shared(at.share, &at.path).stat()? } else { None };
        self.find_given(at, on_host)
    }

    pub fn find_given(&self, at: Address, mut on_host: Option<Stat>) -> io::Result<Option<Found>> {
        let found = |at, side, stat: Option<Stat>| Ok(stat.map(|stat| Found { at, side, stat }));
        if at.within == Side::Scratch {
            let stat = self.spot(&at, Side::Scratch).stat()?;
            return found(at, Side::Scratch, stat);
        }
        if let Some(stat) = on_host.take_if(|stat| at.guard(stat.kind()) == Guard::Hidden || self.is_linked(&at, stat))
        {
            self.linked.borrow_mut().extend((stat.kind() == Kind::File && stat.links > 1).then(|| stat.identity()));
            // Only its kind is asked of what a link leads to.
            let leads_to_folder = || Path::new(SHARES).join(self.shared(at.share, &at.path).path).is_dir();
            if !(stat.is_folder()
                || (stat.kind() == Kind::Link && at.verdicts.folder == Guard::Hidden && leads_to_folder()))
            {
                let mode = 0o100000 | if stat.kind() == Kind::File { stat.mode & 0o555 } else { 0o444 };
                return found(at, Side::Blank, Some(Stat { mode, size: 0, blocks: 0, links: 1, ..stat }));
            }
            if !self.emptied.contains(&at.host) {
                self.spot(&at, Side::Scratch).join("any").make_parents(0o755)?;
            }
        }
        if at.verdicts.folder == Guard::Hidden
            && let stat @ Some(_) = self.spot(&at, Side::Scratch).stat()?.filter(Stat::is_folder)
        {
            return found(at, Side::Scratch, stat);
        }

        let is_folder = on_host.is_some_and(|it| it.is_folder());
        let is_marked = is_folder && at.may_be_held && self.store.removed(&at.host).stat()?.is_some();
        if !(is_marked || at.within == Side::Ours || at.may_be_held) || self.is_overtaken(&at, on_host.as_ref())? {
            return found(at, Side::Host, on_host);
        }
        let is_deleted = self.base(&at).stat()?.is_some_and(|it| !it.is_folder());
        // Most folders among the held changes only lead to them.
        let is_own_folder =
            !is_folder && (is_deleted || at.within == Side::Ours || matches!(at.verdicts.folder, Guard::Held(_)));
        if let stat @ Some(_) = self.spot(&at, Side::Ours).stat()?.filter(|it| !it.is_folder() || is_own_folder) {
            return found(at, Side::Ours, stat);
        }
        let is_gone = if is_folder { is_marked && self.is_still_removed(&at)? } else { is_deleted };
        found(at, Side::Host, on_host.filter(|_| !is_gone))
    }

    /// Whether it is a hidden file under another name. One that the user mounts by itself is meant to be seen.
    pub fn is_linked(&self, at: &Address, stat: &Stat) -> bool {
        !at.is_mount() && self.linked.borrow().contains(&stat.identity())
    }

    /// A folder that the agent has removed comes back with anything that is to be seen in it.
    fn is_still_removed(&self, at: &Address) -> io::Result<bool> {
        let names = self.shared(at.share, &at.path).names()?;
        let mut is_removed = !names.is_empty();
        for name in names {
            let inner = self.address_of(at.share, &at.path.join(name), false);
            is_removed = is_removed && self.find_at(inner)?.is_none();
        }
        if !is_removed {
            let _ = self.store.removed(&at.host).remove(Kind::File);
        }
        Ok(is_removed)
    }

    /// What a node is now. `is_lenient` also takes a file that has replaced it, for those who only look.
    pub fn resolve(&self, id: Id, is_lenient: bool) -> io::Result<Found> {
        let (node, mut successor) = (self.nodes.get(id)?, None);
        for (parent, name) in node.names() {
            match self.find(parent, name)? {
                Some(found) if found.identity() == node.identity && self.nodes.child(parent, name) == Some(id) => {
                    return Ok(found);
                }
                Some(found) if is_lenient && found.stat.mode & 0o170000 == node.format => successor = Some(found),
                _ => {}
            }
        }
        Ok(successor.filter(|it| it.stat.kind() == Kind::File).ok_or(Errno::STALE)?)
    }

    /// Whether a folder of the host is a repository, or will be one when the agent's `HEAD` is accepted.
    pub fn has_head(&self, folder: &Path) -> bool {
        let path = folder.join("HEAD");
        let is_head = |spot: Spot| match Version::at(&spot, 4096) {
            Ok(Version::Absent | Version::Folder) => false,
            Ok(Version::File { bytes, .. }) => git::is_head(&bytes),
            _ => true,
        };
        self.on_host(&path).is_some_and(is_head) || is_head(self.store.ours(&path))
    }

    /// Whether the name can make its folder a repository, which changes what the others there mean.
    pub fn is_head(at: &Address) -> bool {
        at.verdicts.file == Guard::Held(Hold::Git(Control::Head))
    }

    /// Tried on an entry that it has, or else on its own name and those above.
    pub fn ignores_case(&self, folder: &Folder) -> bool {
        let probe = |path: &Path| {
            let spot = self.shared(folder.share, path);
            let names: BTreeSet<_> = spot.names().ok()?.into_iter().collect();
            let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
            let mut others =
                names.iter().map(|name| OsString::from_vec(name.as_encoded_bytes().iter().map(swap).collect()));
            Some(spot.join(others.find(|other| !names.contains(other))?).stat().ok()?.is_some())
        };
        *folder.ignores_case.get_or_init(|| folder.path.ancestors().find_map(probe).unwrap_or(!folder.is_followed))
    }

    /// FAT and NTFS answer to a second name such as `ENV~1`, which no pattern knows.
    fn is_short_name(&self, folder: &Folder, at: &Address, name: &OsStr) -> io::Result<bool> {
        let bytes = name.as_encoded_bytes();
        let may_be = bytes.len() <= 12 && bytes.windows(2).any(|it| it[0] == b'~' && it[1].is_ascii_digit());
        Ok(may_be
            && self.shared(at.share, &at.path).stat()?.is_some()
            && !self.shared(folder.share, &folder.path).names()?.iter().any(|it| it == name))
    }
}
