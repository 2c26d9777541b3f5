//! The bundles that a project commits: its own settings, and nothing of the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use hole_compiler::bundle::sha256;
use hole_compiler::diagnostic::{Diagnostic, Sourced};
use hole_compiler::review::trust::{self, Paths};
use hole_compiler::settings::{OwnSettings, Patterns};
use hole_compiler::value::{Expansion, Name, Pattern};

use crate::host::variable::HOLE_PROJECT_SETTINGS_FILE;
use crate::project::{Own, Project, Settings, StandIns, enclosing};
use crate::store::Home;
use crate::ui;

/// `None`, for the settings without a profile, and each profile.
pub fn profiles(project: &Path) -> Result<BTreeSet<Option<Name>>> {
    let named = Project::own_profiles(project, &StandIns::of_shell())?;
    Ok([None].into_iter().chain(named.into_iter().map(Some)).collect())
}

/// Compiles a project's bundles one at a time, since all of them may not fit in memory. It gives each warning once.
pub struct Loader<'a> {
    project: &'a Path,
    pub settings: OwnSettings<'a>,
    warned: BTreeSet<String>,
}

impl<'a> Loader<'a> {
    pub fn new(project: &'a Path, file: Option<&'a Settings>) -> Result<Self> {
        if let Some(path) = StandIns::of_shell().project {
            ui::warn(format_args!(
                "these bundles are of {}, which {HOLE_PROJECT_SETTINGS_FILE} names; a checkout without it gives others",
                path.display()
            ));
        }
        Ok(Self { project, settings: OwnSettings::read(file.map(|it| &it.file))?, warned: BTreeSet::new() })
    }

    pub fn load(&mut self, profile: Option<&Name>) -> Result<Own> {
        let own = load(self.project, &self.settings, profile)?;
        if let Own::Bundle(bundle) = &own {
            let warnings = bundle.sandbox().warnings.iter();
            ui::warnings(warnings.filter(|warning| self.warned.insert(sha256(warning.to_string()))));
        }
        Ok(own)
    }
}

/// The one that a run builds on, with its profile. A profile that only the user defines is one of their additions.
pub fn of_run(project: &Project) -> Result<(Option<&Name>, Own)> {
    let stand_ins = project.stand_ins();
    let profile = match &project.profile {
        Some(name) if Project::own_profiles(&project.dir, &stand_ins)?.contains(name) => Some(name),
        _ => None,
    };
    let file = stand_ins.read_project(&project.dir)?;
    Ok((profile, Project::load_own(&project.dir, &OwnSettings::read(file.as_deref())?, profile)?))
}

/// Why there is no bundle, on one line.
pub fn reason(need: &Diagnostic) -> String {
    need.origin.as_ref().map_or_else(|| need.message.clone(), |origin| format!("{}, at {origin}", need.message))
}

/// These bundles are written where the agent reads them and printed in CI, so none may hold a hidden file.
fn load(project: &Path, settings: &OwnSettings, profile: Option<&Name>) -> Result<Own> {
    let stand_ins = StandIns::of_shell();
    let own = Project::load_own(project, settings, profile)?;
    if let Own::Bundle(bundle) = &own {
        let (sandbox, variables) = (bundle.sandbox(), BTreeMap::new());
        let expansion = Expansion { home: Path::new("/nonexistent"), project, variables: &variables };
        let reads = crate::project::located(trust::published(sandbox, &stand_ins.project_name(project), &expansion));
        let paths = Paths { expansion, reads: &reads, mounts: &[] };
        let mut sandbox = sandbox.clone();
        if !reads.is_empty() {
            sandbox.mounts.project.exclude.extend(hidden_from_above(&expansion)?);
        }
        trust::unpublishable(&sandbox, &paths, &project.join(super::committed(profile))).into_result()?;
    }
    Ok(own)
}

/// What the enclosing projects hide here. It can stop a bundle, and never changes one.
fn hidden_from_above(expansion: &Expansion) -> Result<Vec<Sourced<Pattern>>> {
    let Ok(home) = Home::locate() else { return Ok(Vec::new()) };
    let mut hidden = Vec::new();
    // Settings that cannot be read stop every run here already, and need not be the repository's.
    for (above, file) in enclosing::settings_above(&home, expansion.project).unwrap_or_default() {
        for pattern in Patterns::of_file(&file).unwrap_or_default().exclude {
            hidden.extend(above.pattern(&pattern, expansion)?.into_iter().map(|it| pattern.with(it)));
        }
    }
    Ok(hidden)
}
