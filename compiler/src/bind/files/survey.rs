//! Finds in the mounted folders what the view's patterns alone cannot say, and what the user should be told.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::known::{LIKELY_SECRETS, is_among_tests, is_sample};
use super::repository::Repositories;
use super::roots::{Enclosing, Matched, Roots};
use super::search::{self, Search};
use super::{
    Disk, Entry, Facts, Findings, Git, Kind, Layout, Machine, Match, Places, Request, Resolved, build_output, git,
};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::view::known::RUN_BY_HOST;
use crate::view::matcher::{Matcher, Role, Rule};
use crate::view::{Mark, Policy, Root};

const WITNESSES: usize = 8;
/// So many hidden paths are also known by their identity, which costs the start a look at each.
const MOST_PINNED: usize = 1000;

/// It takes a layout, since the walk must not run over a folder that is refused.
pub fn survey(
    machine: Machine,
    request: &Request,
    places: Places,
    layout: &Layout,
    enclosing: &Enclosing,
) -> Result<Facts, Diagnostics> {
    let project = request.host.project;
    let git_settings = git::survey(machine, request, layout)?;
    let mut roots = Roots::new(machine.disk, enclosing, request, &places, layout);
    let mut searches = roots.of_mounts()?;

    let (mut findings, matched) =
        explore(&mut searches, machine, &git_settings.shared_hooks, |file| roots.marked_by(file))?;
    (findings.unmatched, findings.any_pattern) = (roots.unmatched(&matched), roots.any_pattern());
    findings.marks.extend(roots.to_lock.iter().map(|file| (file.clone(), Mark::Protected)));
    findings.protected.extend(roots.to_lock);
    findings.marks.extend(findings.hidden.keys().take(MOST_PINNED).map(|path| (path.clone(), Mark::Linked)));
    if request.mounts_project() {
        findings.marks.insert((project.join(".hole"), Mark::Own));
        findings.tracked = machine.git.map_or(Ok(BTreeSet::new()), |git| tracked(git, project, &findings))?;
        machine.git.iter().try_for_each(|git| forget_fixtures(*git, project, &mut findings.likely_secrets))?;
        let entries = machine.disk.children(project).into_iter();
        findings.witnesses = entries.filter(|path| !findings.hidden.contains_key(path)).take(WITNESSES).collect();
    }
    let roots = searches.into_iter().map(|search| search.root).collect();
    Ok(Facts { places, roots, findings, git: git_settings, ..Facts::default() })
}

/// Whether a mount that `in_force` knows has a pattern today that it lacks there. No folder is walked.
pub fn restricts_more(
    disk: &dyn Disk,
    request: &Request,
    (places, layout, enclosing): (&Places, &Layout, &Enclosing),
    in_force: &Policy,
) -> Result<bool, Diagnostics> {
    let has_more = |today: &Root| {
        let earlier: Vec<_> = in_force.roots.iter().filter(|it| it.path == today.path).map(patterns).collect();
        !earlier.is_empty() && patterns(today).iter().any(|it| earlier.iter().all(|known| !known.contains(it)))
    };
    Ok(Roots::new(disk, enclosing, request, places, layout).of_mounts()?.iter().any(|search| has_more(&search.root)))
}

fn patterns(root: &Root) -> BTreeSet<(usize, &Vec<String>)> {
    let kinds = [&root.hide, &root.protect, &root.hold].into_iter().enumerate();
    kinds.flat_map(|(kind, patterns)| patterns.iter().map(move |it| (kind, it))).collect()
}

fn tracked(git: &dyn Git, project: &Path, findings: &Findings) -> Result<BTreeSet<PathBuf>, Diagnostics> {
    let hidden: Vec<_> = findings.hidden.keys().map(PathBuf::as_path).collect();
    let files = git.tracked(project, &hidden)?;
    let masks = files.iter().filter_map(|(file, _)| file.ancestors().find(|it| findings.hidden.contains_key(*it)));
    Ok(masks.map(Path::to_owned).collect())
}

/// A warning about them would be the same at each start, and hiding them would break the tests.
fn forget_fixtures(git: &dyn Git, project: &Path, secrets: &mut BTreeSet<PathBuf>) -> Result<(), Diagnostics> {
    let among_tests = secrets.iter().filter(|it| it.strip_prefix(project).is_ok_and(is_among_tests));
    let tracked = git.tracked(project, &among_tests.map(PathBuf::as_path).collect::<Vec<_>>())?;
    for (path, _) in tracked {
        secrets.remove(&path);
    }
    Ok(())
}

/// The project's likely secrets, each with the pattern that says so and its path from the project's root.
pub fn likely_secrets(disk: &dyn Disk, project: &Path) -> Result<BTreeSet<(&'static str, PathBuf)>, Diagnostic> {
    let matcher = Matcher::new(search::likely_secrets())?;
    let matches = disk.walk(project, &matcher).matches.into_iter().filter(is_likely_secret);
    Ok(matches
        .filter_map(|it| Some((LIKELY_SECRETS[it.rule.setting], it.path.strip_prefix(project).ok()?.into())))
        .collect())
}

