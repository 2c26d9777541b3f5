//! One agent's or stack's folder: finding it, and reading its files.

use std::fmt;

use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::definition::HomePath;
use super::{Definition, Kind};
use crate::diagnostic::{Diagnostic, Diagnostics, Origin, Scope, Sourced};
use crate::inputs::{Folder, Inputs};
use crate::settings::SettingsFile;
use crate::value::Name;

/// The files of a folder that have a meaning.
pub(crate) mod file {
    pub const DEFINITION: &str = "recipe.json";
    pub const COMMAND: &str = "command.json";
    pub const ALLOW: &str = "allow.txt";
    pub const INSTALL_ROOT: &str = "install-root.sh";
    pub const INSTALL_USER: &str = "install-user.sh";
    /// Runs in place of an agent's command, which it gets as its arguments.
    pub const START: &str = "start.sh";
    /// Runs at each start of the sandbox.
    pub const PRESTART: &str = "prestart.sh";
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub kind: Kind,
    pub name: Name,
    /// Whether it is the user's own.
    pub own: bool,
    /// What switched it on.
    pub origin: Origin,
    pub files: Folder,
    pub definition: Definition,
}

impl Kind {
    pub(super) fn collision(self, name: &str) -> Diagnostic {
        Diagnostic::error(format!("your own {self} `{name}` has the name of a built-in one"))
            .hint(format!("rename the folder ~/.hole/{}/{name}", self.folder()))
    }

