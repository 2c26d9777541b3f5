//! What a bundle permits, asked of the files and the code that enforce it. No statement is read here.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::LazyLock;

use hole_compiler::bind::Subnets;
use hole_compiler::bundle::Bundle;
use hole_compiler::matcher::git::Push;
use hole_compiler::matcher::{BodyCheck, Matcher, PRIVATE, Request, SPECIAL};
use hole_compiler::review::reach::{Action, Probe};
use hole_compiler::settings::Workspace;
use hole_compiler::value::{Host, HostName};
use hole_compiler::verdict::Reason;
use hole_compiler::view::{Guard, Rules};
use itertools::iproduct;
use serde_json::json;

use crate::files::disk::Tables;
use crate::files::survey::survey_of;
use crate::gateway::file;
use crate::gateway::reference::{opens, sets_of_address, sets_of_name};

const PORTS: [u16; 3] = [22, 80, 443];
const PUBLIC: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 9);

pub struct Gateway<'a> {
    bundle: &'a Bundle,
    matcher: Matcher,
}

impl<'a> Gateway<'a> {
    pub fn of(bundle: &'a Bundle) -> Self {
        Self { bundle, matcher: Matcher::parse(file(bundle, "rules.toml")).unwrap() }
    }

    /// The firewall's chain `judge`, and then the proxy.
    pub fn passes(&self, Probe { name, address, port, action }: &Probe) -> bool {
        let Self { bundle, matcher } = self;
        let judge = |host| matcher.judge(&host, Some(*port)).0;
        let is_closed = |at: Ipv4Addr| {
            Subnets::pool(bundle.sandbox()).contains(&at) || judge(Host::Network(at.into())) == Err(Reason::Denied)
        };
        if address.is_some_and(is_closed) {
            return false;
        }
        let by_address =
            matcher.unrestricted || address.is_some_and(|at| opens(bundle, &sets_of_address(bundle, at), *port));
        let Some(name) = name else { return by_address };
        let (host, address) = (Host::Exact(name.clone()), address.unwrap_or(PUBLIC));
        let by_name = || {
            let mut sets = sets_of_name(bundle, matcher, name.as_str()).unwrap_or_default();
            if PRIVATE.iter().any(|it| it.contains(&address))
                && file(bundle, "nftables.conf").contains("daddr @private")
            {
                sets.retain(|set| set.starts_with("names_"));
            }
            opens(bundle, &sets, *port) && !SPECIAL.iter().any(|it| it.contains(&address))
        };
        let connects = match judge(host.clone()) {
            Err(Reason::Denied) => false,
            _ if matcher.host_entry(&host).is_some() => by_address && address != PUBLIC,
            Ok(()) => by_address || by_name(),
            Err(reason) => reason == Reason::Unlisted && by_address,
        };
        connects && self.takes(name, action)
    }

    fn takes(&self, name: &HostName, action: &Action) -> bool {
        let judge = |method: &str, path: &str| {
            let (method, headers) =
                if method == "WEBSOCKET" { ("GET", vec![("upgrade", &b"websocket"[..])]) } else { (method, vec![]) };
            self.matcher.judge_request(name, &Request { method, path, headers, ..Request::default() })
        };
        match action {
            Action::Connect => true,
            Action::Request { method, path } => judge(method, path).is_ok(),
            Action::Fetch { repository } => judge("POST", &format!("/{repository}.git/git-upload-pack")).is_ok(),
            Action::Push { repository, branch } => {
                match judge("POST", &format!("/{repository}.git/git-receive-pack")) {
                    Ok(BodyCheck::Push(layers)) => {
                        let (line, mut push) =
                            (format!("{0} {0} refs/heads/{branch}", "1".repeat(40)), Push::default());
                        assert!(push.read(format!("{:04x}{line}0000", line.len() + 4).as_bytes()).unwrap());
                        push.refusals(&layers).is_none()
                    }
                    other => other.is_ok(),
                }
            }
        }
    }

