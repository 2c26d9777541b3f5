//! `.hole/lock.toml`: the images and the versions that a build uses.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item};

use crate::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::hash::sha256;
use crate::settings::{RecipeKind, SettingsFile};
use crate::value::{ImageRef, Name, Version};

pub const LOCKFILE: &str = ".hole/lock.toml";
const FORMAT: u32 = 1;
const HEADER: &str = "# Written by `hole lock`. Commit it, and move it with `hole lock --update`.\n";

/// Each program that a recipe installs, by its first command.
pub type Versions = BTreeMap<Version, Version>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Lockfile {
    format: u32,
    /// By the digest that their registry gives them.
    images: BTreeMap<ImageRef, Digest>,
    /// Those that no registry has, by the engine's id.
    local_images: BTreeMap<ImageRef, Digest>,
    agents: BTreeMap<Name, Versions>,
    stacks: BTreeMap<Name, Versions>,
    #[serde(skip)]
    origin: Origin,
    /// By the subject of `entries`.
    #[serde(skip)]
    lines: BTreeMap<String, Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

#[derive(Clone, Debug, PartialEq)]
pub enum Pin {
    Registry(Digest),
    Local(Digest),
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_hex = |it: &str| it.len() == 64 && it.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let is_whole = text.strip_prefix("sha256:").is_some_and(is_hex);
        is_whole.then_some(Self(text)).ok_or("a digest is `sha256:` and 64 hexadecimal digits".to_owned())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Pin {
    /// What a Dockerfile says in place of `image`. It cannot name an id, so hole gives such an image this tag. The
    /// tag depends on the name too, or a lock could put any image that was ever locked in the place of any other.
    pub fn reference(&self, image: &ImageRef) -> String {
        match self {
            Self::Registry(digest) => format!("{}@{digest}", repository(image)),
            Self::Local(Digest(id)) => {
                format!("localhost/hole-locked:{:.16}-{}", sha256(image.as_str()), id.trim_start_matches("sha256:"))
            }
        }
    }
}

/// Without its tag.
pub fn repository(image: &ImageRef) -> &str {
    image.as_str().rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image.as_str(), |(name, _)| name)
}

impl Lockfile {
    pub fn read(file: &SettingsFile) -> Result<Self, Diagnostics> {
        let error = |message: &str, span: Option<std::ops::Range<usize>>, hint: &str| {
            let origin = span.map_or(file.origin().clone(), |span| file.origin_at(span));
            Diagnostic::error(format!("the lock cannot be read: {}", message.trim_end())).at(&origin).hint(hint)
        };
        let anew = "take it back with git, or delete it and run `hole lock`";
        let document = toml_edit::Document::parse(file.text()).map_err(|it| error(it.message(), it.span(), anew))?;
        match document.get("format").and_then(Item::as_integer) {
            Some(format) if format == i64::from(FORMAT) => {}
            Some(format) if format > i64::from(FORMAT) => {
                let message = format!("it has format {format}, and this hole reads up to format {FORMAT}");
                return Err(error(&message, None, "a newer hole wrote it: use that one, or run `hole update`").into());
            }
            _ => return Err(error("it has no `format = 1`", None, anew).into()),
        }
        let mut lock: Self = toml_edit::de::from_str(file.text()).map_err(|it| error(it.message(), it.span(), anew))?;
        if let Some(twice) = lock.images.keys().find(|image| lock.local_images.contains_key(*image)) {
            return Err(error(&format!("it has {twice} twice"), None, anew).into());
        }
        let line = |keys: &[&str]| {
            Some(file.origin_at(keys.iter().try_fold(document.as_item(), |it, key| it.get(key))?.span()?))
        };
        lock.lines = lock.rows().filter_map(|(keys, subject, _)| Some((subject, line(&keys)?))).collect();
        Ok(Self { origin: file.origin().clone(), ..lock })
    }

    pub fn to_toml(&self) -> String {
        let mut document = toml_edit::ser::to_string_pretty(&Self { format: FORMAT, ..self.clone() })
            .and_then(|text| text.parse::<DocumentMut>().map_err(serde::ser::Error::custom))
            .expect("a lock holds only tables of text");
        document.retain(|_, item| item.as_table().is_none_or(|table| !table.is_empty()));
        format!("{HEADER}{document}")
    }

    pub(crate) fn without_lines(self) -> Self {
        Self { lines: BTreeMap::new(), ..self }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn image(&self, image: &ImageRef) -> Option<Pin> {
        self.images.get(image).cloned().map(Pin::Registry).or(self.local_images.get(image).cloned().map(Pin::Local))
    }

    pub fn set_image(&mut self, image: ImageRef, pin: Pin) {
        match pin {
            Pin::Registry(digest) => self.images.insert(image, digest),
            Pin::Local(id) => self.local_images.insert(image, id),
        };
    }

    /// Takes from `old` what this one lacks of those images and recipes.
    pub fn keep_from(
        &mut self,
        old: &Self,
        image: impl Fn(&ImageRef) -> bool,
        recipe: impl Fn(RecipeKind, &Name) -> bool,
    ) {
        for name in old.images.keys().chain(old.local_images.keys()).filter(|name| image(name)) {
            if let (None, Some(pin)) = (self.image(name), old.image(name)) {
                self.set_image(name.clone(), pin);
            }
        }
        for (kind, own, old) in
            [(RecipeKind::Agent, &mut self.agents, &old.agents), (RecipeKind::Stack, &mut self.stacks, &old.stacks)]
        {
            for (name, versions) in old.iter().filter(|(name, _)| recipe(kind, name)) {
                own.entry(name.clone()).or_insert_with(|| versions.clone());
            }
        }
    }

    pub fn versions(&self, kind: RecipeKind, name: &Name) -> Option<&Versions> {
        if kind == RecipeKind::Agent { &self.agents } else { &self.stacks }.get(name)
    }

    /// Takes a recipe's versions from `report`, which has lines of `KIND/NAME/installed:COMMAND VERSION`.
    pub fn set_versions(&mut self, kind: RecipeKind, name: &Name, report: &str) {
        let start = format!("{}/{name}/installed:", kind.folder());
        let pairs = report.lines().filter_map(|line| line.strip_prefix(&start)?.split_once(' '));
        let versions = pairs.filter_map(|(command, version)| command.parse().ok().zip(version.parse().ok())).collect();
        if kind == RecipeKind::Agent { &mut self.agents } else { &mut self.stacks }.insert(name.clone(), versions);
    }

    /// All that it pins: what, to which value, and where it says so.
    pub fn entries(&self) -> impl Iterator<Item = (String, String, &Origin)> {
        self.rows().map(|(_, subject, value)| {
            let origin = self.lines.get(&subject).unwrap_or(&self.origin);
            (subject, value, origin)
        })
    }

    /// Each with the keys that lead to it.
    fn rows(&self) -> impl Iterator<Item = (Vec<&str>, String, String)> {
        let images = [("images", &self.images, ""), ("localImages", &self.local_images, "the local image ")];
        let images = images.into_iter().flat_map(|(table, images, what)| {
            images
                .iter()
                .map(move |(image, digest)| (vec![table, image.as_str()], image.to_string(), format!("{what}{digest}")))
        });
        let recipes = [(RecipeKind::Agent, &self.agents), (RecipeKind::Stack, &self.stacks)];
        let recipes = recipes.into_iter().flat_map(|(kind, recipes)| recipes.iter().map(move |recipe| (kind, recipe)));
        images.chain(recipes.flat_map(|(kind, (name, versions))| {
            versions.iter().map(move |(command, version)| {
                let subject = format!("{command} of the {kind} {name}");
                (vec![kind.folder(), name.as_str(), command.as_str()], subject, version.to_string())
            })
        }))
    }
}