    fn unknown(self, name: &Sourced<Name>) -> Diagnostic {
        let (built_in, folder) = (self.built_in().join(", "), self.folder());
        Diagnostic::error(format!("there is no {self} `{name}`"))
            .at(&name.origin)
            .hint(format!("built in are: {built_in}; your own would be the folder ~/.hole/{folder}/{name}"))
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl Recipe {
    pub(super) fn load(kind: Kind, name: &Sourced<Name>, inputs: &Inputs) -> Result<Self, Diagnostics> {
        let built_in: Folder = hole_templates::folder(&format!("{}/{name}", kind.folder()))
            .into_iter()
            .map(|(path, text)| (path.to_owned(), text.into()))
            .collect();
        let own = match kind {
            Kind::Agent => inputs.agents.get(&name.value),
            Kind::Stack => inputs.stacks.get(&name.value),
        };
        let files = match (own, built_in.is_empty()) {
            (Some(own), true) => own.clone(),
            // hole gains stacks, and one of them must not lock a sandbox that was made with the user's own.
            (Some(own), false) if kind == Kind::Stack && name.origin.scope != Scope::Policy => own.clone(),
            (None, false) => built_in,
            (Some(_), false) => return Err(kind.collision(name.as_str()).into()),
            (None, true) => return Err(kind.unknown(name).into()),
        };
        let (origin, name) = (name.origin.clone(), name.value.clone());
        let mut recipe = Self { kind, name, own: own.is_some(), origin, files, definition: Definition::default() };
        recipe.definition = recipe.json(file::DEFINITION)?.unwrap_or_default();
        recipe.problems().into_result()?;
        Ok(recipe)
    }

    /// Its folder's path below the templates, `~/.hole`, and the bundle's `agent/build` and `agent/runtime`.
    pub(crate) fn folder(&self) -> String {
        format!("{}/{}", self.kind.folder(), self.name)
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.files.contains_key(file)
    }

    pub(super) fn place(&self, file: &str, line: usize) -> Origin {
        match self.own {
            true => Origin::new(Scope::Global, &format!("~/.hole/{}/{file}", self.folder()), line),
            false => Origin::built_in(&self.to_string()),
        }
    }

    pub(super) fn text(&self, file: &str, bytes: &[u8]) -> Result<SettingsFile, Diagnostics> {
        let place = self.place(file, 0);
        SettingsFile::new(place.scope, &place.file, bytes)
    }

    /// The file's content, if there is one. Comments are allowed, as in the settings.
    pub(super) fn json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, Diagnostics> {
        let Some(bytes) = self.files.get(file) else { return Ok(None) };
        let problem = |line, cause: String| {
            Diagnostic::error(format!("cannot read {file} of the {self}: {cause}"))
                .at(&self.place(file, line))
                .hint("docs/agents.md describes the files of an agent or a stack")
        };
        let text = self.text(file, bytes)?;
        let parsed = jsonc_parser::parse_to_ast(text.text(), &<_>::default(), &<_>::default());
        let value = parsed.map_err(|error| problem(error.line_display(), error.kind().to_string()))?.value;
        let json = value.map(plain_json).transpose().map_err(|cause| problem(0, cause))?.unwrap_or_default();
        Ok(serde_json::from_value(json).map_err(|error| problem(0, error.to_string()))?)
    }

    fn problems(&self) -> Diagnostics {
        let scripts = self.files.iter().filter(|(name, _)| name.ends_with(".sh"));
        let with_crlf = scripts.filter(|(_, bytes)| bytes.windows(2).any(|pair| pair == b"\r\n")).map(|(name, _)| {
            Diagnostic::error(format!("{name} of the {self} has Windows line endings (CRLF)"))
                .at(&self.place(name, 0))
                .hint("save it with LF line endings")
        });
        let steps = self.definition.copy.iter().filter_map(|copied| copied.after.as_ref());
        let missing = steps.filter(|script| !self.has(script)).map(|script| {
            Diagnostic::error(format!("the {self} has no file `{script}`"))
                .at(&self.place(file::DEFINITION, 0))
                .hint("`after` names a script in the same folder")
        });
        let tokens = self.misplaced_tokens().map(|(cause, hint)| {
            Diagnostic::error(format!("the {self} {cause}")).at(&self.place(file::DEFINITION, 0)).hint(hint)
        });
        with_crlf.chain(missing).chain(tokens).collect()
    }

    /// Tokens that could not be found in a stored login would reach the sandbox.
    fn misplaced_tokens(&self) -> Option<(String, &'static str)> {
        let Definition { oauth, tokens, login, state, .. } = &self.definition;
        let is_kept = |file: &HomePath| login.contains(file) || state.iter().any(|it| file.below(it).is_some());
        let mut places = tokens.values().flat_map(|fields| fields.keys());
        if oauth.is_some() != login.iter().any(|file| tokens.get(file).is_some_and(|it| !it.is_empty())) {
            let hint = "give `oauth` together with `tokens` for a file of `login`";
            Some(("says only half of how its login stays outside".to_owned(), hint))
        } else if let Some(file) = tokens.keys().find(|file| !is_kept(file)) {
            Some((format!("has tokens in {file}, which is not kept"), "add it to `login`, or its folder to `state`"))
        } else {
            let place = places.find(|place| !place.starts_with('/'))?;
            Some((format!("has a token at `{place}`"), "write a JSON pointer, such as `/tokens/access_token`"))
        }
    }
}

/// Numbers and switches become text, which is all that these files hold. Fails on a key that comes twice.
fn plain_json(value: jsonc_parser::ast::Value) -> Result<serde_json::Value, String> {
    use jsonc_parser::ast::Value;
    Ok(match value {
        Value::StringLit(text) => text.value.into(),
        Value::NumberLit(number) => number.value.into(),
        Value::BooleanLit(switch) => switch.value.to_string().into(),
        Value::NullKeyword(_) => serde_json::Value::Null,
        Value::Array(array) => array.elements.into_iter().map(plain_json).try_collect()?,
        Value::Object(object) => {
            if let Some(key) = object.properties.iter().map(|entry| entry.name.as_str()).duplicates().next() {
                return Err(format!("`{key}` is given twice"));
            }
            let entries = object.properties.into_iter();
            entries.map(|entry| plain_json(entry.value).map(|value| (entry.name.into_string(), value))).try_collect()?
        }
    })
}