    fn passing(&self, probes: impl Iterator<Item = Probe>) -> BTreeSet<String> {
        probes.filter(|probe| self.passes(probe)).map(|probe| format!("reach {probe}")).collect()
    }
}

fn names(names: &str) -> impl Iterator<Item = Option<HostName>> + Clone {
    names.split(' ').map(|name| name.parse().ok())
}

pub fn connections(bundle: &Bundle) -> BTreeSet<String> {
    let gateway = Gateway::of(bundle);
    let some_names =
        names("a.test b.a.test c.a.test c.b.a.test other.test host.test api.example.com x.packages.example");
    let addresses = |list: &'static str| list.split(' ').map(|it| it.parse().ok());
    // What a name resolves to lies in no pool: that the pool closes some private addresses to names is not counted.
    let named = iproduct!(some_names, addresses("- 203.0.113.1 10.130.0.1"));
    let bare = iproduct!([None], addresses("203.0.113.1 10.0.0.1 10.0.0.5 10.99.0.1 10.222.0.1 10.223.0.1 172.16.0.1"));
    let probes = iproduct!(named.chain(bare), PORTS);
    let mut permitted =
        gateway.passing(probes.map(|((name, address), port)| Probe { name, address, port, action: Action::Connect }));
    let to_host = file(bundle, "nftables.conf").split("chain to_host {").nth(1).unwrap().split("\n  }").next().unwrap();
    let ports = to_host
        .split("proto-dst { ")
        .nth(1)
        .map_or(Vec::new(), |it| it.split(" }").next().unwrap().split(", ").collect());
    let is_open = |port: &u16| gateway.matcher.unrestricted || ports.contains(&port.to_string().as_str());
    permitted.extend([22, 443, 5432].iter().filter(|port| is_open(port)).map(|port| format!("the host's port {port}")));
    permitted
}

/// With no `build.allow`, a build reaches all that any filter could let it.
pub fn of_the_build(bundle: &Bundle) -> BTreeSet<String> {
    static ALL: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let open = |pool| json!({"network": {"allow": ["*.test:22,80,443", "*.example:22,80,443", "*.com:22,80,443", "0.0.0.0/0:22,80,443"], "subnetPool": pool}});
        connections(&crate::support::bundle(&open("192.168.0.0/16").to_string()))
    });
    let filter = bundle.sandbox().image.build_allow.as_ref().map(|_| bundle.for_build(Vec::new()).unwrap());
    filter.as_ref().map_or(ALL.clone(), connections).iter().map(|it| format!("build {it}")).collect()
}

pub fn requests(bundle: &Bundle) -> BTreeSet<String> {
    let paths = "/ /x /x/ /x/y /x/y/z /z/y /x%2fy /x;y /r/HEAD /s/HEAD /v1/a".split(' ');
    let requests = iproduct!(["GET", "POST", "WEBSOCKET"], paths)
        .map(|(method, path)| Action::Request { method: method.into(), path: path.into() });
    let repositories = ["r", "s", "t", "acme/app"];
    let pushes = iproduct!(repositories, ["main", "agent/x", "agent/y", "z/x"])
        .map(|(repository, branch)| Action::Push { repository: repository.into(), branch: branch.into() });
    let actions = requests.chain(pushes).chain(repositories.map(|it| Action::Fetch { repository: it.into() }));
    let (gateway, actions) = (Gateway::of(bundle), Vec::from_iter(actions));
    let hosts = names("b.a.test c.a.test api.example.com git.example.com");
    let connections =
        iproduct!(hosts, [22, 443]).map(|(name, port)| Probe { name, address: None, port, action: Action::Connect });
    let open = connections.filter(|probe| gateway.passes(probe));
    let asked = open.flat_map(|probe| {
        let actions = if probe.port == 443 { actions.clone() } else { vec![Action::Connect] };
        let taken = actions.into_iter().filter(|action| gateway.takes(probe.name.as_ref().unwrap(), action));
        Vec::from_iter(taken.map(|action| format!("reach {}", Probe { action, ..probe.clone() })))
    });
    asked.collect()
}

