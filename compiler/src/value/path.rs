//! Paths and patterns as settings hold them: the same on every machine until they are expanded.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobBuilder};
use itertools::Itertools;

use super::{Expansion, Invalid, VariableName, text};

const LONGEST_PATH: usize = 4096;

/// Whether one path is the other or lies inside it.
pub(crate) fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// One spelling for `$HOME/x/`, `~/x` and `~//./x`, so that they are one key when settings are merged.
fn tidy(text: &str) -> Result<String, Invalid> {
    if text.trim().is_empty() {
        return Err(Invalid::new("the path is empty", "write a path, or remove the entry"));
    }
    if text.len() > LONGEST_PATH {
        return Err(Invalid::new(format!("the path is longer than {LONGEST_PATH} bytes"), "write a shorter one"));
    }
    if text.contains(['\0', '\n', '\r']) {
        let hint = "write one path per entry, with `/` between folders";
        return Err(Invalid::new(format!("the path `{text}` holds a line break or a NUL"), hint));
    }
    let mut parts = text.split('/').filter(|part| !matches!(*part, "" | ".")).peekable();
    let start = match (text.split('/').next(), parts.peek()) {
        (Some(""), None) => return Ok("/".to_owned()),
        (Some(""), _) => Some(""),
        (Some("$HOME" | "${HOME}"), _) => parts.next().map(|_| "~"),
        (Some("."), None) => Some("."),
        (Some("."), Some(next)) if next.starts_with(['~', '$']) || next.starts_with(char::is_whitespace) => Some("."),
        _ => None,
    };
    Ok(start.into_iter().chain(parts).join("/"))
}

/// Resolves `.` and `..` without looking at a disk.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}

fn below_home(text: &str) -> Option<&str> {
    if text == "~" { Some("") } else { text.strip_prefix("~/") }
}

/// `text` as an absolute path. `quote` is applied to every part that the user did not write.
fn absolute(text: &str, expansion: &Expansion, quote: fn(&str) -> String) -> PathBuf {
    let folder = |path: &Path| PathBuf::from(quote(&path.to_string_lossy()));
    normalized(&match below_home(text) {
        Some(rest) => folder(expansion.home).join(text::expand(rest, expansion, quote).trim_start_matches('/')),
        None => folder(expansion.project).join(text::expand(text, expansion, quote)),
    })
}

checked_string!(
    /// An absolute path, or one that starts at `~`, at a variable or at the project.
    PathSpec,
    tidy
);

impl PathSpec {
    /// The path that expands to exactly `path`, whatever characters it holds.
    pub fn literal(path: &Path) -> Result<Self, Invalid> {
        let not_text = || Invalid::new(format!("the path `{}` is not UTF-8", path.display()), "rename it");
        let spelled = text::literal(path.to_str().ok_or_else(not_text)?);
        if spelled.starts_with('~') { format!("./{spelled}").parse() } else { spelled.parse() }
    }

    /// The spelling of a real path that says least about this machine: relative to the project or to `~` if it can be.
    pub fn symbolic(path: &Path, expansion: &Expansion) -> Result<Self, Invalid> {
        let path = normalized(path);
        match (path.strip_prefix(expansion.project), path.strip_prefix(expansion.home)) {
            (Ok(inside), _) => Self::literal(&Path::new(".").join(inside)),
            (_, Ok(inside)) => format!("~/{}", Self::literal(&Path::new(".").join(inside))?).parse(),
            _ => Self::literal(&path),
        }
    }

    /// An absolute path without `.` or `..`. A variable that is not set stays as written.
    pub fn expand(&self, expansion: &Expansion) -> PathBuf {
        absolute(&self.0, expansion, str::to_owned)
    }

    /// Like `expand`, for use as a glob: only the wildcards that the user wrote are wildcards.
    pub fn expand_as_glob(&self, expansion: &Expansion) -> PathBuf {
        absolute(&self.0, expansion, globset::escape)
    }

    /// The host variables that it reads, apart from `HOME`.
    pub fn variables(&self) -> Vec<VariableName> {
        text::variables(&self.0)
    }

    /// Whether it lies in the project on every machine, links aside.
    pub fn is_in_project(&self) -> bool {
        !self.0.starts_with('/')
            && below_home(&self.0).is_none()
            && self.variables().is_empty()
            && !self.0.split('/').any(|part| part == "..")
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }
}

checked_string!(
    /// A glob over a project's files, from its root: `*`, `?`, `[…]` and `**`.
    Pattern,
    |text| {
        let pattern = tidy(text.trim())?;
        if pattern.ends_with(char::is_whitespace) {
            return Err(Invalid::new(format!("`{text}` ends in a space"), "remove it, or write it as `[ ]`"));
        }
        if let Some(rest) = pattern.strip_prefix('!') {
            let hint = format!("list only what should match; for a name that starts with `!`, write `\\!{rest}`");
            return Err(Invalid::new(format!("`{pattern}` is a negated pattern, which is not supported"), hint));
        }
        if pattern == "." || pattern.split('/').any(|part| part == "..") {
            let hint = "name files or folders inside the project, such as `.env` or `**/*.pem`";
            return Err(Invalid::new(format!("`{text}` does not name something inside the project"), hint));
        }
        Pattern::glob(&pattern).map(|_| pattern)
    }
);

impl Pattern {
    /// The one dialect of globs that settings use: `*` stops at `/`, and braces mean themselves.
    pub fn glob(text: &str) -> Result<Glob, Invalid> {
        let mut escaped = String::new();
        let (mut in_class, mut quoted) = (false, false);
        for c in text.chars() {
            match c {
                _ if quoted => {}
                '[' => in_class = true,
                ']' => in_class = false,
                '{' | '}' if !in_class => escaped.push('\\'),
                _ => {}
            }
            quoted = c == '\\' && !quoted && !in_class;
            escaped.push(c);
        }
        GlobBuilder::new(&escaped).literal_separator(true).backslash_escape(true).build().map_err(|error| {
            let hint = "put a `\\` before a `[`, `*`, `?` or `\\` that is part of a name";
            Invalid::new(format!("`{text}` is not a pattern: {}", error.kind()), hint)
        })
    }

    /// Every reading of the pattern, each relative to `expansion.project`; a path matches if one of them does.
    ///
    /// `routes/$id.key` may name a variable or a file, `app/[id]` a class or a folder, and `/secrets` may start at
    /// the project as in .gitignore. Hiding too much is the safe way to be wrong.
    pub fn globs(&self, expansion: &Expansion) -> Vec<Glob> {
        let project = globset::escape(&expansion.project.to_string_lossy());
        let expanded = absolute(&self.0, expansion, globset::escape);
        let expanded = expanded.strip_prefix(project).ok().map(|inside| inside.to_string_lossy().into_owned());
        let written = self.0.trim_start_matches("./").trim_start_matches('/').to_owned();
        let brackets = (!written.contains('\\')).then(|| written.replace('[', "\\[").replace(']', "\\]"));
        let readings = [Some(written), expanded, brackets].into_iter().flatten();
        readings.filter(|reading| !reading.is_empty()).unique().filter_map(|text| Self::glob(&text).ok()).collect()
    }

    pub fn variables(&self) -> Vec<VariableName> {
        text::variables(&self.0)
    }
}
