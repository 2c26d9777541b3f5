//! Imports point one way, in each crate of the workspace.

mod imports;

use std::collections::{BTreeMap, BTreeSet};

use imports::{Path, Sources};

struct Layers {
    /// From the root of the workspace.
    folder: &'static str,
    /// Every top-level module. Each imports only from those before it.
    order: &'static [&'static str],
    /// Paths, with all below them, that no module after the given one may name.
    sealed: &'static [(&'static str, &'static [&'static str])],
}

/// The raw settings, their sections, and what makes them.
const RAW_SETTINGS: &[&str] = &[
    "settings::config::Config",
    "settings::config::AgentSettings",
    "settings::config::Container",
    "settings::config::Files",
    "settings::config::Git",
    "settings::config::Hooks",
    "settings::config::Network",
    "settings::config::is_on",
    "settings::resolve",
    "settings::run::Run",
];

const COMPILER: Layers = Layers {
    folder: "compiler/src",
    order: &[
        "hash",
        "tree",
        "printable",
        "value",
        "diagnostic",
        "verdict",
        "matcher",
        "starter",
        "spelling",
        "view",
        "delivery",
        "terminal",
        "pod",
        "settings",
        "inputs",
        "model",
        "spec",
        "compose",
        "review",
        "learn",
        "emit",
        "bundle",
        "manifest",
        "check",
        "plan",
        "bind",
        "target",
    ],
    // `compile` runs the layers, so none of them may call it.
    sealed: &[("model", RAW_SETTINGS), ("hash", &["compile"])],
};

const GUARD: Layers = Layers {
    folder: "runner/guard/src",
    order: &[
        "files",
        "mutex",
        "hidden",
        "links",
        "program",
        "terminal",
        "view",
        "one_hop",
        "netlock",
        "unprivileged",
        "hub",
        "proxy",
        "gateway",
        "delivery",
        "first_process",
        "pod",
    ],
    sealed: &[],
};

const RUNNER: Layers = Layers {
    folder: "runner/src",
    order: &[
        "ui",
        "host",
        "store",
        "release",
        "terminal",
        "engine",
        "project",
        "bundle_folder",
        "admission",
        "instance",
        "features",
        "lifecycle",
        "command",
        "cli",
    ],
    sealed: &[],
};

impl Layers {
    fn faults(&self, sources: &Sources) -> BTreeSet<String> {
        let rank = |name: &str| self.order.iter().position(|listed| *listed == name);
        let present: BTreeSet<&str> = sources.modules().filter_map(|module| Some(module.first()?.as_str())).collect();
        let listed = self.order.iter().copied().collect();
        let mut faults = BTreeSet::new();
        faults.extend(present.difference(&listed).map(|name| format!("{name} is not in the order")));
        faults.extend(listed.difference(&present).map(|name| format!("{name} is no module")));

        let mut siblings: BTreeMap<Path, BTreeSet<Path>> = BTreeMap::new();
        for (from, to) in sources.imports() {
            let Some(layer) = from.first().and_then(|name| rank(name)) else { continue };
            let [user, used] = [&from, &to].map(|path| path.join("::"));
            let sealed = self.sealed.iter().filter(|(last, _)| rank(last).unwrap() < layer).flat_map(|it| it.1);
            if sealed.into_iter().any(|path| format!("{used}::").starts_with(&format!("{path}::"))) {
                faults.insert(format!("{user} must not see {used}"));
            }
            // Where there is no such depth, one of the two lies in the other.
            match from.iter().zip(&to).position(|(a, b)| a != b) {
                Some(0) if rank(&to[0]) > Some(layer) => {
                    faults.insert(format!("{user} imports from {}", to[0]));
                }
                Some(depth @ 1..) => {
                    siblings.entry(from[..=depth].into()).or_default().insert(to[..=depth].into());
                }
                _ => {}
            }
        }
        for (from, to) in siblings.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to))) {
            if reaches(&siblings, to, from) {
                faults.insert(format!("in a circle: {} -> {}", from.join("::"), to.join("::")));
            }
        }
        faults
    }

    fn hold(&self) {
        let faults = self.faults(&Sources::read(self.folder));
        assert!(faults.is_empty(), "{}: {faults:#?}", self.folder);
    }
}

fn reaches(edges: &BTreeMap<Path, BTreeSet<Path>>, start: &Path, goal: &Path) -> bool {
    let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(module) = open.pop() {
        open.extend(edges.get(module).into_iter().flatten().filter(|next| seen.insert(*next)));
    }
    seen.contains(goal)
}

#[test]
fn the_compiler_keeps_its_order() {
    COMPILER.hold();
    let sources = Sources::read(COMPILER.folder);
    let named: BTreeSet<_> = sources.imports().map(|(_, to)| to.join("::")).collect();
    for path in RAW_SETTINGS {
        assert!(named.contains(*path), "{path} has moved, so sealing it holds nothing");
    }
}

#[test]
fn the_guard_keeps_its_order() {
    GUARD.hold();
}

#[test]
fn the_runner_keeps_its_order() {
    RUNNER.hold();
}

#[test]
fn each_kind_of_fault_is_found() {
    let layers = Layers { folder: "", order: &["low", "high"], sealed: &[("low", &["low::a::Raw"])] };
    let sound = [
        ("low.rs", "mod a; mod b; pub use a::Raw; pub use b::B as Other;"),
        ("low/a.rs", "use super::Other; use super::parents_own;"),
        ("high.rs", "use crate::low::Other;"),
    ];
    let faults = |file, text| {
        let files = BTreeMap::from_iter([("low/b.rs", "")].into_iter().chain(sound).chain([(file, text)]));
        Vec::from_iter(layers.faults(&Sources::parse(files)))
    };
    assert_eq!(faults("low/b.rs", "#[cfg(test)] mod tests { use crate::high::H; }"), [""; 0]);
    assert_eq!(faults("new.rs", ""), ["new is not in the order"]);
    for upward in ["use crate::{high::{self}};", "fn f() { crate::high::g() }", "fn f() { m!(super::super::high::G) }"]
    {
        assert_eq!(faults("low/b.rs", upward), ["low::b imports from high"], "{upward}");
    }
    for circle in ["use super::a::A;", "use super::Raw;", "use crate::low; type T = low::Raw;"] {
        assert_eq!(faults("low/b.rs", circle), ["in a circle: low::a -> low::b", "in a circle: low::b -> low::a"]);
    }
    assert_eq!(faults("high.rs", "use crate::low; type T = low::Raw;"), ["high must not see low::a::Raw"]);
}
