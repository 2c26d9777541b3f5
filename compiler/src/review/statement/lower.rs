//! From the lowered sandbox to its statements.
//!
//! The model is taken apart field by field, so a new field does not compile until it has a statement.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{BUILD, Item, Kind, Statement, Terms};
use crate::diagnostic::{Origin, Scope, Sourced};
use crate::hash::{sha256, sums};
use crate::inputs::Inputs;
use crate::matcher::Limit;
use crate::model::egress::{Egress, Injection, Mode};
use crate::model::recipe::{Agent, Recipe, Recipes};
use crate::model::{AgentOptions, DEFAULT_BASE_IMAGE, Docker, Image, Limits, Mounts, Sandbox, Worktrees};
use crate::settings::{HookKind, Include, Library, Secret, SecretPlace, SecretSource, Ssh, Workspace};
use crate::value::{Name, SwapLimit, Text};

pub(crate) const SCRATCH: &str = "an empty folder";
pub(crate) const WITH_CHANGES: &str = ", with your uncommitted work";
const PROJECT: &str = "the project (read-write, but for git's hooks and config)";

/// Everything that `sandbox` permits, forbids and does, by kind.
pub fn of(sandbox: &Sandbox) -> Vec<Statement> {
    // An added agent is among the recipes, and a place in a cluster permits nothing.
    let Sandbox {
        workspace,
        ssh,
        local_state,
        added_agent: _,
        mounts,
        egress,
        ports,
        subnet_pool,
        mtu,
        image,
        limits,
        docker,
        persist_home,
        no_root,
        runtime,
        environment,
        environment_files,
        agent_options,
        kubernetes: _,
        recipes,
        inputs,
        warnings: _,
        settings: _,
    } = sandbox;

    let mut list = List { statements: Vec::new(), may_write: *workspace == Workspace::Mounted };
    list.run(workspace, ssh, *local_state);
    list.mounts(mounts);
    list.egress(egress, recipes, image.build_allow.is_some());
    list.each(Kind::PublishedPort, ports);
    list.each(Kind::SubnetPool, Some(subnet_pool).filter(|pool| pool.origin.scope != Scope::BuiltIn));
    list.each(Kind::Mtu, mtu);
    list.image(image, recipes);
    list.limits(limits);
    if let Some(Docker { origin, uses_cache }) = docker {
        list.add(Kind::Docker, "a private daemon in a sidecar", Terms::None, origin);
        if *uses_cache {
            list.add(Kind::HubCache, "all of Docker Hub, past the gateway", Terms::None, origin);
        }
    }
    list.switch(Kind::PersistHome, "kept between this project's runs", persist_home);
    list.switch(Kind::NoRoot, "no sudo, and no other way to root", no_root);
    // To drop a runtime may take a kernel away. To name one that hole does not know may add devices or rights.
    list.each(Kind::Runtime, sandbox.own_kernel());
    list.each(Kind::OtherRuntime, runtime.iter().filter(|it| !it.is_gvisor()));
    list.each(Kind::EnvironmentFile, environment_files);
    for (name, value) in environment {
        list.add(Kind::Environment, name, Terms::Value(value.to_string()), &value.origin);
        list.host_variables(value);
    }
    for injection in &egress.injections {
        list.secret(injection);
    }
    for agent in &recipes.agents {
        list.agent(agent);
    }
    for (name, options) in agent_options {
        list.agent_options(name, options);
    }
    list.scripts(inputs);
    list.finish()
}

struct List {
    statements: Vec<Statement>,
    /// With a private workspace no host folder is writable.
    may_write: bool,
}

impl List {
    fn add(&mut self, kind: Kind, subject: impl ToString, terms: Terms, origin: &Origin) {
        self.statements.push(Statement::new(kind, subject, terms).at(origin));
    }

    fn by_flag(&mut self, kind: Kind, subject: impl ToString, flag: &str) {
        self.add(kind, subject, Terms::None, &Origin::flag(flag));
    }

    fn each<'a, T: ToString + 'a>(&mut self, kind: Kind, values: impl IntoIterator<Item = &'a Sourced<T>>) {
        values.into_iter().for_each(|value| self.add(kind, value.value.to_string(), Terms::None, &value.origin));
    }

    fn switch(&mut self, kind: Kind, subject: &str, switch: &Option<Origin>) {
        switch.iter().for_each(|origin| self.add(kind, subject, Terms::None, origin));
    }

