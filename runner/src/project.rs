//! A project as the command line selects it: its settings read, the files they name fetched, and all of it compiled.

mod args;
pub mod enclosing;
mod fetch;
pub mod glob;
mod layers;
mod lock;
mod policy;
mod read;
mod recipes;
mod remembered;
mod stand_ins;
pub mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::bundle::Bundle;
use hole_compiler::diagnostic::{Diagnostic, Diagnostics, Origin, Scope};
use hole_compiler::inputs::Inputs;
use hole_compiler::model::recipe::Kind;
use hole_compiler::model::{Policy, Sandbox};
use hole_compiler::review::policy::{Machine, Verdict, of_env_files, refuse, to_start};
use hole_compiler::review::trust::Located;
use hole_compiler::settings::{self, Config, OwnSettings, Reliance, Selection, Surroundings};
use hole_compiler::value::{Expansion, Name, PathSpec};
use itertools::Itertools;

pub use args::SandboxArgs;
pub use hole_compiler::settings::SETTINGS;
pub use layers::{Settings, own_settings_path};
pub use lock::{lock_path, read_lock};
pub use policy::{PolicyArgs, read_policies};
pub use read::{locate, read_file, rewrite, stage_rewrite};
pub use stand_ins::{StandIns, require_absolute};

use crate::host::variable::HOLE_PROJECT_SETTINGS_FILE;
use crate::store::Home;
use crate::{host, ui};
use fetch::LineEnds;

pub struct Project {
    /// Absolute, with links resolved.
    pub dir: PathBuf,
    /// The agent to start.
    pub agent: Name,
    pub profile: Option<Name>,
    /// That profile and all that it extends.
    pub profiles: Vec<Name>,
    /// Its `sandbox().warnings` are not yet shown.
    pub bundle: Bundle,
    /// The host's variables, and the values of `--env` and `--env-file`. They stay in memory.
    pub variables: BTreeMap<String, String>,
    /// The settings files that were merged.
    pub settings_files: Vec<PathBuf>,
    /// What the command line chose; `load_selected` takes it again.
    pub selection: Selection,
    /// The scripts, certificates and allow files.
    pub reads: Vec<Located>,
    /// On those of them that trust does not cover.
    pub reliances: Vec<Reliance>,
    /// What they require is in `bundle`.
    pub policies: Vec<Policy>,
    pub verdict: Verdict,
}

/// What a project's settings compile to without the user's own.
pub enum Own {
    Bundle(Box<Bundle>),
    /// A warning that names the setting which a clean checkout cannot supply.
    NeedsPersonal(Diagnostic),
}

impl Project {
    pub fn load(home: &Home, args: &SandboxArgs) -> Result<Self> {
        let (dir, selection, variables) = args.select(home)?;
        let forgotten = args.forgotten();
        if !forgotten.is_empty() {
            let names = forgotten.iter().join(", ");
            ui::warn(format_args!(
                "the values of --env {names} are not stored: give them again when the sandbox restarts"
            ));
        }
        let mut project = Self::load_selected(home, &dir, selection, variables)?;
        if !project.policies.is_empty() {
            let expansion = Expansion { home: &host::home_folder()?, project: &dir, variables: &project.variables };
            let files: Vec<_> = args.env_files().iter().map(|it| PathSpec::symbolic(it, &expansion)).try_collect()?;
            let machine = Machine { expansion, real: &real };
            project.verdict.breaches.extend(of_env_files(&project.policies, &files, &machine));
        }
        Ok(project)
    }

