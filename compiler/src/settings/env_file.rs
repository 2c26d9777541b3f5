//! The files of `--env-file`. They hold secrets, so no message quotes them.

use super::{SettingsFile, limits};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::value::VariableName;

/// `NAME=VALUE` lines, perhaps with `export` and quotes. A name alone has no value here, and takes the host's.
pub fn parse_env_file(file: &SettingsFile) -> Result<Vec<(VariableName, Option<String>)>, Diagnostics> {
    let (mut variables, mut errors) = (Vec::new(), Diagnostics::new());
    for (index, (_, line)) in file.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match assignment(line.strip_prefix("export ").unwrap_or(line)) {
            Some(variable) => variables.push(variable),
            None if errors.len() == limits::ENTRIES => break,
            None => errors.push(
                Diagnostic::error("this line does not set a variable")
                    .at(&Origin { line: index + 1, ..file.origin().clone() })
                    .hint("write `NAME=VALUE` on one line, and close any quote that starts the value"),
            ),
        }
    }
    errors.into_result().map(|_| variables)
}

fn assignment(line: &str) -> Option<(VariableName, Option<String>)> {
    let Some((name, written)) = line.split_once('=').filter(|_| !line.contains('\0')) else {
        return Some((line.trim().parse().ok()?, None));
    };
    let value = match written.trim_start().split_at_checked(1) {
        Some((quote @ ("\"" | "'"), rest)) => {
            let ends_value = |after: &str| after.is_empty() || after.starts_with('#');
            let (end, _) = rest.match_indices(quote).find(|(at, _)| ends_value(rest[at + 1..].trim_start()))?;
            &rest[..end]
        }
        _ => written.split(" #").next().unwrap_or(written).trim(),
    };
    Some((name.trim().parse().ok()?, Some(value.to_owned())))
}
