//! Chooses the host's folders and files that are mounted, and refuses those that must not be.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::facts::{Checkout, Places, Source};
use super::known;
use crate::bind::Binding;
use crate::delivery::FOLDER as DELIVERY_FOLDER;
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Sourced};
use crate::model::Sandbox;
use crate::settings::Workspace;
use crate::value::{Expansion, PathSpec, Pattern, overlap};

/// Where hole's own files are in the sandbox.
const RESERVED: [&str; 5] =
    ["/opt/hole", crate::view::VOLUME, crate::view::FOLLOWED, crate::spec::GUARD_FOLDER, DELIVERY_FOLDER];

pub struct Request<'a> {
    pub sandbox: &'a Sandbox,
    pub host: Expansion<'a>,
    hole_home: &'a Path,
    allow_broad_mount: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Project,
    Library,
    Checkout,
    Pool,
    Include,
}

#[derive(Clone, Debug)]
pub struct Shared {
    pub purpose: Purpose,
    pub host: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
    /// `host` as the settings name it, perhaps through a link.
    pub(super) named: PathBuf,
    origin: Option<Origin>,
}

#[derive(Default)]
pub struct Layout {
    pub shared: Vec<Shared>,
    /// Checkouts that come with the project or the pool, and have exclusions of their own.
    pub inner_checkouts: Vec<PathBuf>,
    pub(super) diagnostics: Diagnostics,
}

impl<'a> Request<'a> {
    pub fn new(binding: &Binding<'a>) -> Self {
        let (sandbox, hole_home) = (binding.sandbox(), Path::new(binding.hole_home));
        Self { sandbox, host: binding.expansion(), hole_home, allow_broad_mount: binding.allow_broad_mount }
    }

    /// Only to learn what is hidden and held, so no folder is too broad.
    pub fn without_mounting(sandbox: &'a Sandbox, host: Expansion<'a>, hole_home: &'a Path) -> Self {
        Self { sandbox, host, hole_home, allow_broad_mount: true }
    }

    /// The paths that `Places::sources` is about.
    pub fn paths(&self) -> Vec<PathBuf> {
        let named = self.sandbox.mounts.includes.keys().chain(self.sandbox.mounts.libraries.keys());
        let own = [self.host.home.to_owned(), self.hole_home.to_owned(), self.pool()];
        named.map(|path| path.expand(&self.host)).chain(own).collect()
    }

    pub fn mounts_project(&self) -> bool {
        self.sandbox.workspace == Workspace::Mounted
    }

    /// Where patterns start in a folder. A pattern may spell it, and the home folder, with or without their links.
    pub(super) fn expansions<'s>(&'s self, places: &'s Places, real: &'s Path, named: &'s Path) -> Vec<Expansion<'s>> {
        let real_home = places.sources.get(self.host.home).map_or(self.host.home, |home| &home.real);
        let pairs = [self.host.home, real_home].into_iter().cartesian_product([real, named]).sorted().dedup();
        pairs.map(|(home, project)| Expansion { home, project, ..self.host }).collect()
    }

    fn pool(&self) -> PathBuf {
        let mut pool = self.host.project.as_os_str().to_owned();
        pool.push("-worktrees");
        pool.into()
    }
}

impl Shared {
    /// Where a host path below this mount shows in the sandbox.
    pub fn show(&self, path: &Path) -> Option<PathBuf> {
        let inside = path.strip_prefix(&self.host).ok()?;
        (!inside.as_os_str().is_empty()).then(|| self.target.join(inside))
    }

    pub(super) fn say(&self, diagnostic: Diagnostic) -> Diagnostic {
        match &self.origin {
            Some(origin) => diagnostic.at(origin),
            None => diagnostic,
        }
    }
}