    pub fn load_selected(
        home: &Home,
        dir: &Path,
        selection: Selection,
        variables: BTreeMap<String, String>,
    ) -> Result<Self> {
        let (stand_ins, policies) = (StandIns::of(&variables), read_policies(&selection.policies, dir)?);
        let (global, own) = stand_ins.read_both(home, dir)?;
        let mut config = in_surroundings(home, dir, |machine| {
            settings::resolve_in(machine, global.as_deref(), own.as_deref(), &selection)
        })?;
        config.warnings.extend(passed_over(&stand_ins, dir));
        config.keep_flags_out_of_paths(&variables, &host::variables())?;
        let expansion = Expansion { home: &host::home_folder()?, project: dir, variables: &variables };
        let reliances = fetch::reliances(&config, &expansion);
        let (mut config, inputs, reads) = complete(config, home, dir, &variables)?;
        let inputs = Inputs { lock: read_lock(dir)?, ..inputs };
        config.warnings.extend(config.unset_variables(&variables));
        let bundle = hole_compiler::compile_under(config, inputs, &policies)?;
        Ok(Self {
            verdict: verdict(&policies, &bundle, dir, &variables)?,
            agent: to_start(&policies, bundle.sandbox(), selection.agent.as_ref())?,
            policies,
            dir: dir.to_owned(),
            profile: selection.profile.clone(),
            profiles: (selection
                .profile
                .iter()
                .map(|it| settings::applied_profiles(global.as_deref(), own.as_deref(), it)))
            .flatten_ok()
            .try_collect()?,
            settings_files: global.into_iter().chain(own).map(|settings| settings.path).collect(),
            bundle,
            variables,
            selection,
            reads,
            reliances,
        })
    }

    /// One that runs a bundle which was compiled earlier, from `settings_files`.
    pub fn of_bundle(
        bundle: Bundle,
        settings_files: Vec<PathBuf>,
        (dir, selection, variables): (PathBuf, Selection, BTreeMap<String, String>),
    ) -> Result<Self> {
        let policies = read_policies(&selection.policies, &dir)?;
        let bundle = bundle.under(&policies)?;
        let verdict = verdict(&policies, &bundle, &dir, &variables)?;
        let (agent, profile) =
            (to_start(&policies, bundle.sandbox(), selection.agent.as_ref())?, selection.profile.clone());
        let (profiles, reads, reliances) = Default::default();
        Ok(Self {
            dir,
            agent,
            profile,
            profiles,
            bundle,
            variables,
            settings_files,
            selection,
            reads,
            reliances,
            policies,
            verdict,
        })
    }

    /// Fails with each setting that goes beyond a policy.
    pub fn obeys_policies(&self) -> Result<()> {
        Ok(refuse(&self.verdict.breaches)?)
    }

    pub fn stand_ins(&self) -> StandIns {
        StandIns::of(&self.variables)
    }

    /// What the user's own settings and this run's flags say without the project's settings.
    pub fn personal(&self, home: &Home) -> Result<Sandbox> {
        let (global, scope) = self.stand_ins().read_personal(home, &self.dir)?;
        let global = global.filter(|_| scope == Scope::Global);
        let config = in_surroundings(home, &self.dir, |machine| {
            settings::resolve_personal(machine, global.as_deref(), &self.selection)
        })?;
        let (config, inputs, _) = complete(config, home, &self.dir, &self.variables)?;
        Ok(Sandbox::lower_under(config, inputs, self.policies.iter().filter(|it| !it.origin.is_project()))?)
    }

    /// The bundle that every clean checkout agrees on. It reads no home folder and expands no variable.
    pub fn load_own(dir: &Path, own: &OwnSettings, profile: Option<&Name>) -> Result<Own> {
        if let Some(parent) = profile.and_then(|profile| own.foreign_parent(profile)) {
            let reason = Diagnostic::warning(format!("the project does not define the profile `{parent}`"));
            return Ok(Own::NeedsPersonal(reason.at(&parent.origin)));
        }
        let mut config = own.resolve(profile)?;
        if let Some(reason) = config.personal_need() {
            return Ok(Own::NeedsPersonal(reason));
        }
        let expansion = Expansion { home: Path::new("/nonexistent"), project: dir, variables: &BTreeMap::new() };
        let (inputs, reads) = fetch::inputs(&mut config, &expansion, LineEnds::Convert)?;
        if let Some(read) = reads.iter().find(|read| !read.real.starts_with(dir)) {
            let reason = Diagnostic::warning(format!("{} is a link that leaves the project", read.named.display()));
            return Ok(Own::NeedsPersonal(reason.at(&read.origin)));
        }
        Ok(Own::Bundle(Box::new(hole_compiler::compile(config, Inputs { lock: read_lock(dir)?, ..inputs })?)))
    }

