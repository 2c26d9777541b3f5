//! Reads the scripts, certificates and allow files that the settings need.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hole_compiler::inputs::{Fetched, Gathering, Inputs, Need, Purpose};
use hole_compiler::review::trust::Located;
use hole_compiler::settings::{Config, Reliance};
use hole_compiler::value::{Expansion, PathSpec};
use itertools::Itertools;

use super::glob;
use super::read::read_real;
use crate::host;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineEnds {
    Keep,
    /// Git may check scripts out with CRLF, and a committed bundle must not depend on that.
    Convert,
}

pub(super) fn inputs(
    config: &mut Config,
    expansion: &Expansion,
    line_ends: LineEnds,
) -> Result<(Inputs, Vec<Located>)> {
    let mut gathering = Gathering::default();
    let mut reads = Vec::new();
    for need in config.needs() {
        if gathering.is_full() {
            break;
        }
        let files = match files(&need, expansion) {
            Ok(files) => files,
            Err(error) => {
                // A search that failed may have been long, so no other is begun.
                gathering.unreadable(&need, &need.path, &error.to_string());
                break;
            }
        };
        if files.is_empty() {
            gathering.missing(&need);
        }
        for (name, named) in files {
            match read_real(&named) {
                _ if gathering.is_full() => break,
                Ok((real, bytes)) => {
                    let [named_in_project, really_in_project] =
                        [&named, &real].map(|it| it.starts_with(expansion.project));
                    let mut file = Fetched { name, bytes, named_in_project, really_in_project };
                    if line_ends == LineEnds::Convert {
                        config.warnings.extend(need.convert_line_ends(&mut file));
                    }
                    reads.push(Located { named, real, origin: need.origin_of(&file) });
                    gathering.found(&need, file);
                }
                Err(error) => gathering.unreadable(&need, &name, &error.to_string()),
            }
        }
    }
    Ok((gathering.finish(config)?, reads))
}

/// Each file's symbolic and absolute path. A name that exists as it is written is no glob.
fn files(need: &Need, expansion: &Expansion) -> Result<Vec<(PathSpec, PathBuf)>> {
    let path = need.path.expand(expansion);
    if !matches!(path.try_exists(), Ok(false)) {
        return Ok(vec![(need.path.value.clone(), path)]);
    }
    if !matches!(need.purpose, Purpose::Hook(_)) {
        return Ok(Vec::new());
    }
    let matches = glob::matches(&need.path.expand_as_glob(expansion))?;
    matches.into_iter().map(|path| Ok((PathSpec::symbolic(&path, expansion)?, path))).collect()
}

/// On each file that the settings need, and on each place where one may turn up.
pub(super) fn reliances(config: &Config, expansion: &Expansion) -> Vec<Reliance> {
    let of_need = |need: Need| {
        let found = files(&need, expansion).unwrap_or_default().into_iter().map(|(_, path)| path);
        let pattern = need.path.expand_as_glob(expansion);
        let folders = pattern.parent().and_then(|folder| glob::places(folder).ok()).unwrap_or_default();
        let paths = found.chain([need.path.expand(expansion)]).dedup().chain(folders);
        paths.filter_map(|path| need.reliance(&path, way_to(&path), expansion.project)).collect_vec()
    };
    config.needs().into_iter().filter(|need| !need.path.origin.is_project()).flat_map(of_need).collect()
}

/// The links that lead to it, and its real path.
pub(super) fn way_to(path: &Path) -> Vec<PathBuf> {
    host::links_on_the_way(path).into_iter().flatten().chain(host::real_path(path).ok()).collect()
}
