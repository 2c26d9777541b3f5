//! How each kind of value is written in settings.json.

use std::str::FromStr;

use itertools::Itertools;
use jsonc_parser::ast::{ObjectProp, Value};
use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::gateway::{RequestHost, SecretSource};
use super::reader::{Reader, closest};
use super::setting::{Leaf, Order, Setting, object_schema};
use super::{BridgeNetfilterFix, Hook, Include, Library, Preset, Secret, WorktreeLinks, preset_names};
use crate::diagnostic::Sourced;
use crate::value::{
    AllowEntry, BranchPattern, ClusterWord, CpuLimit, DenyEntry, HeaderFormat, HeaderName, Headers, Host,
    HostGatewayEntry, ImageRef, Interval, Invalid, MemorySize, Mtu, Name, NoProxy, Package, PathSpec, Pattern,
    PidsLimit, PortMapping, QueryName, Repository, RequestPattern, RuntimeName, SubnetPool, SwapLimit, Text,
    VariableName, Version,
};

fn read_text<T: FromStr<Err = Invalid>>(node: &Value, types: &[&str], reader: &mut Reader) -> Option<T> {
    match node {
        Value::StringLit(text) => reader.parse(node, &text.value),
        Value::NumberLit(number) if types.contains(&"number") => reader.parse(node, number.value),
        Value::BooleanLit(switch) if types.contains(&"boolean") => reader.parse(node, &switch.value.to_string()),
        Value::Array(_) | Value::Object(_) => reader.mismatch(node, "text", "write one value, in double quotes"),
        _ => reader.mismatch(node, "text", format!("write `\"{}\"`", reader.written(node))),
    }
}

/// Values that parse from text, with the JSON types that are taken as that text.
macro_rules! text_leaves {
    ($($name:ty: $types:expr, $order:ident $(, $pattern:literal)?;)*) => {$(
        impl Leaf for $name {
            const ORDER: Order = Order::$order;

            fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
                read_text(node, $types, reader)
            }

            fn schema() -> Json {
                let types = if $types.len() == 1 { json!("string") } else { json!($types) };
                json!({"type": types $(, "pattern": $pattern)?})
            }
        }
    )*};
}

const TEXT: &[&str] = &["string"];
const NUMBER: &[&str] = &["string", "number"];
const ANY_SCALAR: &[&str] = &["string", "number", "boolean"];

text_leaves! {
    AllowEntry: TEXT, FirstSeen;
    BranchPattern: TEXT, Sorted;
    ClusterWord: ANY_SCALAR, FirstSeen;
    CpuLimit: NUMBER, FirstSeen;
    DenyEntry: TEXT, Sorted;
    HeaderFormat: TEXT, FirstSeen;
    HeaderName: TEXT, FirstSeen;
    Host: TEXT, Sorted;
    HostGatewayEntry: TEXT, Sorted;
    ImageRef: TEXT, FirstSeen;
    Interval: TEXT, FirstSeen;
    MemorySize: NUMBER, FirstSeen;
    Mtu: NUMBER, FirstSeen;
    Name: TEXT, FirstSeen, "^[a-z0-9][a-z0-9-]*$";
    NoProxy: TEXT, Sorted;
    Package: TEXT, Sorted;
    PathSpec: TEXT, FirstSeen;
    Pattern: TEXT, Sorted;
    PidsLimit: NUMBER, FirstSeen;
    PortMapping: NUMBER, Sorted;
    QueryName: TEXT, FirstSeen;
    Repository: TEXT, Sorted;
    RequestHost: TEXT, Sorted;
    RequestPattern: TEXT, Sorted;
    RuntimeName: TEXT, FirstSeen, "^[A-Za-z0-9][A-Za-z0-9._-]*$";
    SubnetPool: TEXT, FirstSeen;
    SwapLimit: NUMBER, FirstSeen;
    Text: ANY_SCALAR, AsGiven;
    VariableName: TEXT, FirstSeen, "^[A-Za-z_][A-Za-z0-9_]*$";
    Version: NUMBER, FirstSeen;
}

impl Leaf for bool {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        match node {
            Value::BooleanLit(switch) => Some(switch.value),
            _ => reader.mismatch(node, "true or false", "write `true` or `false`, without quotes"),
        }
    }

    fn schema() -> Json {
        json!({"type": "boolean"})
    }
}

macro_rules! choice {
    ($name:ty: $($word:literal => $variant:ident),*) => {
        impl Leaf for $name {
            fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
                match node.as_string_lit().map(|text| text.value.trim()) {
                    $(Some($word) => Some(Self::$variant),)*
                    _ => {
                        let hint = format!("write {}", [$($word),*].map(|word| format!("`\"{word}\"`")).join(" or "));
                        reader.fail(node, format!("`{}` is not one of the choices", reader.written(node)), hint)
                    }
                }
            }

            fn schema() -> Json {
                json!({"enum": [$($word),*]})
            }
        }
    };
}

choice!(WorktreeLinks: "off" => Off, "ro" => ReadOnly, "rw" => ReadWrite);
choice!(BridgeNetfilterFix: "auto" => Auto, "off" => Off);

impl Leaf for Preset {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let name = Name::read(node, reader)?;
        if preset_names().contains(&name) {
            return Some(Self(name));
        }
        let hint = match closest(name.as_str(), preset_names()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "the presets are {}\nnone holds a package registry: `hole init` finds the ones that you use",
                preset_names().iter().join(", ")
            ),
        };
        reader.fail(node, format!("there is no preset `{name}`"), hint)
    }

    fn schema() -> Json {
        json!({"enum": preset_names()})
    }
}

