//! What the agents keep between runs, laid out so that one repository can plant nothing for another.
//!
//! ```text
//! ~/.hole/logins/AGENT/          writable in every project; only the files named as `login` are ever read
//! ~/.hole/state/PROJECT/AGENT/   writable in that project alone
//! ~/.hole/shared/AGENT/          the user's own files for every project, read-only
//! ```
//!
//! Where the gateway keeps a login's tokens, `bind::login` has other folders. The links between all these are made in the
//! container, by `prepare.d/30-agent-state.sh`, from a list that is delivered to it.

use std::path::{Path, PathBuf};

use super::{Facts, in_home};

use crate::bind::login::{KeptLogin, ProjectCopy};
use crate::bind::{Binding, Deployment, project_name};
use crate::hash::sha256;
use crate::matcher::login;
use crate::model::recipe::{Agent, HomePath};
use crate::settings::Workspace;
use crate::spec::{AGENT, GATEWAY, Lifetime, Mount};

/// Where logins and shared files are mounted in the container.
const MOUNTED_AT: &str = "/var/lib/hole";
const LOGINS: &str = "logins";
const HOME_VOLUME: &str = "home";

/// The host's copies of the files that make up an agent's login.
pub fn login_files(hole_home: &Path, agent: &Agent) -> Vec<PathBuf> {
    agent.recipe.definition.login.iter().map(|file| login_folder(hole_home, agent).join(file.file_name())).collect()
}

/// The files and folders that the user may supply to this agent in every project.
pub fn shared_files(hole_home: &Path, agent: &Agent) -> Vec<PathBuf> {
    agent.recipe.definition.shared.keys().map(|name| shared_folder(hole_home, agent).join(&**name)).collect()
}

fn login_folder(hole_home: &Path, agent: &Agent) -> PathBuf {
    hole_home.join(LOGINS).join(agent.name.as_str())
}

fn shared_folder(hole_home: &Path, agent: &Agent) -> PathBuf {
    hole_home.join("shared").join(agent.name.as_str())
}

fn name_on_host(folder: &HomePath) -> String {
    folder.relative().trim_start_matches('.').replace('/', "-")
}

pub(super) fn bind(binding: &Binding, facts: &Facts, deployment: &mut Deployment) {
    let mounts = deployment.spec.containers.get(AGENT).into_iter().flat_map(|agent| &agent.mounts);
    let included = mounts.chain(&deployment.workspace_mounts).map(|mount| PathBuf::from(&mount.target)).collect();
    let mut state = State { binding, facts, deployment, included, list: String::new(), outside: Vec::new() };
    for agent in &binding.sandbox().recipes.agents {
        if state.keeps_state(agent) {
            state.folders(agent);
            state.login(agent);
        }
        state.tokens(agent);
        state.shared(agent);
    }
    state.home();
    state.summarize();
    // Also when empty, to replace the list of an earlier start.
    state.deployment.deliver_to_agent("agent-state", state.list);
}

struct State<'a> {
    binding: &'a Binding<'a>,
    facts: &'a Facts,
    deployment: &'a mut Deployment,
    /// Where the user's own settings mount something. Those mounts win.
    included: Vec<PathBuf>,
    list: String,
    /// The agents whose tokens the gateway keeps.
    outside: Vec<String>,
}

