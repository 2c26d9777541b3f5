//! What is asked once for all sandboxes, so that a long list takes no longer than a short one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use hole_compiler::bind::label;
use itertools::Itertools;

use crate::engine::{Cluster, Engine, Filter, Listed, Object, at_once};
use crate::features::files::tally::Tally;
use crate::features::workspace;
use crate::instance::{Instance, Phase};
use crate::store::Home;
use crate::ui;

/// So many can all be asked in the time of one `docker run`.
const FEW_CLONES: usize = 4;

type EngineKey = (&'static str, Option<Cluster>);

fn key(engine: &Engine) -> EngineKey {
    (engine.name(), engine.cluster.clone())
}

pub(super) struct Survey {
    pub has_few_clones: bool,
    /// By the engine, and then by the sandbox. One that does not answer is missing.
    containers: BTreeMap<EngineKey, HashMap<String, Vec<Listed>>>,
    projects: BTreeMap<String, Project>,
}

pub(super) struct Project {
    pub branch: Option<String>,
    pub tally: Option<Tally>,
}

impl Survey {
    pub fn of(home: &Home, instances: &[Instance]) -> Self {
        let unhalted = instances.iter().filter(|it| it.phase() != Phase::Halted);
        let engines: BTreeMap<_, _> = unhalted.map(|it| (key(&it.engine), &it.engine)).collect();
        let list = |(key, engine): (_, &Engine)| {
            let all = engine.list(Object::Container, &Filter::home(home)).ok()?.into_iter();
            Some((key, all.into_group_map_by(|it| it.labels.get(label::INSTANCE).cloned().unwrap_or_default())))
        };
        let project = |path: &String| {
            let tally = Tally::of(home, Path::new(path)).inspect_err(ui::warn_of).ok().flatten();
            (path.clone(), Project { branch: workspace::branch_of_project(Path::new(path)), tally })
        };
        let paths: BTreeSet<_> = instances.iter().map(|it| &it.record.identity.project).collect();
        let mut clones = instances.iter().filter(|it| it.is_running() && workspace::has_record(it));
        Self {
            has_few_clones: clones.nth(FEW_CLONES).is_none(),
            containers: engines.into_iter().filter_map(list).collect(),
            projects: at_once(paths, project).into_iter().collect(),
        }
    }

    /// The sandbox's own containers, and not the throwaway ones that have its labels. `None` if its engine is down.
    pub fn containers(&self, instance: &Instance) -> Option<Vec<(&str, bool)>> {
        let (all, prefix) = (self.containers.get(&key(&instance.engine))?, instance.container(""));
        let own = all.get(instance.id()).into_iter().flatten();
        Some(own.filter_map(|it| Some((it.name.strip_prefix(&prefix)?, it.is_running))).collect())
    }

    pub fn project(&self, instance: &Instance) -> Option<&Project> {
        self.projects.get(&instance.record.identity.project)
    }
}
