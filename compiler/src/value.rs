//! Validated values. Each parses from the text that people write and prints one canonical spelling of it.
//!
//! `Text`, `PathSpec` and `Pattern` hold users' own text and must be quoted wherever they are written. No other type
//! here can hold a quote, a backslash, a `$` or a control character.

use std::fmt;

use crate::printable::{escape, redact};

/// Serializes and deserializes a value as its text.
macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

/// A string that has passed `$check`, which also gives its canonical spelling.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let check: fn(&str) -> Result<String, Self::Err> = $check;
                check(text).map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        as_text!($name);
    };
}

mod gateway;
mod host;
mod path;
mod port;
mod quantity;
mod request;
mod text;
mod url;
mod word;

pub use gateway::{BranchPattern, Closed, DenyEntry, Headers, Interval, NoProxy, QueryName, Repository};
pub use host::{AllowEntry, Host, HostGatewayEntry, HostName, SubnetPool};
pub(crate) use path::overlap;
pub use path::{PathSpec, Pattern};
pub use port::{PortMapping, Ports, Protocol};
pub use quantity::{CpuLimit, MemorySize, Mtu, PidsLimit, SwapLimit};
pub use request::{RequestPath, RequestPattern, WEBSOCKET};
pub use text::{Expansion, Text};
pub(crate) use url::Address;
pub use url::{GitUrl, Login, ProxyUrl};
pub use word::{
    Branch, ClusterWord, HeaderFormat, HeaderName, ImageRef, Name, Package, RuntimeName, VariableName, Version,
};

/// Why a text is not a value, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    pub message: String,
    pub hint: String,
}

impl Invalid {
    pub(crate) fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&escape(&redact(&format!("{}; {}", self.message, self.hint))))
    }
}

impl std::error::Error for Invalid {}

/// Digits only: `str::parse` would also take a sign.
fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}
