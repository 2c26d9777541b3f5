//! The settings that restrict requests, that say where a secret comes from, and that name a proxy.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jsonc_parser::ast::Value;
use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::reader::Reader;
use super::setting::{Leaf, Setting, object_schema};
use crate::diagnostic::Sourced;
use crate::value::{BranchPattern, Host, Interval, Invalid, PathSpec, ProxyUrl, Repository, RequestPattern, Text};

/// What each layer of the settings says, kept apart: all of it holds, so that no layer can loosen another.
///
/// A layer that says nothing has its place too, so the Nth of `network.requests` goes with the Nth of
/// `git.repositories`. Only a manifest has more than one in a file, as a list.
#[derive(Clone, Debug)]
pub struct Layered<K, V>(pub Vec<BTreeMap<K, Sourced<V>>>);

impl<K, V> Default for Layered<K, V> {
    fn default() -> Self {
        Self(vec![BTreeMap::new()])
    }
}

impl<K, V> Setting for Layered<K, V>
where
    BTreeMap<K, Sourced<V>>: Setting,
{
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        match node {
            Value::Array(list) if !reader.has_lines => {
                list.elements.iter().map(|it| Setting::read(it, reader)).collect()
            }
            _ => Setting::read(node, reader).map(|layer| vec![layer]),
        }
        .map(Self)
    }

    fn absorb(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    fn to_canonical(&self) -> Option<Json> {
        let mut layers = self.0.iter().map(Setting::to_canonical).collect_vec();
        match layers.len() {
            _ if layers.iter().all(Option::is_none) => None,
            1 => layers.remove(0),
            _ => Some(layers.into_iter().map(|layer| layer.unwrap_or(json!({}))).collect()),
        }
    }

    fn schema() -> Json {
        <BTreeMap<K, Sourced<V>>>::schema()
    }
}

/// Drops the layers that say nothing, or nothing new, in both keys at once.
pub(super) fn settle_layers(Layered(requests): &mut RequestLayers, Layered(repositories): &mut RepositoryLayers) {
    let pairs = requests.drain(..).zip_longest(repositories.drain(..)).map(|pair| pair.or_default());
    let pairs = pairs.filter(|(requests, repositories)| !requests.is_empty() || !repositories.is_empty());
    let kept = pairs.unique_by(|it| json!([it.0.to_canonical(), it.1.to_canonical()]).to_string()).unzip();
    (*requests, *repositories) = kept;
}

fn read_set<T: Leaf + Ord + Clone + Serialize>(node: &Value, reader: &mut Reader) -> Option<BTreeSet<T>> {
    Some(<Vec<Sourced<T>>>::read(node, reader)?.into_iter().map(|it| it.value).collect())
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Requests(pub BTreeSet<RequestPattern>);

impl Leaf for Requests {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        read_set(node, reader).map(Self)
    }

    fn schema() -> Json {
        <Vec<Sourced<RequestPattern>>>::schema()
    }
}

/// A name or a wildcard: a request names no address that could be checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestHost(pub Host);

impl std::str::FromStr for RequestHost {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let hint = "write the server's name alone, such as `api.example.com`; the rules hold on ports 80 and 443";
        match text.parse() {
            Err(invalid) if !text.contains([':', '/']) => Err(invalid),
            Ok(host @ (Host::Exact(_) | Host::Wildcard(_))) => Ok(Self(host)),
            _ => Err(Invalid::new(format!("requests cannot be limited for `{text}`"), hint)),
        }
    }
}

impl std::fmt::Display for RequestHost {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

pub type RequestLayers = Layered<RequestHost, Requests>;
pub type RepositoryLayers = Layered<Repository, Access>;

/// What git may do with a repository, beside fetching it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Access {
    pub push: BTreeSet<BranchPattern>,
}

impl Leaf for Access {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let Value::Object(object) = node else {
            return reader.mismatch(node, "an object", r#"write `{}` to fetch only, or `{ "push": ["agent/*"] }`"#);
        };
        let push = reader.fields(object, &["push"]).get("push").map(|push| reader.inside(push, read_set));
        Some(Self { push: push.unwrap_or(Some(BTreeSet::new()))? })
    }

    fn schema() -> Json {
        let branches = <Vec<Sourced<BranchPattern>>>::schema();
        object_schema([("push", "The branches that may be pushed to, such as `agent/*`. Default: none.", branches)])
    }
}

/// Where a secret's value comes from, in place of the host's variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SecretSource {
    #[serde(flatten)]
    pub place: SecretPlace,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Interval>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretPlace {
    Command(Vec<Text>),
    File(PathSpec),
}

impl Leaf for SecretSource {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let hint = r#"write `{ "command": ["op", "read", "op://vault/item/key"] }` or `{ "file": "~/.token" }`"#;
        let Value::Object(object) = node else { return reader.mismatch(node, "an object", hint) };
        let fields = reader.fields(object, &["command", "file", "refresh"]);
        let refresh = fields.get("refresh").and_then(|it| reader.inside(it, Interval::read));
        let place = match (fields.get("command"), fields.get("file")) {
            (Some(command), None) if command.value.as_array().is_some_and(|it| !it.elements.is_empty()) => {
                let words = reader.inside(command, <Vec<Sourced<Text>>>::read)?;
                SecretPlace::Command(words.into_iter().map(|word| word.value).collect())
            }
            (Some(command), None) => return reader.fail(&command.value, "`command` takes a list of words", hint),
            (None, Some(file)) => SecretPlace::File(reader.inside(file, PathSpec::read)?),
            _ => return reader.fail(node, "`from` takes either `command` or `file`", hint),
        };
        Some(Self { place, refresh })
    }

    fn schema() -> Json {
        object_schema([
            ("command", "A program that prints the value, with its arguments.", <Vec<Sourced<Text>>>::schema()),
            ("file", "A file that holds the value.", PathSpec::schema()),
            ("refresh", "How often to get it again, such as `30m`. Default: never.", Interval::schema()),
        ])
    }
}

/// `None` for no proxy, whatever the host's variables say.
#[derive(Clone, Debug, PartialEq)]
pub struct Proxy(pub Option<Text>);

impl Leaf for Proxy {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let url = match node {
            Value::BooleanLit(switch) if !switch.value => return Some(Self(None)),
            Value::StringLit(_) => Text::read(node, reader)?,
            _ => return reader.mismatch(node, "a URL or false", "write `\"http://proxy.example.com:3128\"`"),
        };
        if url.variables().is_empty() {
            reader.parse::<ProxyUrl>(node, &url.as_str().replace("${$}", "$"))?;
        }
        Some(Self(Some(url)))
    }

    fn schema() -> Json {
        json!({"oneOf": [{"type": "string"}, {"enum": [false]}]})
    }
}

impl Serialize for Proxy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().map_or(json!(false), |url| json!(url)).serialize(serializer)
    }
}
