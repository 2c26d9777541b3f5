//! The body of a request for tokens. It is written anew before it goes on, so the provider reads what was judged.

use serde_json::{Map, Value};
use url::form_urlencoded;

#[derive(Clone, Default)]
pub struct Form {
    pub(super) fields: Map<String, Value>,
    is_json: bool,
}

impl Form {
    /// A JSON object, or else URL-encoded fields. Of two with one name, the last counts.
    pub fn read(body: &[u8]) -> Option<Self> {
        let is_json = body.trim_ascii_start().starts_with(b"{");
        let fields = match is_json {
            true => serde_json::from_slice(body).ok()?,
            false => form_urlencoded::parse(body).map(|(name, value)| (name.into_owned(), value.into())).collect(),
        };
        Some(Self { fields, is_json })
    }

    /// Some servers take `Grant_Type` or `grant.type` for `grant_type`.
    pub fn has_plain_names(&self) -> bool {
        self.fields.keys().all(|name| name.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '_')))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.as_str()
    }

    /// Its content type and its text.
    pub fn written(&self) -> (&'static str, String) {
        if self.is_json {
            return ("application/json", Value::from(self.fields.clone()).to_string());
        }
        let pairs = self.fields.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
        (
            "application/x-www-form-urlencoded",
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(),
        )
    }
}