    /// As much of that bundle's sandbox as is known where it needs personal files.
    pub fn outline_own(dir: &Path, own: &OwnSettings, profile: Option<&Name>) -> Result<Sandbox> {
        let mut config = own.resolve_in_part(profile);
        let mut lists = Config::default();
        lists.network.allow_files = config.network.allow_files.extract_if(.., |path| path.is_in_project()).collect();
        let expansion = Expansion { home: Path::new("/nonexistent"), project: dir, variables: &BTreeMap::new() };
        fetch::inputs(&mut lists, &expansion, LineEnds::Convert)?;
        config.network.allow.append(&mut lists.network.allow);
        Ok(Sandbox::outline(config)?)
    }

    /// The profiles that the project's own settings define.
    pub fn own_profiles(dir: &Path, stand_ins: &StandIns) -> Result<Vec<Name>> {
        Ok(stand_ins.read_project(dir)?.as_deref().map(settings::profile_names).transpose()?.unwrap_or_default())
    }
}

fn verdict(policies: &[Policy], bundle: &Bundle, dir: &Path, variables: &BTreeMap<String, String>) -> Result<Verdict> {
    let expansion = Expansion { home: &host::home_folder()?, project: dir, variables };
    Ok(Verdict::of(policies, bundle.sandbox(), &Machine { expansion, real: &real }))
}

/// With its links resolved, where that can be done.
pub fn real(path: &Path) -> PathBuf {
    host::real_path(path).unwrap_or_else(|_| path.to_owned())
}

fn in_surroundings(
    home: &Home,
    dir: &Path,
    resolve: impl FnOnce(Option<&Surroundings>) -> Result<Config, Diagnostics>,
) -> Result<Config> {
    // Without the values of --env, which must not decide what is mounted or hidden.
    let expansion = Expansion { home: &host::home_folder()?, project: dir, variables: &host::variables() };
    Ok(resolve(Some(&Surroundings { expansion, enclosing: &enclosing::settings_above(home, dir)?, real: &real }))?)
}

/// A warning if the project has settings that a stand-in keeps from being read.
fn passed_over(stand_ins: &StandIns, dir: &Path) -> Option<Diagnostic> {
    let (stand_in, own) = (stand_ins.project.as_ref()?, dir.join(SETTINGS).canonicalize().ok()?);
    let message = format!("{SETTINGS} is not read: {HOLE_PROJECT_SETTINGS_FILE} names {}", stand_in.display());
    stand_in.canonicalize().is_ok_and(|real| real != own).then(|| Diagnostic::warning(message))
}

/// Fetches everything that `config` names.
fn complete(
    mut config: Config,
    home: &Home,
    dir: &Path,
    variables: &BTreeMap<String, String>,
) -> Result<(Config, Inputs, Vec<Located>)> {
    let expansion = Expansion { home: &host::home_folder()?, project: dir, variables };
    let (mut inputs, reads) = fetch::inputs(&mut config, &expansion, LineEnds::Keep)?;
    let enabled = config.container.enabled_agents.as_ref();
    let is_enabled = |name: &Name| enabled.is_none_or(|names| names.iter().any(|enabled| enabled.value == *name));
    inputs.agents = recipes::read(home, Kind::Agent, is_enabled, &mut config.warnings)?;
    // All of them, since an agent or a stack may require another.
    inputs.stacks = recipes::read(home, Kind::Stack, |_| true, &mut config.warnings)?;
    Ok((config, inputs, reads))
}

/// Where those of `paths` that exist really are.
pub fn located<'a>(paths: impl IntoIterator<Item = (PathBuf, &'a Origin)>) -> Vec<Located> {
    let located = |(named, origin): (PathBuf, &Origin)| {
        Some(Located { real: named.canonicalize().ok()?, named, origin: origin.clone() })
    };
    paths.into_iter().filter_map(located).collect()
}
