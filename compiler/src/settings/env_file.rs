//! The files of `--env-file` and `environmentFiles`, in Compose's dialect but with nothing expanded. They hold secrets, so no message quotes
//! them.
//!
//! The grammar is spelled out because the dotenv crates read other dialects: they expand `$` from the process's
//! environment, or cut a plain value at a `#` or a space.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Reliance, SettingsFile, limits};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Scope};
use crate::value::VariableName;

/// One entry, or else a line that is empty or a comment.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let grammar = r#"(?x) \A [\s&&[^\n]]*
        (?: (?: export [\ \t]+ )? (?<name> [^\s=:\#]+ ) [\ \t]*
            (?: [=:] (?: [\ \t]* " (?<double> (?: [^"\\] | \\(?s:.) )* ) "
                       | [\ \t]* ' (?<single> (?: [^'\\] | \\(?s:.) )* ) '
                       | (?<plain> .* ) ) )?
        )? [\s&&[^\n]]* (?: \# .* )? (?: \n | \z )"#;
    Regex::new(grammar).expect("the grammar is valid")
});

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(?:0[0-3][0-7]{2}|.)").expect("the pattern is valid"));

/// Each name with its value. A name alone has none here, and takes the host's.
type Lines = Vec<(VariableName, Option<String>)>;

/// A file as it was found.
pub struct EnvFile<'a> {
    /// The flag or the key that names it.
    pub by: &'static str,
    pub named: &'a Path,
    pub real: &'a Path,
    /// Where the links lie that lead to it.
    pub links: &'a [PathBuf],
    pub bytes: &'a [u8],
}

impl EnvFile<'_> {
    /// A file or a link that the agent can write must bring in nothing of the host's.
    pub fn variables(&self, project: &Path) -> Result<(Lines, Vec<Reliance>), Diagnostics> {
        let (by, shown, in_project) = (self.by, self.named.to_string_lossy(), |path: &Path| path.starts_with(project));
        let on_link = |link: &PathBuf| {
            let cause = format!("{by} {shown} is reached through {}, a link that an agent can set", link.display());
            Reliance::on(link, cause, format!("if you mean {}, name that", self.real.display()))
        };
        let mut reliances: Vec<_> = self.links.iter().map(on_link).collect();
        reliances.iter().try_for_each(|it| it.check(in_project))?;
        let variables = parse_env_file(&SettingsFile::new(Scope::Flag, &shown, self.bytes)?)?;
        if let Some((name, _)) = variables.iter().find(|(_, value)| value.is_none()) {
            let cause = format!("{by} {shown} asks for your own ${name}, and an agent can write that file");
            let on_file =
                Reliance::on(self.real, cause, format!("delete that line; if you mean it, pass --env {name}"));
            on_file.check(in_project)?;
            reliances.push(on_file);
        }
        Ok((variables, reliances))
    }
}

pub fn parse_env_file(file: &SettingsFile) -> Result<Lines, Diagnostics> {
    let text = file.text().replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (Vec::new(), text.as_str());
    while !rest.is_empty() {
        // Only the first error is told: after it, a line may be part of a value.
        let fail = |message: &str, hint: &str| {
            let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
            Diagnostic::error(message).at(&Origin { line, ..file.origin().clone() }).hint(hint)
        };
        let statement = STATEMENT
            .captures(rest)
            .ok_or_else(|| fail("this line does not set a variable", "write `NAME=VALUE`, or start it with `#`"))?;
        if let Some(name) = statement.name("name") {
            if variables.len() == limits::ENTRIES {
                let message = format!("the file has more entries than the limit of {}", limits::ENTRIES);
                return Err(fail(&message, "keep only the variables that the sandbox needs").into());
            }
            let name: VariableName = name.as_str().parse().map_err(|_| {
                let hint = "write `NAME=VALUE`; a name has letters, digits and `_`, and does not start with a digit";
                fail("this line does not start with a variable's name", hint)
            })?;
            let value = value(&statement).map_err(|(message, hint)| fail(message, hint))?;
            if name.as_str().len() + value.as_ref().map_or(0, String::len) + "=\0".len() > limits::VARIABLE_SIZE {
                let message = format!("this variable is larger than the limit of {} KiB", limits::VARIABLE_SIZE >> 10);
                return Err(fail(&message, "put the value in a file, and mount that with `files.include`").into());
            }
            variables.push((name, value));
        }
        rest = &rest[statement.get_match().end()..];
    }
    Ok(variables)
}

/// Fails with a message and a hint.
fn value(statement: &Captures) -> Result<Option<String>, (&'static str, &'static str)> {
    let part = |name| statement.name(name).map(|part| part.as_str());
    let value = match (part("double"), part("single"), part("plain")) {
        (Some(double), ..) => ESCAPE.replace_all(double, unescape).into_owned(),
        (_, Some(single), _) => single.replace(r"\'", "'"),
        (.., Some(plain)) if plain.trim_start().starts_with(['"', '\'']) => {
            let hint = "end the value with its quote; a quote inside it takes a `\\` before it, \
                        and a value that ends in `\\` goes without quotes";
            return Err(("the quote that starts this value is not closed, or text follows it", hint));
        }
        (.., Some(plain)) => plain.split(" #").next().unwrap_or(plain).trim().to_owned(),
        _ => return Ok(None),
    };
    match value.contains('\0') {
        true => Err(("this value holds a NUL character, which no program can be given", "remove it")),
        false => Ok(Some(value)),
    }
}

/// An escape that means nothing stays, as in `"C:\Users"`.
fn unescape(escape: &Captures) -> String {
    let meant = match &escape[0][1..] {
        "a" => '\x07',
        "b" => '\x08',
        "f" => '\x0c',
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "v" => '\x0b',
        plain @ ("\\" | "\"" | "$") => return plain.to_owned(),
        other => match u8::from_str_radix(other, 8) {
            Ok(code) if other.len() > 1 => code.into(),
            _ => return escape[0].to_owned(),
        },
    };
    meant.into()
}
