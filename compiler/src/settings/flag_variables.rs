//! The variables of `--env`, `--env-file` and `environmentFiles`. Their values are secrets, which no message quotes.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, Sourced};
use crate::value::VariableName;

pub const HOLE_SETTINGS_FILE: &str = "HOLE_SETTINGS_FILE";
pub const HOLE_PROJECT_SETTINGS_FILE: &str = "HOLE_PROJECT_SETTINGS_FILE";

const FIXED_HOME: &str = "HOME cannot be set: the sandbox's home has the path of yours";

/// Those of `environmentFiles`, each with the origin of its file's name. An agent may have written them, so unlike those
/// of flags they never pass for the `host`'s own.
pub fn file_variables(
    given: Vec<Sourced<(VariableName, Option<String>)>>,
    host: &BTreeMap<String, String>,
    is_overridden: impl Fn(&VariableName) -> bool,
) -> Result<BTreeMap<String, String>, Diagnostic> {
    let set = |Sourced { value: (name, value), origin }: Sourced<(VariableName, Option<String>)>| {
        let fault = match value.or_else(|| host.get(name.as_str()).cloned()) {
            Some(value) if name.as_str() != "HOME" => return Ok((name.to_string(), value)),
            Some(_) => FIXED_HOME,
            None => "a line of this file has no value, and the host has no variable of that name",
        };
        Err(Diagnostic::error(fault).at(&origin).hint("change that line of the file"))
    };
    given.into_iter().filter(|it| !is_overridden(&it.value.0)).map(set).collect()
}

/// Lays the variables of files, and then the `typed` words of `--env`, over the host's. Gives their names.
pub fn set_variables(
    mut given: Vec<(VariableName, Option<String>)>,
    typed: &[String],
    variables: &mut BTreeMap<String, String>,
) -> Result<Vec<VariableName>, Diagnostic> {
    for text in typed {
        let (name, value) = text.split_once('=').map_or((&**text, None), |(name, value)| (name, Some(value)));
        let name = name.parse().map_err(|error| Diagnostic::error(format!("--env: {error}")))?;
        given.push((name, value.map(str::to_owned)));
    }
    let set = |(name, value): (VariableName, Option<String>)| {
        match (name.as_str(), value) {
            ("HOME", _) => return Err(Diagnostic::error(FIXED_HOME)),
            (HOLE_SETTINGS_FILE | HOLE_PROJECT_SETTINGS_FILE, Some(_)) => {
                let cause = format!("--env and --env-file cannot set {name}, which chooses hole's settings");
                return Err(Diagnostic::error(cause).hint("set it in your shell instead"));
            }
            (name, Some(value)) => drop(variables.insert(name.to_owned(), value)),
            (name, None) if variables.contains_key(name) => {}
            (name, None) => return Err(unset(name, typed).hint("set it on the host, or write NAME=VALUE")),
        }
        Ok(name)
    };
    given.into_iter().map(set).collect()
}

/// A lone word in a file may be part of a secret, so only a word of the command line is repeated.
fn unset(name: &str, typed: &[String]) -> Diagnostic {
    Diagnostic::error(match typed.iter().any(|word| word == name) {
        true => format!("--env {name} has no value, and the host has no such variable"),
        false => "a line of --env-file has no value, and the host has no variable of that name".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(file: &[(&str, Option<&str>)], typed: &[&str]) -> Result<BTreeMap<String, String>, String> {
        let given = file.iter().map(|(name, value)| (name.parse().unwrap(), value.map(str::to_owned))).collect();
        let typed: Vec<_> = typed.iter().map(|word| word.to_string()).collect();
        let mut variables = ["OWN", "HOME", HOLE_SETTINGS_FILE].map(|name| (name.into(), "host".into())).into();
        set_variables(given, &typed, &mut variables).map(|_| variables).map_err(|error| error.message)
    }

    #[test]
    fn the_command_line_wins_and_nothing_moves_the_home_or_the_settings() {
        let variables = set(&[("A", Some("file")), ("OWN", None)], &["A=x=y", HOLE_SETTINGS_FILE]).unwrap();
        assert_eq!([&variables["A"], &variables["OWN"]], ["x=y", "host"]);
        for word in ["HOME", "HOME=/x", "HOLE_SETTINGS_FILE=/x", "HOLE_PROJECT_SETTINGS_FILE="] {
            assert!(set(&[], &[word]).unwrap_err().contains("cannot"), "{word}");
        }
        assert!(set(&[], &["s3cret"]).unwrap_err().contains("s3cret"));
        assert!(!set(&[("s3cret", None)], &[]).unwrap_err().contains("s3cret"));
    }
}
