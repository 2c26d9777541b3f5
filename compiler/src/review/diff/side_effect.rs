//! Changes that widen a sandbox though they do not look it.

use super::Change;
use super::sides::Side;
use crate::review::reach::Reach;
use crate::review::statement::{Kind, SCRATCH, Statement, Terms, WITH_CHANGES};
use crate::value::{Host, PathSpec};

/// Why the change is wider, where its words do not show that.
pub(super) fn of(change: &Change, old: &Side, new: &Side) -> Option<&'static str> {
    let statement = change.statement();
    let Statement { kind, subject, caution, .. } = statement;
    match (kind, &change.before, &change.after) {
        (Kind::Allow, None, Some(_)) => (old.index.uncovered(statement).is_some()
            && old.index.has_wildcard_for(statement))
        .then_some("an exact name may resolve to a private address, which a wildcard does not open"),
        (Kind::Environment | Kind::Arguments, _, Some(_)) => *caution,
        (Kind::HostService, Some(_), None) => {
            let name = subject.parse().ok()?;
            let hosts = [Host::Exact(Clone::clone(&name)), Host::Wildcard(name)];
            let is_opened = |host| old.reach().opens_some_of(host) && new.reach().opens_some_of(host);
            (new.reach().matcher.host_entry(&hosts[0]).is_none() && hosts.iter().any(is_opened))
                .then_some("the name led to your machine, and now leads out")
        }
        (Kind::SubnetPool, before, after) => {
            let (was, is) = (old.reach().pool, new.reach().pool);
            let is_told_here = after.is_some() || (before.is_some() && !new.index.has_kind(Kind::SubnetPool));
            let build = Reach::of_build(new.statements);
            let is_opened = build.iter().chain([new.reach()]).any(|it| it.opens_some_of(&Host::Network(was)));
            (is_told_here && !is.contains(&was) && is_opened).then_some("the old pool was closed, whatever allowed it")
        }
        (Kind::PrivateWorkspace, _, Some(_)) if subject.ends_with(WITH_CHANGES) => {
            let shows_work = |it: &Statement| it.kind == Kind::Project || it.subject.ends_with(WITH_CHANGES);
            (!old.statements.iter().any(shows_work)).then_some("the clone shows files that are not committed")
        }
        (Kind::PrivateWorkspace, _, Some(_)) => {
            let shows_project =
                |it: &Statement| it.kind == Kind::Project || (it.kind == *kind && it.subject != SCRATCH);
            (subject != SCRATCH && !old.statements.iter().any(shows_project))
                .then_some("a clone shows the project's files")
        }
        (Kind::Pin, Some(_), None) => Some("if it is still used, the build takes whatever is newest"),
        (Kind::Include | Kind::Library, Some(before), after) => mount(before, after.as_ref(), new),
        _ => None,
    }
}

fn mount(before: &Statement, after: Option<&Statement>, new: &Side) -> Option<&'static str> {
    let place = |statement: &Statement| match &statement.terms {
        Terms::Mount { target, .. } => target.parse::<PathSpec>().ok(),
        _ => None,
    };
    let is_writable = |statement: &Statement| matches!(statement.terms, Terms::Mount { writable: true, .. });
    let shows_more = [Kind::Project, Kind::Include, Kind::Library].into_iter().any(|kind| new.index.has_kind(kind));
    if place(before).is_some_and(|it| it.is_in_project()) && after.and_then(place) != place(before) {
        Some("it covered a path of the project")
    } else if before.kind == Kind::Library && after.is_none() && shows_more && !lies_apart(&before.subject, new) {
        Some("its own exclusions go with it, and may have hidden files of the project or another mount")
    } else if before.kind == Kind::Library
        && before.subject.parse::<PathSpec>().is_ok_and(|it| it.is_in_project())
        && after.is_some_and(|after| is_writable(before) && !is_writable(after))
        && new.index.has_kind(Kind::Project)
    {
        Some("the project's mount still writes to it, and holds less there if it lies in build output")
    } else {
        None
    }
}

/// Only a folder beside the project is known, on every machine, not to lie in it or around it.
fn lies_apart(source: &str, new: &Side) -> bool {
    fn neighbour(path: &str) -> Option<&str> {
        let rest = path.strip_prefix("../").filter(|it| !it.contains('$') && it.split('/').all(|part| part != ".."))?;
        rest.split('/').next()
    }
    let mut others = [Kind::Include, Kind::Library].into_iter().flat_map(|kind| new.index.subjects(kind));
    neighbour(source).is_some_and(|name| others.all(|other| neighbour(other).is_some_and(|other| other != name)))
}