/// `None` if the mounts are refused.
pub fn paths(bundle: &Bundle) -> Option<BTreeSet<String>> {
    let settings = r#"node_modules/lib/.hole/settings.json = {"files": {"exclude": ["c"]}}"#;
    let disk = Tables::of(&[
        settings,
        ".git/HEAD",
        "/lib/",
        "/home/ada/lib/",
        "/home/ada/.npmrc",
        "/opt/data/",
        "/home/ada/lib/read/",
    ]);
    let (facts, layout) = survey_of(bundle, &disk).ok()?;
    let (rules, sandbox) = (Rules::new(&facts.policy()).unwrap(), bundle.sandbox());
    let inside = "a b c a/b a/b~ a/c a/b/c c/b c/a/b [a] .git/config .git/b c/config .envrc a/.envrc .env Makefile";
    let mut permitted = BTreeSet::new();
    for (root, path) in
        iproduct!(["/app", "/app/node_modules/lib", "/lib", "/home/ada/lib", "/opt/data"], inside.split(' '))
    {
        let path = Path::new(root).join(path);
        let shares = || layout.shared.iter().filter(|share| path.starts_with(&share.host));
        if shares().next().is_none() {
            continue;
        }
        let verdicts = rules.judge_path(&path, &|folder| folder == Path::new("/app/.git"));
        let guard = if sandbox.mounts.direct.is_some() { Guard::Open } else { verdicts.file };
        permitted.extend((guard != Guard::Hidden).then(|| format!("read {}", path.display())));
        let is_changed = guard == Guard::Open && shares().any(|share| share.writable);
        permitted.extend(is_changed.then(|| format!("change {}", path.display())));
    }
    permitted.extend((sandbox.workspace != Workspace::Scratch).then(|| "read the project's history".to_owned()));
    let shows_work = matches!(sandbox.workspace, Workspace::Mounted | Workspace::Clone { with_changes: true, .. });
    permitted.extend(shows_work.then(|| "read the project's uncommitted work".to_owned()));
    Some(permitted)
}

/// What the containers may do, and where secrets go.
pub fn powers(bundle: &Bundle) -> BTreeSet<String> {
    let (spec, matcher) = (bundle.spec(), Gateway::of(bundle).matcher);
    let limits = &spec.containers["agent"].limits;
    let amounts = [
        ("memory", limits.memory.map(|it| it.bytes()), 4 << 30),
        ("memory", limits.memory.map(|it| it.bytes()), 16 << 30),
        ("thousandths of a processor", limits.processors.map(|it| it.thousandths()), 2000),
        ("processes", limits.processes.map(u64::from), 4096),
    ];
    let used = amounts.into_iter().filter(|(_, limit, amount)| limit.is_none_or(|limit| *amount <= limit));
    let used = used.map(|(what, _, amount)| format!("use {amount} {what}"));
    let secrets =
        matcher.secrets.values().flat_map(|it| it.hosts.iter().map(|host| format!("send {} to {host}", it.variable)));
    let containers =
        spec.containers.keys().filter(|name| ["docker", "sidecar", "port", "hub"].iter().any(|it| name.contains(it)));
    let root = spec.containers["agent"].privileges.can_rise.then(|| "become root".to_owned());
    let sandbox = bundle.sandbox();
    let variables = sandbox.environment.values().flat_map(|it| it.variables()).map(|name| format!("see ${name}"));
    let files = sandbox.environment_files.iter().map(|path| format!("see {path}"));
    let ports = sandbox.ports.iter().map(|port| format!("publish {port}"));
    let scripts = bundle.files().keys().filter(|path| path.starts_with("host/") || path.contains("/setup/"));
    let logins = sandbox.recipes.agents.iter().filter(|agent| !matcher.logins.contains_key(agent.name.as_str()));
    let of_host = (variables.chain(files).chain(ports).chain(scripts.map(|path| format!("run {path}"))))
        .chain(logins.map(|agent| format!("see the login of {}", agent.name)));
    used.chain(secrets).chain(containers.map(|name| format!("have {name}"))).chain(root).chain(of_host).collect()
}