    fn mount(&mut self, kind: Kind, source: impl ToString, target: impl ToString, writable: bool, origin: &Origin) {
        self.add(
            kind,
            source,
            Terms::Mount { target: target.to_string(), writable: writable && self.may_write },
            origin,
        );
    }

    fn limit(&mut self, name: &str, amount: u64, text: impl ToString, origin: &Origin) {
        self.add(Kind::Limit, name, Terms::AtMost { amount, text: text.to_string() }, origin);
    }

    fn host_variables(&mut self, text: &Sourced<Text>) {
        text.variables()
            .iter()
            .for_each(|name| self.add(Kind::HostVariable, format!("${name}"), Terms::None, &text.origin));
    }

    fn run(&mut self, workspace: &Workspace, ssh: &Option<Ssh>, local_state: bool) {
        match workspace {
            Workspace::Mounted => self.statements.push(Statement::new(Kind::Project, PROJECT, Terms::None)),
            Workspace::Scratch => self.by_flag(Kind::PrivateWorkspace, SCRATCH, "--scratch"),
            Workspace::Clone { url, branch, with_changes } => {
                let branch = branch.as_ref().map(|name| format!(", on {name}")).unwrap_or_default();
                match url {
                    Some(url) => self.by_flag(Kind::RemoteClone, format!("a clone of {url}{branch}"), "--clone"),
                    None if *with_changes => {
                        let clone = format!("a clone of the project{branch}{WITH_CHANGES}");
                        self.by_flag(Kind::PrivateWorkspace, clone, "--with-changes")
                    }
                    None => self.by_flag(Kind::PrivateWorkspace, format!("a clone of the project{branch}"), "--clone"),
                }
            }
        }
        match ssh {
            Some(Ssh::Key(path)) => self.by_flag(Kind::Ssh, format!("signs with the key {path}"), "--ssh-key"),
            Some(Ssh::DeployKey) => {
                self.by_flag(Kind::Ssh, "signs with a new deploy key of the repository", "--deploy-key")
            }
            None => {}
        }
        if local_state {
            self.by_flag(Kind::LocalState, "kept in the project", "--local");
        }
    }

    fn mounts(&mut self, mounts: &Mounts) {
        // What the enclosing projects restrict is among the patterns.
        let Mounts {
            project,
            everywhere,
            unprotect,
            undo_limit,
            direct,
            includes,
            libraries,
            worktrees,
            refuses_worktrees: _,
            enclosing: _,
        } = mounts;
        for (kind, patterns, everywhere) in [
            (Kind::Exclude, &project.exclude, &everywhere.exclude),
            (Kind::Protect, &project.protect, &everywhere.protect),
            (Kind::Hold, &project.hold, &everywhere.hold),
        ] {
            let everywhere: BTreeSet<_> = everywhere.iter().map(|pattern| &pattern.value).collect();
            for pattern in patterns {
                let terms = if everywhere.contains(&pattern.value) { Terms::Everywhere } else { Terms::None };
                self.add(kind, pattern, terms, &pattern.origin);
            }
        }
        self.each(Kind::Unprotect, unprotect);
        self.each(Kind::UndoLimit, undo_limit);
        let direct = direct.as_ref().map(|it| it.origin.clone());
        self.switch(Kind::Direct, "plain mounts: nothing is hidden, protected, held or saved", &direct);
        for (source, target) in includes {
            let Include { path, docker } = &target.value;
            self.mount(Kind::Include, source, path, true, &target.origin);
            if *docker {
                self.add(Kind::Include, format!("{source} in nested containers too"), Terms::None, &target.origin);
            }
        }
        for (source, library) in libraries {
            let Library { path, readwrite } = &library.value;
            self.mount(Kind::Library, source, path, *readwrite, &library.origin);
        }
        if let Some(Worktrees { origin, writable, pool }) = worktrees.as_ref().filter(|_| self.may_write) {
            self.add(Kind::Worktrees, "the repository's other checkouts", Terms::None, origin);
            if *writable {
                self.add(Kind::WritableWorktrees, "writing to those checkouts", Terms::None, origin);
            }
            self.switch(Kind::WorktreePool, "PROJECT-worktrees beside the project (read-write)", pool);
        }
    }

