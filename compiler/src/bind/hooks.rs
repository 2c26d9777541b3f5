//! How a hook is run: from its copy in the bundle, while it believes that it is the file which the settings name.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Binding;
use crate::diagnostic::Diagnostic;
use crate::emit::hooks::scripts;
use crate::settings::{HookKind, Workspace};
use crate::spec::words;

const SHELLS: [&str; 6] = ["bash", "sh", "dash", "ash", "ksh", "zsh"];

/// Bash guards its call stack against assignment, unless it finds these names in its environment when it starts.
/// They are then plain variables, to which it still adds each call and each sourced file.
const UNLOCK_CALL_STACK: [&str; 4] = ["env", "BASH_SOURCE=", "BASH_LINENO=", "FUNCNAME="];

/// `$0` is the hook's own path and `$1` the copy. It is one line, so that the script's lines keep their numbers.
/// `source` would not do: a script can tell that it is sourced, and many then do nothing.
const RUN_IN_SHELL: &str = concat!(
    // The -x of a `#!` line is for the script alone.
    r#"{ case $- in *x*) set +x -- "$1" 'set -x;' ;; esac; } 2>/dev/null; "#,
    "unset BASH_SOURCE BASH_LINENO FUNCNAME BASH_EXECUTION_STRING; ",
    r#"[ -z "${BASH_VERSION-}" ] || eval 'BASH_SOURCE=("$0") BASH_LINENO=(0) FUNCNAME=(main)'; "#,
    // The bash 3.2 of macOS counts these lines from 0.
    r#"[ "${LINENO-}" != 0 ] || set -- "$1" "${2-}"$'\n'; "#,
    // A shell skips the NULs in a script too. The dot keeps the line breaks at the end.
    r#"hole_script=$(LC_ALL=C tr -d '\000' <"$1" && echo .) || exit; "#,
    r#"eval "unset hole_script; set --; ${2-} ${hole_script%.}""#,
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// The path as the settings give it.
    pub name: String,
    pub command: Vec<String>,
}

/// The commands that run the hooks of one kind, in order.
pub fn hooks(binding: &Binding, kind: HookKind) -> Vec<Hook> {
    let hook = |(path, script): (String, &crate::inputs::Script)| {
        let copy = match path.strip_prefix("agent/runtime/") {
            Some(inside) => format!("/opt/hole/{inside}"),
            None => format!("{}/{path}", binding.bundle_folder()),
        };
        let mut command = interpreter(&script.bytes);
        if command.iter().any(|word| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))) {
            let own_path = script.name.expand(&binding.expansion()).to_string_lossy().into_owned();
            command.retain(|word| word != "-" && word != "--");
            command = [words(UNLOCK_CALL_STACK), command, words(["-c", RUN_IN_SHELL, &own_path])].concat();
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

/// The host's hooks run before `bind` knows the mounts, so for them those count that the settings name.
pub fn check_host_hooks(binding: &Binding, real: &dyn Fn(&Path) -> PathBuf) -> Result<(), Diagnostic> {
    let (sandbox, expansion) = (binding.sandbox(), binding.expansion());
    if [HookKind::SetupHost, HookKind::CleanupHost].into_iter().all(|kind| hooks(binding, kind).is_empty()) {
        return Ok(());
    }
    let libraries = sandbox.mounts.libraries.iter().filter(|(_, it)| it.readwrite).map(|(source, _)| source);
    let named = sandbox.mounts.includes.keys().chain(libraries);
    let named = named.filter(|_| sandbox.workspace == Workspace::Mounted).map(|it| real(&it.expand(&expansion)));
    let roots: Vec<_> = named.chain([binding.project().to_owned()]).collect();
    binding.reliances.iter().try_for_each(|it| it.check(|path| roots.iter().any(|root| path.starts_with(root))))
}