impl State<'_> {
    /// On this machine, that is. A sandbox in a cluster keeps its whole home.
    fn keeps_state(&self, agent: &Agent) -> bool {
        agent.persist_state && !self.binding.is_in_cluster()
    }

    fn folders(&mut self, agent: &Agent) {
        let sandbox = self.binding.sandbox();
        // A clone may be of any repository, and must leave nothing for the sandboxes that mount the project.
        if sandbox.workspace != Workspace::Mounted {
            return;
        }
        let on_host = self.project_folder().join(agent.name.as_str());
        for folder in self.not_included(&agent.recipe.definition.state) {
            let (path, name) = (folder.relative(), name_on_host(folder));
            if sandbox.local_state {
                self.list += &format!("local {path} {}/{name}\n", agent.name);
            } else {
                self.list += &format!("mounted {path}\n");
                self.mount_writable(on_host.join(name), in_home(self.binding, folder));
            }
        }
    }

    fn login(&mut self, agent: &Agent) {
        let definition = &agent.recipe.definition;
        let files = self.not_included(&definition.login);
        if files.is_empty() {
            return;
        }
        let (on_host, mounted) = (login_folder(self.hole_home(), agent), format!("{MOUNTED_AT}/logins/{}", agent.name));
        for file in files {
            self.list += &format!("login {} {mounted}/{}\n", file.relative(), file.file_name());
        }
        if let Some(variable) = &definition.login_folder_variable {
            self.deployment.default_variable(variable.as_str(), &mounted);
        }
        let Some(mut kept) = KeptLogin::of(self.hole_home(), agent) else {
            return self.mount_writable(on_host, mounted);
        };
        kept.copies = self.copies(agent);
        self.mount(Mount::host(if kept.is_exposed { &kept.real } else { &kept.masked }.to_string_lossy(), mounted));
        self.deployment.logins.push(kept);
    }

    fn copies(&self, agent: &Agent) -> Vec<ProjectCopy> {
        let (sandbox, definition) = (self.binding.sandbox(), &agent.recipe.definition);
        let files = definition.tokens.iter().filter(|(file, _)| !self.is_included(file));
        let copies = files.filter(|_| sandbox.workspace == Workspace::Mounted).filter_map(|(file, fields)| {
            let (folder, rest) = definition.state.iter().find_map(|folder| Some((folder, file.below(folder)?)))?;
            let (own, rest) = (Path::new(agent.name.as_str()).join(name_on_host(folder)), Path::new(rest).parent()?);
            let (root, below) = match sandbox.local_state {
                true => (self.binding.project().to_owned(), Path::new(".hole/state").join(own).join(rest)),
                false => (self.project_folder().join(own), rest.to_owned()),
            };
            Some(ProjectCopy { root, below, name: file.file_name().to_owned(), fields: fields.clone() })
        });
        copies.collect()
    }

    /// The gateway swaps only the tokens whose folder it has.
    fn tokens(&mut self, agent: &Agent) {
        let definition = &agent.recipe.definition;
        // An included login is that of the agent on the host too, where a placeholder is of no use.
        let is_users_own = definition.login.iter().any(|it| definition.tokens.contains_key(it) && self.is_included(it));
        if is_users_own || agent.kept_flow().is_none() {
            return;
        }
        let target = format!("{}/{}", login::FOLDER, agent.name);
        let mount = match KeptLogin::of(self.hole_home(), agent).filter(|_| self.keeps_state(agent)) {
            Some(kept) => Mount::host(kept.tokens.to_string_lossy(), target),
            None => {
                let volume = format!("tokens-{}", agent.name);
                self.deployment.spec.volumes.insert(volume.clone(), Lifetime::Sandbox);
                Mount::volume(&volume, &target)
            }
        };
        self.deployment.spec.container(GATEWAY).mounts.push(mount);
        self.outside.push(agent.name.to_string());
    }

    fn shared(&mut self, agent: &Agent) {
        for (name, place) in &agent.recipe.definition.shared {
            if self.is_included(place) {
                continue;
            }
            let on_host = shared_folder(self.hole_home(), agent).join(&**name);
            let path = place.strip_prefix("~/").unwrap_or(place);
            let mounted = format!("{MOUNTED_AT}/shared/{}/{name}", agent.name);
            if self.facts.shared.contains(&on_host) && self.binding.is_in_cluster() {
                self.deployment.notes.push(format!("{} is not supplied in a cluster", self.shown(&on_host)));
            } else if self.facts.shared.contains(&on_host) {
                self.list += &format!("shared {path} {mounted}\n");
                self.deployment.notes.push(format!("{} is supplied read-only as {place}", self.shown(&on_host)));
                self.mount(Mount::host(on_host.to_string_lossy(), mounted).read_only());
            } else {
                self.list += &format!("unshared {path} {mounted}\n");
            }
        }
    }

    /// `container.persistHome`: a volume with a name of its own, which `hole destroy PATH` removes.
    fn home(&mut self) {
        let (sandbox, user) = (self.binding.sandbox(), self.binding.user);
        if sandbox.persist_home.is_none() || self.is_included(&user.home) {
            return;
        }
        // What runs in a home can act on whichever workspace comes next, so each kind of workspace has its own.
        let workspace = match &sandbox.workspace {
            Workspace::Mounted => format!("mounted {}", sandbox.local_state),
            Workspace::Clone { url, .. } => format!("clone {}", url.as_ref().map_or("", |url| url.as_str())),
            Workspace::Scratch => "scratch".to_owned(),
        };
        let key = sha256(format!("{}\0{}\0{}\0{workspace}", self.binding.hole_home, user.uid, user.home));
        let name = format!("hole-{}-home-{}", project_name(&self.binding.identity.project), &key[..8]);
        self.deployment.notes.push(format!("the home folder is kept in the volume {name}; `hole destroy .` resets it"));
        self.deployment.spec.volumes.insert(HOME_VOLUME.to_owned(), Lifetime::Project(name));
        self.mount(Mount::volume(HOME_VOLUME, &user.home));
    }

    fn not_included<'p>(&self, paths: &'p [HomePath]) -> Vec<&'p HomePath> {
        paths.iter().filter(|path| !self.is_included(path)).collect()
    }

    fn is_included(&self, place: &str) -> bool {
        let place = PathBuf::from(in_home(self.binding, place));
        self.included.iter().any(|target| place.starts_with(target))
    }

    fn mount_writable(&mut self, folder: PathBuf, target: String) {
        self.mount(Mount::host(folder.to_string_lossy(), target));
        self.deployment.folders.push(folder);
    }

    fn mount(&mut self, mount: Mount) {
        self.deployment.spec.container(AGENT).mounts.push(mount);
    }

    fn summarize(&mut self) {
        let places = [
            ("mounted ", format!("this project's agent settings and history: {}", self.shown(&self.project_folder()))),
            ("local ", "this project's agent settings and history: .hole/state".to_owned()),
            ("login ", format!("logins, shared by your projects: {}", self.shown(&self.hole_home().join(LOGINS)))),
        ];
        let in_use = places.into_iter().filter(|(kind, _)| self.list.lines().any(|line| line.starts_with(kind)));
        self.deployment.notes.extend(in_use.map(|(_, note)| note));
        if !self.outside.is_empty() {
            let agents = self.outside.join(", ");
            self.deployment
                .notes
                .push(format!("the gateway keeps the tokens of {agents}: the sandbox sees placeholders"));
        }
    }

    fn project_folder(&self) -> PathBuf {
        self.hole_home().join("state").join(project_name(&self.binding.identity.project))
    }

    fn hole_home(&self) -> &Path {
        Path::new(self.binding.hole_home)
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.binding.user.home)
            .map_or(path.to_owned(), |rest| Path::new("~").join(rest))
            .display()
            .to_string()
    }
}