    fn egress(&mut self, egress: &Egress, recipes: &Recipes, filters_build: bool) {
        let entries = recipes.agents.iter().flat_map(|agent| &agent.allow).chain(&egress.listed);
        // An entry that opens nothing today is no statement, so that it shows as new on the day that it does.
        let entries = entries.filter(|entry| !egress.covering(&entry.host).is_empty());
        self.statements.extend(entries.map(|entry| Statement::allow(entry).at(&entry.origin)));
        match egress.mode {
            Mode::Offline => self.switch(Kind::Offline, "no host but your own", &egress.offline_origin),
            Mode::Unrestricted => self.by_flag(Kind::Unrestricted, "every host and port", "--unrestricted-network"),
            Mode::Filtered => {}
        }
        if egress.mode != Mode::Offline || filters_build {
            self.switch(Kind::PrivateWildcards, "may resolve to private addresses", &egress.private_wildcards_origin);
        }
        for rule in egress.host_rules() {
            for ports in &rule.sources {
                self.add(Kind::HostService, &rule.entry.host, Terms::Ports(ports.iter().collect()), &ports.origin);
            }
        }
        self.restrictions(egress);
        if let Some(proxy) = &egress.proxy {
            let subject = proxy.0.as_ref().map_or("none, whatever HTTPS_PROXY says".to_owned(), without_password);
            self.add(Kind::Proxy, subject, Terms::None, &proxy.origin);
        }
        self.each(Kind::NoProxy, &egress.no_proxy);
    }

    fn restrictions(&mut self, egress: &Egress) {
        for entry in &egress.denied {
            let terms = entry.ports.0.as_ref().map_or(Terms::None, |ports| Terms::Ports(ports.iter().collect()));
            self.add(Kind::Deny, &entry.host, terms, &entry.origin);
        }
        for (host, limit) in egress.limits.iter().flat_map(|(host, limits)| limits.iter().map(move |it| (host, it))) {
            let Limit { requests, repositories } = &limit.value;
            let git = repositories.keys().map(|path| Item::Git(path).to_string());
            let taken = requests.iter().map(ToString::to_string).chain(git).collect();
            self.add(Kind::Requests, host, Terms::Only(taken), &limit.origin);
            let operations = repositories.iter().flat_map(|(path, branches)| {
                branches.iter().map(|it| Item::Push(it.clone(), path)).chain([Item::Fetch(path)])
            });
            if !repositories.is_empty() {
                self.add(
                    Kind::Repositories,
                    host,
                    Terms::Only(operations.map(|it| it.to_string()).collect()),
                    &limit.origin,
                );
            }
        }
    }

    fn secret(&mut self, injection: &Injection) {
        let Injection { variable, origin, secret: Secret { hosts, from, header: _, format: _, query: _ }, agent: _ } =
            injection;
        // The shell's variable of that name may be a stronger key, so a yes to one is none to the other.
        let subject = if from.is_some() { format!("{variable} from its source") } else { variable.to_string() };
        for header in injection.places() {
            let hosts = hosts.iter().map(ToString::to_string).collect();
            self.add(Kind::Secret, &subject, Terms::Header { hosts, header }, origin);
        }
        let Some(SecretSource { place, refresh }) = from else { return };
        let place = match place {
            SecretPlace::Command(words) => {
                let line = shlex::Quoter::new().allow_nul(true).join(words.iter().map(Text::as_str));
                format!("the output of {}", line.unwrap_or_default())
            }
            SecretPlace::File(path) => format!("the file {path}"),
        };
        let every = refresh.map(|interval| format!(", every {interval}")).unwrap_or_default();
        // With its hosts, so that a yes to a source and a yes to a host do not add up to a yes to both together.
        let hosts = hosts.iter().join(", ");
        self.add(
            Kind::SecretSource,
            format!("${variable}"),
            Terms::Value(format!("{place}{every}, for {hosts}")),
            origin,
        );
    }

    fn limits(&mut self, Limits { memory, memory_with_swap, processors, processes }: &Limits) {
        if let Some(memory) = memory {
            self.limit("memory", memory.bytes(), memory, &memory.origin);
            match memory_with_swap.as_ref().map(|swap| (swap.value, &swap.origin)) {
                Some((SwapLimit::Unlimited, _)) => {}
                Some((SwapLimit::Size(size), origin)) => self.limit("with swap", size.bytes(), size, origin),
                // The engines' default.
                None => {
                    self.limit("with swap", memory.bytes().saturating_mul(2), format!("2 × {memory}"), &memory.origin)
                }
            }
        }
        if let Some(cpus) = processors {
            self.limit("processors", cpus.thousandths(), cpus, &cpus.origin);
        }
        if let Some(pids) = processes {
            self.limit("processes", pids.get().into(), pids, &pids.origin);
        }
    }