fn optional<T: Leaf + Default>(property: Option<&&ObjectProp>, reader: &mut Reader) -> Option<T> {
    property.map_or_else(|| Some(T::default()), |property| reader.inside(property, T::read))
}

impl Leaf for Hook {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let Value::Object(object) = node else {
            let hint = format!(r#"write `{{ "script": {} }}`"#, reader.written(node));
            return reader.mismatch(node, "objects", hint);
        };
        match reader.fields(object, &["script"]).get("script") {
            Some(script) => Some(Self { script: reader.inside(script, PathSpec::read)? }),
            None => reader.fail(node, "the hook names no script", r#"write `{ "script": ".hole/setup.sh" }`"#),
        }
    }

    fn schema() -> Json {
        let script = ("script", "A path or a glob. Matches run in the order of their names.", PathSpec::schema());
        requiring("script", object_schema([script]))
    }
}

/// Where a mount goes, and its one switch: `"PATH"`, or `{ "path": "PATH", "SWITCH": true }`.
fn read_mount(node: &Value, what: &str, switch: &str, reader: &mut Reader) -> Option<(PathSpec, bool)> {
    let hint = format!(r#"write the path in the sandbox, or `{{ "path": "/libs/name", "{switch}": true }}`"#);
    let fields = match node {
        Value::StringLit(_) => return Some((PathSpec::read(node, reader)?, false)),
        Value::Object(object) => reader.fields(object, &["path", switch]),
        _ => return reader.mismatch(node, "text or an object", hint),
    };
    let is_on = optional(fields.get(switch), reader);
    match fields.get("path") {
        Some(path) => Some((reader.inside(path, PathSpec::read)?, is_on?)),
        None => reader.fail(node, format!("the {what} has no `path`"), hint),
    }
}

fn mount_schema(switch: &str, description: &str) -> Json {
    let path = ("path", "Where it appears in the sandbox.", PathSpec::schema());
    let object = object_schema([path, (switch, description, bool::schema())]);
    json!({"oneOf": [PathSpec::schema(), requiring("path", object)]})
}

impl Leaf for Library {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        read_mount(node, "library", "readwrite", reader).map(|(path, readwrite)| Self { path, readwrite })
    }

    fn schema() -> Json {
        mount_schema("readwrite", "Let the agent write to it. Default: false.")
    }
}

impl Leaf for Include {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        read_mount(node, "include", "docker", reader).map(|(path, docker)| Self { path, docker })
    }

    fn schema() -> Json {
        mount_schema("docker", "Let containers that the agent starts mount it too. Default: false.")
    }
}

/// The short form where it says all, so that both spellings have one digest.
impl Serialize for Include {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.docker { json!({"path": self.path, "docker": true}) } else { json!(self.path) }.serialize(serializer)
    }
}

impl Leaf for Secret {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let hint = r#"write `{ "hosts": ["api.example.com"], "header": "Authorization", "format": "Bearer {}" }`"#;
        let Value::Object(object) = node else {
            return reader.mismatch(node, "an object", format!("the value comes from the host's variable; {hint}"));
        };
        let fields = reader.fields(object, &["hosts", "header", "format", "query", "from"]);
        let format = optional(fields.get("format"), reader);
        let query = fields.get("query").and_then(|query| reader.inside(query, QueryName::read));
        let from = fields.get("from").and_then(|from| reader.inside(from, SecretSource::read));
        let header = fields.get("header").and_then(|header| reader.inside(header, read_headers));
        let header = Headers::or_default(header, query.as_ref());
        if header.names().is_empty() && query.is_none() {
            return reader.fail(node, "the secret has neither a header nor a query parameter", hint);
        }
        let is_empty = |property: &ObjectProp| property.value.as_array().is_some_and(|list| list.elements.is_empty());
        let Some(hosts) = fields.get("hosts").filter(|hosts| !is_empty(hosts)) else {
            return reader.fail(node, "the secret names no hosts", hint);
        };
        let hosts: Vec<Sourced<Host>> = reader.inside(hosts, Setting::read)?;
        for address in hosts.iter().filter(|host| matches!(host.value, Host::Network(_))) {
            let message = format!("a secret cannot be tied to the address `{address}`");
            reader.errors.push(Invalid::new(message, "write the name in the server's certificate").at(&address.origin));
        }
        let hosts = hosts.into_iter().map(|host| host.value).sorted().dedup().collect();
        Some(Self { hosts, header, format: format?, query, from })
    }

    fn schema() -> Json {
        let headers = json!({"oneOf": [HeaderName::schema(), <Vec<Sourced<HeaderName>>>::schema()]});
        let object = object_schema([
            ("hosts", "The hosts whose TLS requests get the secret.", <Vec<Sourced<Host>>>::schema()),
            (
                "header",
                "The header that carries it, or several. Default: Authorization, or with `query` none.",
                headers,
            ),
            ("query", "The query parameter that carries it.", QueryName::schema()),
            ("from", "Where the value comes from. Default: the host's variable.", SecretSource::schema()),
            ("format", "The header's value, with `{}` for the secret. Default: `{}`.", HeaderFormat::schema()),
        ]);
        requiring("hosts", object)
    }
}

fn read_headers(node: &Value, reader: &mut Reader) -> Option<Vec<HeaderName>> {
    let Value::Array(_) = node else { return Some(vec![HeaderName::read(node, reader)?]) };
    let names: Vec<Sourced<HeaderName>> = Setting::read(node, reader)?;
    Some(names.into_iter().map(|name| name.value).unique_by(|name| name.as_str().to_lowercase()).collect())
}

fn requiring(key: &str, mut object: Json) -> Json {
    object["required"] = json!([key]);
    object
}