impl Layout {
    pub fn choose(request: &Request, places: &Places) -> Result<Self, Diagnostics> {
        let mut chooser = Chooser { request, places, layout: Self::default(), links: Vec::new() };
        if request.mounts_project() {
            chooser.at_own_path(Purpose::Project, request.host.project, true, None);
        }
        for (path, library) in &request.sandbox.mounts.libraries {
            chooser.named(Purpose::Library, path, &library.path, library.readwrite, &library.origin);
        }
        for (path, target) in &request.sandbox.mounts.includes {
            chooser.named(Purpose::Include, path, &target.path, true, &target.origin);
        }
        if request.mounts_project() {
            chooser.worktrees();
            chooser.warn_if_git_is_outside();
        }
        chooser.restrict();
        chooser.check();
        let Layout { shared, inner_checkouts, diagnostics } = chooser.layout;
        Ok(Self { shared, inner_checkouts, diagnostics: diagnostics.into_result()? })
    }

    /// The mounts that the sidecar has too, and in which git is guarded: all but the includes.
    pub fn trees(&self) -> impl Iterator<Item = &Shared> {
        self.shared.iter().filter(|it| it.purpose != Purpose::Include)
    }

    /// The mounts that take patterns from the projects above them. What the project hides is hidden in every mount
    /// anyway, but for a hidden folder that is mounted by name.
    pub fn inheriting(&self, request: &Request) -> impl Iterator<Item = &Path> {
        let in_project = |path: &Path| request.mounts_project() && path.starts_with(request.host.project);
        self.trees().map(|tree| &*tree.host).filter(move |path| !in_project(path))
    }

    pub fn pool(&self) -> Option<&Path> {
        self.shared.iter().find(|it| it.purpose == Purpose::Pool).map(|it| &*it.host)
    }
}

struct Chooser<'a> {
    request: &'a Request<'a>,
    places: &'a Places,
    layout: Layout,
    /// The links on the way to a mount, by the mount's place in the layout.
    links: Vec<(usize, &'a PathBuf)>,
}