    fn image(
        &mut self,
        Image { prebuilt, base, packages, named_stacks, build_allow, choices: _ }: &Image,
        recipes: &Recipes,
    ) {
        self.each(Kind::Dependency, packages);
        self.each(Kind::BaseImage, Some(base).filter(|image| image.as_str() != DEFAULT_BASE_IMAGE));
        self.each(Kind::Image, prebuilt);
        if let Some(allow) = build_allow {
            self.add(
                Kind::BuildAllow,
                BUILD,
                Terms::Only(allow.entries().map(|it| it.to_string()).collect()),
                &allow.0.origin,
            );
        }
        // A built-in stack that only an agent or Docker needs comes with that.
        for stack in
            recipes.stacks.iter().filter(|it| it.own || named_stacks.iter().any(|named| named.value == it.name))
        {
            self.add(Kind::Stack, &stack.name, own_files(stack), &stack.origin);
        }
    }

    fn agent(&mut self, agent: &Agent) {
        self.add(Kind::Agent, &agent.name, own_files(&agent.recipe), &agent.recipe.origin);
        self.switch(
            Kind::ExposedLogin,
            &format!("{}'s tokens, readable in the sandbox", agent.name),
            &agent.exposed_login,
        );
        let origin = Origin::built_in(&format!("agent {}", agent.name));
        if agent.persist_state && !agent.recipe.definition.state.is_empty() {
            self.add(
                Kind::AgentState,
                format!("{}'s login and history, kept between runs", agent.name),
                Terms::None,
                &origin,
            );
        }
    }

    fn agent_options(&mut self, name: &Name, AgentOptions { arguments: args, version }: &AgentOptions) {
        if let Some(last) = args.last() {
            let words =
                shlex::Quoter::new().allow_nul(true).join(args.iter().map(|word| word.as_str())).unwrap_or_default();
            self.add(Kind::Arguments, name, Terms::Value(words), &last.origin);
        }
        args.iter().for_each(|word| self.host_variables(word));
        if let Some(version) = version {
            self.add(Kind::AgentVersion, name, Terms::Value(version.to_string()), &version.origin);
        }
    }

    fn scripts(&mut self, inputs: &Inputs) {
        let Inputs { hooks, certificates, agents: _, stacks: _, lock } = inputs;
        self.statements.extend(lock.iter().flat_map(Statement::pins));
        let hooks = hooks.iter().flat_map(|(hook, scripts)| scripts.iter().map(move |script| (Some(*hook), script)));
        for (hook, script) in hooks.chain(certificates.iter().map(|certificate| (None, certificate))) {
            let kind = match hook {
                Some(HookKind::SetupHost) => Kind::SetupHost,
                Some(HookKind::Setup) => Kind::Setup,
                Some(HookKind::Prestart) if script.outside_project => Kind::HostPrestart,
                Some(HookKind::Prestart) => Kind::Prestart,
                Some(HookKind::CleanupHost) => Kind::CleanupHost,
                None => Kind::Certificate,
            };
            self.add(kind, &script.name, Terms::Content(sha256(&script.bytes)), &script.origin);
        }
    }

    /// Leaves out what an earlier statement has said already.
    fn finish(mut self) -> Vec<Statement> {
        self.statements.sort_by_key(|statement| statement.kind);
        let mut ports_seen: BTreeMap<(Kind, String), BTreeSet<u16>> = BTreeMap::new();
        let mut words_seen = BTreeSet::new();
        let is_new = |statement: Statement| {
            let Terms::Ports(ports) = &statement.terms else {
                let key = (statement.kind, statement.words.clone(), statement.content().map(str::to_owned));
                return words_seen.insert(key).then_some(statement);
            };
            let seen = ports_seen.entry((statement.kind, statement.subject.clone())).or_default();
            let new: BTreeSet<u16> = ports.iter().copied().filter(|port| seen.insert(*port)).collect();
            match new.len() {
                0 => None,
                all if all == ports.len() => Some(statement),
                _ => Some(statement.with_terms(Terms::Ports(new))),
            }
        };
        self.statements.into_iter().filter_map(is_new).collect()
    }
}

/// A login that is read from variables stays, since it says which of them go to the proxy.
fn without_password(url: &Text) -> String {
    let Some((_, server)) = url.as_str().rsplit_once('@') else { return url.to_string() };
    let variables = url.variables().iter().map(|name| format!(", with ${name}")).join("");
    format!("{server} (with a login{variables})")
}

/// A built-in agent or stack is known by its name, one of the user's own by its files too.
fn own_files(recipe: &Recipe) -> Terms {
    if recipe.own { Terms::Content(sha256(sums(&recipe.files))) } else { Terms::None }
}
