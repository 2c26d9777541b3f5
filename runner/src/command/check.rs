//! `hole check`: are the committed bundles what the settings compile to, and how do they differ from a base?
//!
//! It needs no engine, home folder or trust, and runs no hook.

mod annotations;
mod base;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::check::{Comparison, Entry, Finding, Report, State};
use hole_compiler::model::Policy;
use hole_compiler::review::policy::Machine;
use hole_compiler::value::Expansion;
use itertools::Itertools;

use crate::bundle_folder::Lock;
use crate::bundle_folder::own::{self, Loader};
use crate::project::{Own, PolicyArgs, Project, Settings, StandIns, locate, real};
use crate::ui::Exit;
use crate::{bundle_folder, ui};
use annotations::Places;
use base::Base;

#[derive(clap::Args)]
pub struct Args {
    /// The project
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Also compare with the bundles that this commit holds, such as origin/main
    #[arg(long, value_name = "GIT_REF")]
    base: Option<String>,
    /// Exit with 1 if the settings permit anything that the base does not
    #[arg(long, requires = "base")]
    fail_on_widening: bool,
    /// Also exit with 1 for a bundle of an older hole, though this one permits nothing more
    #[arg(long)]
    strict: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// For a pull request comment
    Markdown,
    Json,
    /// Annotations, in a workflow of GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

pub fn run(args: Args) -> Result<Exit> {
    let project = locate(&args.path)?;
    let annotate = |findings: &[Finding]| -> Result<String> {
        Ok(match args.format {
            Format::Github => annotations::github(findings, &Places::of(&project)),
            _ => ui::plan::json(&annotations::sarif(findings, &Places::of(&project)))?,
        })
    };
    let report = match compare(&args, &project) {
        Err(error) if matches!(args.format, Format::Github | Format::Sarif) => {
            ui::error(&error);
            ui::data(annotate(&ui::into_diagnostics(error).iter().map(Finding::of_diagnostic).collect_vec())?);
            return Ok(Exit::BAD_INPUT);
        }
        report => report?,
    };
    ui::data(match args.format {
        Format::Text => report::text(&report),
        Format::Markdown => report::markdown(&report),
        Format::Json => ui::plan::json(&report)?,
        Format::Github | Format::Sarif => annotate(&report.findings())?,
    });
    Ok(if report.passes { Exit::FINE } else { Exit::NO })
}

fn compare(args: &Args, project: &Path) -> Result<Report> {
    let policies = args.policy.read(&[], project)?;
    let entries = entries(project, args.base.as_deref(), &policies)?;
    let path = args.path.to_string_lossy();
    let repair =
        if path == "." { "hole compile".to_owned() } else { format!("hole compile {}", shlex::try_quote(&path)?) };
    Ok(Report::new(entries, args.base.clone(), repair, args.strict, args.fail_on_widening, &policies))
}

fn entries(project: &Path, base: Option<&str>, policies: &[Policy]) -> Result<Vec<Entry>> {
    let _lock = Lock::to_read(&bundle_folder::parent_in(project));
    let (defined, settings) = (own::profiles(project)?, Settings::of_project(project)?);
    let mut loader = Loader::new(project, settings.as_ref())?;
    let expansion = Expansion { home: Path::new("/nonexistent"), project, variables: &BTreeMap::new() };
    let machine = Machine { expansion, real: &real };
    let base = base.map(|reference| Base::read(project, reference)).transpose()?;
    let (mut entries, mut comparison) = (Vec::new(), Comparison::default());

    for profile in defined.iter().cloned().chain(bundle_folder::present(project)).collect::<BTreeSet<_>>() {
        if comparison.has_seen_enough() {
            let entry = Entry::new(bundle_folder::committed(profile.as_ref()), profile.as_ref());
            entries.push(Entry { state: State::Unchecked, may_be_wider: base.is_some(), ..entry });
            continue;
        }
        let own = defined.contains(&profile).then(|| loader.load(profile.as_ref())).transpose()?;
        let profile = profile.as_ref();
        let folder = bundle_folder::in_project(project, profile)?;
        let mut entry = Entry::new(bundle_folder::committed(profile), profile);
        let unexpected = || State::of_unexpected(bundle_folder::read(&folder).ok().as_ref());
        match own {
            Some(Own::Bundle(bundle)) => {
                let committed = folder.is_dir().then(|| bundle_folder::read(&folder)).transpose()?;
                comparison.with_committed(&mut entry, committed.as_ref(), &bundle);
                comparison.with_policies(&mut entry, policies, bundle.sandbox(), &machine)?;
                if let Some(base) = &base {
                    comparison.with_base(&mut entry, &base.statements(profile)?, &bundle);
                }
            }
            Some(Own::NeedsPersonal(why)) => {
                ui::warn(format_args!("skipped {}: {}", entry.bundle, own::reason(&why)));
                entry.state = if folder.is_dir() { unexpected() } else { State::Skipped };
                if !policies.is_empty() {
                    let outline = Project::outline_own(project, &loader.settings, profile)?;
                    comparison.count_outline(&outline);
                    comparison.with_policies(&mut entry, policies, &outline, &machine)?;
                }
                if let Some(base) = &base {
                    entry.may_be_wider = StandIns::of_shell().project.is_some() || !base.has_same_settings()?;
                }
            }
            None => entry.state = unexpected(),
        }
        entries.push(entry);
    }
    Ok(entries)
}