/// The files in a project that the host runs, as far as their names say.
pub fn run_by_host(disk: &dyn Disk, project: &Path) -> Result<BTreeSet<PathBuf>, Diagnostic> {
    let names = RUN_BY_HOST.iter().chain(&[".git/config", ".git/commondir", ".git/hooks"]);
    let globs = names.flat_map(|name| [format!("**/{name}"), format!("**/{name}/**/*")]);
    let matcher = Matcher::new(Rule::built_in(Role::RunByHost, globs).chain(Rule::bulk()))?;
    let files = disk.walk(project, &matcher).matches.into_iter().filter(|it| it.entry != Entry::Folder);
    Ok(files.map(|it| it.path).filter(|it| it.extension().is_none_or(|it| it != "sample")).collect())
}

fn is_likely_secret(found: &Match) -> bool {
    found.rule.role == Role::LikelySecret && found.entry == Entry::File && !is_sample(&found.path)
}

/// Walks each root once. `nested` may name a further root for a file that marks a repository or a project.
fn explore(
    searches: &mut Vec<Search>,
    machine: Machine,
    shared_hooks: &[String],
    mut nested: impl FnMut(&Path) -> Result<Option<Search>, Diagnostics>,
) -> Result<(Findings, Matched), Diagnostics> {
    let guarded: Vec<_> = searches.iter().filter(|it| it.root.is_guarded).map(|it| it.root.path.clone()).collect();
    let guarded: Vec<_> = guarded.iter().map(PathBuf::as_path).collect();
    let mut repositories = Repositories::new(machine, &guarded, shared_hooks);
    let (mut findings, mut matched) = (Findings::default(), Matched::new());
    for index in 0.. {
        let Some(Search { root, .. }) = searches.get(index) else { break };
        let (matcher, path, is_guarded) = (searches[index].matcher()?, root.path.clone(), root.is_guarded);
        let walk = machine.disk.walk(&path, &matcher);
        for found in &walk.matches {
            if matches!(found.rule.role, Role::Hide | Role::Protect) {
                matched.insert((index, found.rule.role == Role::Hide, found.rule.setting));
            }
            note(machine.disk, found, &path, &guarded, &mut findings);
        }
        let with_role = |role| walk.matches.iter().filter(move |it| it.rule.role == role);
        // In the order of their paths, so that the same files give the same view.
        let markers: BTreeSet<_> = with_role(Role::Marker).map(|it| &*it.path).collect();
        for file in &markers {
            repositories.add(file)?;
            searches.extend(nested(file)?);
        }
        if let Some(git) = machine.git.filter(|_| is_guarded) {
            let bulk = with_role(Role::Bulk).filter(|it| it.entry == Entry::Folder).map(|it| &*it.path).collect();
            let tops = markers.iter().filter(|it| it.ends_with(".git")).filter_map(|it| it.parent()).collect();
            let inner = build_output::find(git, &mut searches[index].root, &tops, &bulk, &mut findings.marks)?;
            // The walk looks for no repository there, but `git status` enters one that is in the index.
            inner.iter().try_for_each(|top| repositories.add(&top.join(".git")))?;
        }
        if walk.unreadable.contains(&path) {
            let cause = format!("cannot list {} to find the files to hide and to guard", path.display());
            return Err(Diagnostic::error(cause).hint("make it readable to you").into());
        }
        for folder in walk.unreadable {
            findings.hidden.insert(folder.clone(), Kind::Folder);
            findings.marks.insert((folder.clone(), Mark::Hidden));
            findings.unreadable.insert(folder);
        }
    }
    findings.marks.extend(repositories.run_by_host.into_iter().map(|path| (path, Mark::RunByHost)));
    findings.worktrees = repositories.worktrees;
    Ok((findings, matched))
}

/// A pattern that names a link also stands for what that leads to.
fn note(disk: &dyn Disk, found: &Match, root: &Path, guarded: &[&Path], findings: &mut Findings) {
    let mark = match found.rule.role {
        Role::Hide => Mark::Hidden,
        Role::Protect => Mark::Protected,
        Role::Hold | Role::RunByHost if found.entry == Entry::Link => {
            return findings
                .marks
                .extend(disk.way_of(&found.path, guarded).into_iter().map(|it| (it, Mark::RunByHost)));
        }
        Role::LikelySecret => {
            return findings.likely_secrets.extend(is_likely_secret(found).then(|| found.path.clone()));
        }
        _ => return,
    };
    if found.entry == Entry::Link {
        findings.marks.extend(disk.way_of(&found.path, &[root]).into_iter().map(|it| (it, mark)));
    }
    match (found.resolve(disk, root), mark) {
        (Resolved::Inside(real, kind), Mark::Hidden) => {
            let is_linked = found.has_hard_links
                || (found.entry == Entry::Link && kind == Kind::File && disk.has_hard_links(&real));
            findings.marks.extend(is_linked.then(|| (real.clone(), Mark::Linked)));
            findings.hidden.insert(real, kind);
        }
        (Resolved::Inside(real, _), _) => drop(findings.protected.insert(real)),
        (Resolved::Outside, Mark::Hidden) => drop(findings.outward_links.insert(found.path.clone())),
        _ => {}
    }
}