impl Chooser<'_> {
    fn say(&mut self, diagnostic: Diagnostic) {
        self.layout.diagnostics.push(diagnostic);
    }

    fn real(&self, path: &Path) -> PathBuf {
        self.places.sources.get(path).map_or(path, |source| &source.real).to_owned()
    }

    fn at_own_path(&mut self, purpose: Purpose, path: &Path, writable: bool, origin: Option<&Origin>) {
        let (host, target) = (path.to_owned(), path.to_owned());
        self.layout.shared.push(Shared {
            purpose,
            host,
            target,
            writable,
            named: path.to_owned(),
            origin: origin.cloned(),
        });
    }

    fn named(&mut self, purpose: Purpose, path: &PathSpec, target: &PathSpec, mut writable: bool, origin: &Origin) {
        let (request, places) = (self.request, self.places);
        let expanded = path.expand(&request.host);
        let Some(Source { real, links, .. }) = places.sources.get(&expanded) else {
            let message = format!("{} does not exist, so it is not mounted", expanded.display());
            return self.say(Diagnostic::warning(message).at(origin));
        };
        let target = target.expand(&request.host);
        if purpose == Purpose::Library && *real == target && target == request.host.project {
            return self.say(Diagnostic::warning(format!("the library {path} is the project itself")).at(origin));
        }
        // The host's git obeys these, so they are read-only like a repository's.
        writable &= !known::GIT_SETTINGS.iter().any(|file| expanded.starts_with(request.host.home.join(file)));
        if writable && !request.mounts_project() {
            writable = false;
            let message =
                format!("{path} is mounted read-only: a sandbox with its own workspace writes no host folder");
            self.say(Diagnostic::warning(message).at(origin));
        }
        self.links.extend(links.iter().map(|link| (self.layout.shared.len(), link)));
        let shared =
            Shared { purpose, host: real.clone(), target, writable, named: expanded, origin: Some(origin.clone()) };
        self.warn_if_sensitive(&shared);
        self.layout.shared.push(shared);
    }

    fn warn_if_sensitive(&mut self, shared: &Shared) {
        let written = &shared.named;
        let (home, real_home) = (self.request.host.home, self.real(self.request.host.home));
        let touched = |names: &'static [&'static str]| {
            names.iter().find(|name| overlap(written, &home.join(name)) || overlap(&shared.host, &real_home.join(name)))
        };
        let is_public = written.extension().is_some_and(|it| it == "pub") || written.ends_with("known_hosts");
        let path = written.display();
        let warning = if let Some(name) = touched(&known::CREDENTIALS).filter(|_| !is_public) {
            Diagnostic::warning(format!("mounting {path} lets the agent read the credentials in ~/{name}"))
                .hint("`--ssh-key` and `secrets` let it use a credential that it cannot read")
        } else if let Some(name) = touched(&known::STARTUP_FILES).filter(|_| shared.writable) {
            Diagnostic::warning(format!("mounting {path} lets the agent change ~/{name}, which your host runs"))
                .hint("move the entry to `libraries`, which are read-only")
        } else if shared.writable && shared.host.starts_with(self.real(self.request.hole_home)) {
            Diagnostic::warning(format!("mounting {path} lets the agent change hole's own files"))
                .hint("keep the folder elsewhere, or move the entry to `libraries`, which are read-only")
        } else {
            return;
        };
        self.say(shared.say(warning));
    }

    fn worktrees(&mut self) {
        let (request, places) = (self.request, self.places);
        // These come with the project whatever the settings say, so an agent cannot lift their exclusions there.
        if let Checkout::Main { linked } = &places.checkout {
            self.layout
                .inner_checkouts
                .extend(linked.iter().filter(|it| it.starts_with(request.host.project)).cloned());
        }
        let Some(links) = &request.sandbox.mounts.worktrees else { return };
        let related = match &places.checkout {
            Checkout::None | Checkout::Apart { .. } | Checkout::Inside { .. } => return,
            Checkout::Linked { main } => std::slice::from_ref(main),
            Checkout::Main { linked } => linked,
        };
        let mut homes = vec![request.host.project.to_owned()];
        if links.pool.is_some() && matches!(places.checkout, Checkout::Main { .. }) {
            let pool = request.pool();
            if places.sources.get(&pool).is_some_and(|it| it.real != pool || !it.is_folder) {
                let message = format!("the worktree pool {} is a link or a file", pool.display());
                self.say(Diagnostic::error(message).hint("move it away; hole makes a folder there"));
            }
            if !self.layout.trees().any(|it| it.target == pool) {
                self.at_own_path(Purpose::Pool, &pool, true, links.pool.as_ref());
            }
            homes.push(pool);
        }
        let inner = self.layout.inner_checkouts.clone();
        for checkout in related.iter().filter(|it| !inner.contains(it)) {
            if homes.iter().any(|home| checkout.starts_with(home)) {
                self.layout.inner_checkouts.push(checkout.clone());
            } else if !self.layout.trees().any(|it| it.host == *checkout || it.target == *checkout) {
                self.at_own_path(Purpose::Checkout, checkout, links.writable, Some(&links.origin));
            }
        }
    }

    fn warn_if_git_is_outside(&mut self) {
        let (what, folder, other) = match &self.places.checkout {
            Checkout::Linked { main } => ("a linked worktree", main, ", and so do `--clone` and `git.worktreeLinks`"),
            Checkout::Apart { repository } => ("a submodule", repository, ", and so does `--clone`"),
            // A home folder that is a repository holds dotfiles, and no projects.
            Checkout::Inside { top } if !self.real(self.request.host.home).starts_with(top) => {
                ("a folder of a repository", top, "")
            }
            _ => return,
        };
        if !self.layout.shared.iter().any(|it| it.host == it.target && folder.starts_with(&it.host)) {
            let library = format!("{}:rw", folder.display());
            let library = shlex::try_quote(&library).unwrap_or_default();
            self.say(Diagnostic::warning(format!(
                "the sandbox has no git in {what}; `--library {library}` gives it{other}"
            )));
        }
    }

    /// Applies what holds for a mount as a whole: a pattern that names it, and that it has the user's settings.
    fn restrict(&mut self) {
        let (request, places) = (self.request, self.places);
        let (mounts, mut errors) = (&request.sandbox.mounts, Vec::new());
        for shared in &mut self.layout.shared {
            let is_project = shared.purpose == Purpose::Project;
            let expansions = request.expansions(places, &shared.host, &shared.named);
            let holds = |it: &&Sourced<Pattern>| !is_project && expansions.iter().any(|from| it.holds(from));
            // A single file is named as exactly as a pattern could name it.
            let is_folder = places.sources.get(&shared.named).is_none_or(|source| source.is_folder);
            if let Some(pattern) = mounts.everywhere.exclude.iter().find(holds).filter(|_| is_folder) {
                let error = Diagnostic::error(format!("refusing to mount {}: you hide it", shared.named.display()));
                let hint = "mount another folder; if the pattern is meant from a project's root, drop its first `/`";
                errors.push(error.at(&pattern.origin).hint(hint));
            }
            let protect = if is_project { &mounts.project.protect } else { &mounts.everywhere.protect };
            shared.writable &= !protect.iter().any(|it| it.value == Pattern::everything() || holds(&it));

            let Some(settings) = places.settings.as_ref().filter(|_| shared.writable) else { continue };
            shared.writable = shared.host != settings.real;
            let link = settings.links.iter().find(|link| link.starts_with(&shared.host));
            if let Some(link) = link.filter(|_| !request.allow_broad_mount) {
                let message =
                    format!("the agent could change the link {}, which leads to your settings", link.display());
                let hint = format!("set HOLE_SETTINGS_FILE to their real path, {}", settings.real.display());
                errors.push(shared.say(Diagnostic::error(message).hint(hint)));
            }
        }
        self.layout.diagnostics.extend(errors);
    }

    fn check(&mut self) {
        let mut errors = Vec::new();
        let mut by_target = BTreeMap::new();
        for shared in &self.layout.shared {
            let target = &shared.target;
            if let Some(other) = by_target.insert(target, shared) {
                let (a, b, target) = (other.host.display(), shared.host.display(), target.display());
                let hint =
                    "give each its own path; to vary a source by profile, move all its variants into the profiles";
                errors.push(
                    shared.say(Diagnostic::error(format!("{a} and {b} are both mounted at {target}")).hint(hint)),
                );
            }
            if let Some(error) = self.too_broad(shared) {
                errors.push(shared.say(error));
            } else if RESERVED.iter().any(|own| overlap(target, Path::new(own))) {
                let message = format!("a mount at {} would cover hole's own files in the sandbox", target.display());
                errors.push(
                    shared.say(Diagnostic::error(message).hint("mount a folder below it, or choose another path")),
                );
            }
        }
        // A repository, or an agent in an earlier run, chooses where its links lead.
        let project = self.request.host.project;
        for (index, link) in &self.links {
            let Some(shared) = self.layout.shared.get(*index) else { continue };
            let mut folders = self.layout.trees().filter(|it| it.writable).map(|it| &*it.host).chain([project]);
            if let Some(folder) = folders.find(|folder| link.starts_with(folder) && !shared.host.starts_with(folder)) {
                let (link, folder, real) = (link.display(), folder.display(), shared.host.display());
                let error = Diagnostic::error(format!("the link {link} leads out of {folder}, to {real}"));
                errors.push(shared.say(error.hint("if you mean to mount that, write its real path")));
            }
        }
        errors.into_iter().for_each(|error| self.say(error));
    }

    fn too_broad(&self, shared: &Shared) -> Option<Diagnostic> {
        let (home, hole_home) = (self.real(self.request.host.home), self.real(self.request.hole_home));
        let path = &shared.host;
        let reason = if self.request.allow_broad_mount {
            return None;
        } else if path.parent().is_none() {
            "it is the whole file system".to_owned()
        } else if home.starts_with(path) {
            let verb = if home == *path { "is" } else { "holds" };
            format!("it {verb} your home folder, with your keys and the files that your shell runs")
        } else if hole_home.starts_with(path) {
            format!("it holds {}, where the agent could grant itself anything", hole_home.display())
        } else if shared.purpose == Purpose::Project && path.starts_with(&hole_home) {
            format!("it is part of {}, which holds hole's own files", hole_home.display())
        } else {
            let socket = self.places.sockets.iter().find(|socket| socket.starts_with(path))?;
            format!("the engine's socket {} gives control of this machine", socket.display())
        };
        let error = Diagnostic::error(format!("refusing to mount {}: {reason}", path.display()));
        Some(error.hint("choose a narrower folder, or pass --allow-broad-mount if you accept that"))
    }
}
