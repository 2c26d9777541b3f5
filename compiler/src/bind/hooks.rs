//! How a hook is run: from its copy in the bundle, while it believes that it is the file which the settings name.

use serde::{Deserialize, Serialize};

use super::Binding;
use crate::emit::hooks::scripts;
use crate::settings::HookKind;

/// `$0` is the hook's own path and `$1` the copy.
const RUN_IN_SH: &str = r#"hole_script=$(cat -- "$1") || exit; shift; eval "$hole_script""#;
/// Bash lets nobody set `BASH_SOURCE`, by which many scripts find their folder, so they read a stand-in.
const RUN_IN_BASH: &str = r#"hole_script=$(cat -- "$1") || exit; shift; HOLE_BASH_SOURCE=$0; eval "${hole_script//BASH_SOURCE/HOLE_BASH_SOURCE}""#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// The path as the settings give it.
    pub name: String,
    pub command: Vec<String>,
}

/// The commands that run the hooks of one kind, in order.
pub fn hooks(binding: &Binding, kind: HookKind) -> Vec<Hook> {
    let hook = |(path, script): (String, &crate::materials::Script)| {
        let copy = match path.strip_prefix("agent/runtime/") {
            Some(inside) => format!("/opt/hole/{inside}"),
            None => format!("{}/{path}", binding.bundle_folder()),
        };
        let mut command = interpreter(&script.bytes);
        let shell = command.iter().find_map(|word| match word.rsplit('/').next()? {
            "bash" => Some(RUN_IN_BASH),
            "sh" | "dash" | "ash" | "ksh" | "zsh" => Some(RUN_IN_SH),
            _ => None,
        });
        if let Some(run) = shell {
            let own_path = script.name.expand(&binding.expansion()).to_string_lossy().into_owned();
            command.retain(|word| word != "-" && word != "--");
            command.extend(["-c".to_owned(), run.to_owned(), own_path]);
        }
        command.push(copy);
        Hook { name: script.name.to_string(), command }
    };
    scripts(binding.sandbox(), kind).map(hook).collect()
}

/// The words of the `#!` line; bash for a script that has none.
fn interpreter(script: &[u8]) -> Vec<String> {
    let line = script.split(|byte| *byte == b'\n').next().and_then(|line| line.strip_prefix(b"#!"));
    let line = String::from_utf8_lossy(line.unwrap_or_default());
    let mut words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
    match words.get(1).map(String::as_str) {
        // The line is split already.
        Some("-S") if words[0].ends_with("/env") => drop(words.remove(1)),
        _ if words.is_empty() => words.push("bash".to_owned()),
        _ => {}
    }
    words
}
