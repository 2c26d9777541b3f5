//! `recipe.json`: the optional file in an agent's or a stack's folder.
//!
//! Its values end up in a Dockerfile and in lists that shell scripts read, so each is parsed into
//! a type that cannot hold a space, a quote or a line break where that would matter.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Deserialize;

use crate::matcher::login::{Fields, Flow};
use crate::value::{HeaderFormat, Headers, HostName, ImageRef, Name, Package, QueryName, VariableName};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Definition {
    pub description: String,
    pub(crate) requires: Vec<Name>,
    pub(crate) copy: Vec<Copied>,
    pub(crate) packages: Vec<Package>,
    pub(crate) path: Vec<Place>,
    pub(crate) fallback_path: Vec<Place>,
    pub(crate) variables: BTreeMap<VariableName, Line>,
    pub(super) keys: Vec<Key>,
    pub unneeded_hosts: Vec<HostName>,
    pub state: Vec<HomePath>,
    pub login: Vec<HomePath>,
    pub(crate) login_folder_variable: Option<VariableName>,
    pub oauth: Option<Flow>,
    pub(crate) tokens: BTreeMap<HomePath, Fields>,
    pub(crate) shared: BTreeMap<FileName, Place>,
}

/// A path of another image, taken as it is or after a script of the folder has run there.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Copied {
    pub image: ImageRef,
    pub after: Option<FileName>,
    pub from: AbsolutePath,
    pub to: AbsolutePath,
}

/// A host variable that holds an agent's API key, and the requests that carry it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub variable: VariableName,
    pub hosts: Vec<HostName>,
    pub header: Option<Headers>,
    pub query: Option<QueryName>,
    #[serde(default)]
    pub format: HeaderFormat,
}

macro_rules! checked_text {
    ($($name:ident, $expected:literal, $check:expr;)*) => {$(
        #[doc = concat!("Text that is ", $expected, ".")]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let check: fn(&str) -> bool = $check;
                if check(&text) { Ok(Self(text)) } else { Err(format!("`{text}` is not {}", $expected)) }
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

checked_text! {
    Line, "one line of text", |text| !text.contains(char::is_control);
    FileName, "a file name of letters, digits and `.+-_@`", is_file_name;
    AbsolutePath, "a plain absolute path such as `/opt/tool`", |text| is_path_below("/", text);
    HomePath, "a plain path in the home folder such as `~/.tool`", |text| is_path_below("~/", text);
    Place, "a plain path such as `/opt/tool` or `~/.tool`", |text| is_path_below("/", text) || is_path_below("~/", text);
}

impl HomePath {
    /// The path from the home folder.
    pub fn relative(&self) -> &str {
        &self.0["~/".len()..]
    }

    /// The path from `folder`, if it lies there.
    pub(crate) fn below(&self, folder: &Self) -> Option<&str> {
        self.0.strip_prefix(&folder.0)?.strip_prefix('/')
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

fn is_file_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_@".contains(c))
}

fn is_path_below(root: &str, text: &str) -> bool {
    text.strip_prefix(root).is_some_and(|rest| rest.split('/').all(is_file_name))
}
