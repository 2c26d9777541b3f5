//! JSON files with a format number.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ui;

#[derive(Serialize, Deserialize)]
struct Numbered<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct Number {
    format: u32,
}

/// A struct that is kept in a file, beside a field `format`.
pub trait Stored: Serialize + DeserializeOwned {
    /// What the file is, for messages: "trust record".
    const WHAT: &'static str;
    /// What the user can do when the file is damaged.
    const REPAIR: &'static str;
    const FORMAT: u32 = 1;

    /// `None` if there is no such file. A damaged or a newer one is an error, and stays as it is.
    fn load(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read the {} {}", Self::WHAT, path.display()))?,
        };
        Self::from_bytes(&bytes, path).map(Some)
    }

    /// `path` is where they come from.
    fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged =
            |error| ui::hint(format_args!("the {} {} is damaged: {error}", Self::WHAT, path.display()), Self::REPAIR);
        let Number { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format > Self::FORMAT {
            let (what, path, known) = (Self::WHAT, path.display(), Self::FORMAT);
            let cause = format!("the {what} {path} has format {format}, and this hole reads up to format {known}");
            return Err(ui::hint(cause, "a newer hole wrote it: use that one, or run `hole update`"));
        }
        Ok(serde_json::from_slice::<Numbered<Self>>(bytes).map_err(damaged)?.content)
    }

    /// Whether a later hole wrote the file, which must then be left to that one.
    fn is_newer(path: &Path) -> bool {
        let number = fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Number>(&bytes).ok());
        number.is_some_and(|number| number.format > Self::FORMAT)
    }

    fn refuse_newer(path: &Path) -> Result<()> {
        if Self::is_newer(path) { Self::load(path).map(drop) } else { Ok(()) }
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok((serde_json::to_string_pretty(&Numbered { format: Self::FORMAT, content: self })? + "\n").into())
    }

    fn save(&self, path: &Path) -> Result<()> {
        super::write(path, self.to_bytes()?)
    }
}
