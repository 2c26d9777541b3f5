//! Fetches what the starter file is made from.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use hole_compiler::bind::files::likely_secrets;
use hole_compiler::settings::decode;
use hole_compiler::starter::{CARGO_CACHE, CARGO_PROBE, Place, SecretFile, Source, Starter, Tool};
use itertools::Itertools;
use process_control::{ChildExt, Control};
use walkdir::{DirEntry, WalkDir};

use crate::engine::at_once;
use crate::features::files::{HostDisk, HostGit};
use crate::{host, project};

const TOOL_DEADLINE: Duration = Duration::from_secs(20);
const PATHS_IN_A_COMMAND: usize = 200;

pub(super) fn starter(dir: &Path) -> Result<Starter> {
    let mut starter = Starter::default();
    starter.secret_files = secret_files(dir)?;
    starter.variables = host::variables().into_iter().filter(|(_, value)| !value.is_empty()).collect();

    let walk = WalkDir::new(dir).min_depth(1).max_depth(Starter::DEEPEST).sort_by_file_name();
    let is_searched = |it: &DirEntry| !it.file_type().is_dir() || Starter::searches(&it.file_name().to_string_lossy());
    for entry in walk.into_iter().filter_entry(is_searched).flatten() {
        let path = entry.path().strip_prefix(dir)?.to_string_lossy();
        if entry.file_type().is_file() && Starter::wants(&path) {
            starter.read_project_file(&path, &text_of(entry.path()).unwrap_or_default());
        }
    }

    let (home, sources) = (host::home_folder()?, starter.personal_sources());
    let places = sources.iter().map(|it| it.place).unique();
    let texts = at_once(places, |place| Ok((place, texts(place, &home, dir, &starter.variables)?)));
    let texts: HashMap<_, _> = texts.into_iter().collect::<Result<_>>()?;
    for source in &sources {
        texts.get(&source.place).into_iter().flatten().for_each(|text| starter.read_personal_source(source, text));
    }
    for tool in Tool::ALL {
        if let Some(real) = tool.files(&home, &starter.variables).iter().find_map(|path| path.canonicalize().ok()) {
            starter.read_configuration(tool, text_of(&real).filter(|_| !real.starts_with(dir)));
        }
    }
    Ok(starter)
}

fn secret_files(dir: &Path) -> Result<Vec<SecretFile>> {
    let found = likely_secrets(&HostDisk, dir)?;
    let paths = found.iter().map(|(_, path)| path.as_os_str()).collect_vec();
    let mut committed = BTreeSet::new();
    for (git, paths) in HostGit::find(dir).iter().cartesian_product(paths.chunks(PATHS_IN_A_COMMAND)) {
        committed.extend(as_committed(git, dir, paths)?);
    }
    let files = found.iter().map(|(pattern, path)| SecretFile {
        pattern,
        path: path.to_string_lossy().into_owned(),
        is_committed: committed.contains(path),
    });
    Ok(files.collect())
}

/// By their bytes, since people fill a committed file with real values and tell git to overlook that.
fn as_committed(git: &HostGit, dir: &Path, paths: &[&OsStr]) -> Result<Vec<PathBuf>> {
    let ask = |words: &str| {
        git.output(dir, &words.split(' ').map(OsStr::new).chain(paths.iter().copied()).collect_vec(), None)
    };
    let (listing, ids) = (ask("--literal-pathspecs ls-tree -z HEAD --")?, ask("hash-object --no-filters --")?);
    let entries: BTreeSet<_> =
        listing.split(|it| *it == 0).filter_map(|it| it.splitn(3, |it| *it == b' ').nth(2)).collect();
    let pairs = ids.split(|it| *it == b'\n').zip(paths);
    let same = pairs.filter(|(id, path)| entries.contains(&*[id, &b"\t"[..], path.as_bytes()].concat()));
    Ok(same.map(|(_, path)| path.into()).collect())
}

fn texts(place: Place, home: &Path, dir: &Path, variables: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let files = |glob| -> Result<Vec<_>> {
        let (folder, rest) = Place::below(glob, home, variables);
        let paths = project::glob::matches(&Path::new(&globset::escape(host::text(&folder)?)).join(rest))?;
        Ok(paths.iter().filter_map(|path| Some(format!("{}\n{}", path.display(), text_of(path)?))).collect())
    };
    match place {
        Place::Command(words) => Ok(Vec::from_iter(output_of(words, dir))),
        Place::Variable(name) => Ok(Vec::from_iter(variables.get(name).cloned())),
        Place::Files(glob) if place == CARGO_CACHE && files(glob)?.is_empty() => {
            let scratch = tempfile::tempdir()?;
            let manifest = scratch.path().join("Cargo.toml");
            std::fs::write(&manifest, CARGO_PROBE)?;
            output_of(&["cargo", "generate-lockfile", "--manifest-path", host::text(&manifest)?], dir);
            files(glob)
        }
        Place::Files(glob) => files(glob),
    }
}

fn text_of(path: &Path) -> Option<String> {
    Some(decode(&project::read_file(path).ok()?).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Runs outside the project, whose files could otherwise make the tool run code, and with no program of the project's,
/// such as the Python of an active `.venv`.
fn output_of(words: &[&str], project: &Path) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    let is_foreign = |it: &PathBuf| {
        it.is_absolute() && !it.starts_with(project) && it.canonicalize().is_ok_and(|real| !real.starts_with(project))
    };
    let path = env::join_paths(env::split_paths(&env::var_os("PATH")?).filter(is_foreign)).ok()?;
    let mut command = Command::new(program);
    command.env("PATH", path);
    command.args(arguments).current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let child = command.envs(Source::COMMAND_VARIABLES).spawn().ok()?;
    let output = child.controlled_with_output().time_limit(TOOL_DEADLINE).terminate_for_timeout().wait().ok()??;
    Some(decode(&output.stdout).into_owned())
}
