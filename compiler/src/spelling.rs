//! Bytes in JSON. Text stays readable, for whoever reviews an export or a record.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Binary { base64: String },
}

pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    match str::from_utf8(bytes) {
        Ok(text) => text.serialize(serializer),
        Err(_) => Spelling::Binary { base64: BASE64_STANDARD.encode(bytes) }.serialize(serializer),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    match Spelling::deserialize(deserializer)? {
        Spelling::Text(text) => Ok(text.into()),
        Spelling::Binary { base64 } => BASE64_STANDARD.decode(base64).map_err(serde::de::Error::custom),
    }
}

/// For a path, whose names need not be UTF-8.
pub mod path {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        super::serialize(path.as_os_str().as_encoded_bytes(), serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        super::deserialize(deserializer).map(|bytes| OsString::from_vec(bytes).into())
    }
}
