//! One agent's real tokens, and the placeholders that stand for them. None of this can be printed.
//!
//! A placeholder names a login and a kind of token, and stands for the latest such token. So a sandbox that has missed
//! another's refresh goes on, and never sends a spent token.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Flow;
use crate::hash::sha256;

/// The tokens are written over the older of these two files. A gateway cannot rename a file into place: the new one
/// would not be the user's. The first is also the lock, which a writer holds from its reading to its writing.
pub const SLOTS: [&str; 2] = ["even", "odd"];
const FORMAT: u32 = 1;
const MARK: &str = "hole-placeholder-login-";
const MOST_LOGINS: usize = 32;
/// Tokens that a login had before. They may still be good.
const MOST_RETIRED: usize = 6;
/// No server takes a longer one in a header, and every gateway has to read what a sandbox stores.
const LONGEST_TOKEN: usize = 64 << 10;
/// A shorter token could be a word of the text around it.
const SHORTEST_SOUGHT: usize = 12;
/// For so many seconds, a refresh also answers those who have not seen it.
const SHARED_FOR: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    Access,
    Refresh,
    Id,
    Key,
}

impl TokenKind {
    fn name(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Refresh => "refresh",
            Self::Id => "id",
            Self::Key => "key",
        }
    }
}

#[derive(Clone)]
pub struct Placeholder {
    pub login: String,
    /// So that an agent sees its token change.
    generation: u64,
    pub kind: TokenKind,
}

impl Placeholder {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplit_once(MARK)?.1.splitn(3, '-');
        let (login, generation, kind) = (parts.next()?, parts.next()?.parse().ok()?, parts.next()?);
        Some(Self { login: login.to_owned(), generation, kind: serde_json::from_value(kind.into()).ok()? })
    }
}

/// Where tokens were found.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// With the refresh token that was spent for them.
    Provider(Option<&'a Placeholder>),
    RealFile,
    Sandbox,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    format: u32,
    sequence: u64,
    /// The latest first.
    logins: Vec<Login>,
    /// For each login file, the hashes of its real form and of that with placeholders when they last agreed.
    pub(super) agreed: BTreeMap<String, [String; 2]>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Login {
    id: String,
    generation: u64,
    /// Then its tokens may be any text, such as a word that every answer has.
    is_from_sandbox: bool,
    current: BTreeMap<TokenKind, String>,
    retired: Vec<(TokenKind, String)>,
    /// The time of the last refresh, and the answer that the sandbox got.
    refreshed: Option<(u64, Value)>,
}

impl Login {
    fn all(&self) -> impl Iterator<Item = (TokenKind, &str)> {
        let retired = self.retired.iter().map(|(kind, token)| (kind, token));
        self.current.iter().chain(retired).map(|(kind, token)| (*kind, token.as_str()))
    }

    fn mark(&self, kind: TokenKind) -> String {
        format!("{MARK}{}-{}-{}", self.id, self.generation, kind.name())
    }

    fn hidden(&self, flow: &Flow, kind: TokenKind, token: &str) -> Vec<(String, String)> {
        let signature = jwt(token).map(|(_, signature)| (signature.to_owned(), self.mark(kind)));
        [(token.to_owned(), self.placeholder(flow, kind, token))].into_iter().chain(signature).collect()
    }

    fn placeholder(&self, flow: &Flow, kind: TokenKind, token: &str) -> String {
        let Some((mut claims, _)) = jwt(token) else {
            let prefix = flow.prefixes.iter().find(|prefix| token.starts_with(*prefix));
            return prefix.cloned().unwrap_or_default() + &self.mark(kind);
        };
        claims.retain(|name, _| flow.claims.contains(name));
        let [header, claims] = [r#"{"alg":"none","typ":"JWT"}"#.to_owned(), Value::from(claims).to_string()]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        format!("{header}.{claims}.{}", self.mark(kind))
    }
}

/// Its claims and its signature.
fn jwt(token: &str) -> Option<(Map<String, Value>, &str)> {
    let [_, claims, signature] = token.split('.').collect::<Vec<_>>().try_into().ok()?;
    Some((serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?).ok()?, signature))
}

impl Tokens {
    /// From the contents of `SLOTS`. One that was written half-way does not count.
    pub fn read(slots: &[Vec<u8>; 2]) -> Result<Self, &'static str> {
        let whole = slots.iter().filter_map(|bytes| {
            let mut lines = bytes.split(|byte| *byte == b'\n');
            let (text, sum) = (lines.next()?, lines.next()?);
            (sha256(text).as_bytes() == sum).then_some(text)
        });
        let read = whole.map(|text| serde_json::from_slice::<Self>(text).ok().filter(|it| it.format == FORMAT));
        let read: Vec<_> = read.collect::<Option<_>>().ok_or("a newer hole has written them")?;
        Ok(read.into_iter().max_by_key(|it| it.sequence).unwrap_or_default())
    }

    /// The place in `SLOTS` to write to, and what.
    pub fn next_write(&mut self) -> (usize, String) {
        (self.format, self.sequence) = (FORMAT, self.sequence + 1);
        let text = serde_json::to_string(self).expect("it holds nothing that JSON lacks");
        (usize::from(self.sequence % 2 == 1), format!("{text}\n{}\n", sha256(&text)))
    }

    pub fn is_empty(&self) -> bool {
        self.logins.is_empty()
    }

    pub fn forget_all(&mut self) {
        self.logins.clear();
    }

    /// Keys stay: an agent may hold them in other files than its login.
    pub(super) fn log_out(&mut self) {
        self.logins.retain(|login| login.current.keys().all(|kind| *kind == TokenKind::Key));
    }

    fn login(&self, placeholder: &Placeholder) -> Option<&Login> {
        self.logins.iter().find(|login| login.id == placeholder.login)
    }

    pub fn real(&self, placeholder: &Placeholder) -> Option<&str> {
        self.login(placeholder)?.current.get(&placeholder.kind).map(String::as_str)
    }

    /// By login: each text that must not reach the sandbox, with what it gets instead.
    pub fn hidden(&self, flow: &Flow) -> BTreeMap<String, Vec<(String, String)>> {
        let pairs = |login: &Login| login.all().flat_map(|(kind, token)| login.hidden(flow, kind, token)).collect();
        self.logins.iter().map(|login| (login.id.clone(), pairs(login))).collect()
    }

    /// What is kept out of an answer even if its request had no token.
    pub fn always_hidden(&self, flow: &Flow) -> Vec<(String, String)> {
        let logins = self.logins.iter().filter(|login| !login.is_from_sandbox);
        let pairs = logins.flat_map(|login| login.all().flat_map(|(kind, token)| login.hidden(flow, kind, token)));
        pairs.filter(|(token, _)| token.len() >= SHORTEST_SOUGHT).collect()
    }

    /// The answer to a refresh that has just been made, for one who does not know of it.
    pub fn missed_refresh(&self, placeholder: &Placeholder, now: u64) -> Option<&Value> {
        let login = self.login(placeholder).filter(|login| login.generation > placeholder.generation)?;
        login.refreshed.as_ref().filter(|(time, _)| now.abs_diff(*time) < SHARED_FOR).map(|(_, answer)| answer)
    }

    pub fn note_refresh(&mut self, placeholder: &Placeholder, now: u64, answer: &Value) {
        let login = self.logins.iter_mut().find(|login| login.id == placeholder.login);
        login.into_iter().for_each(|login| login.refreshed = Some((now, answer.clone())));
    }

    fn find(&self, token: &str) -> Option<(&Login, TokenKind)> {
        self.logins.iter().find_map(|login| Some((login, login.all().find(|it| it.1 == token)?.0)))
    }

    /// Keeps the tokens at these JSON pointers, and leaves placeholders. They join the login that was refreshed, or
    /// whose real refresh token is among them. A placeholder beside them proves nothing, since an agent can write that.
    pub(super) fn conceal(
        &mut self,
        flow: &Flow,
        json: &mut Value,
        places: &BTreeMap<String, TokenKind>,
        source: Source,
    ) {
        let renewed = if let Source::Provider(renewed) = source { renewed } else { None };
        let is_from_sandbox = matches!(source, Source::Sandbox);
        let longest = if is_from_sandbox { LONGEST_TOKEN } else { usize::MAX };
        let is_real = |text: &&str| (1..=longest).contains(&text.len()) && !text.contains("hole-placeholder-");
        let real = places.iter().filter_map(|(place, kind)| {
            Some((place, *kind, json.pointer(place)?.as_str().filter(is_real)?.to_owned()))
        });
        let real: Vec<_> = real.collect();
        let known = real.iter().filter_map(|it| self.find(&it.2)).find(|(_, kind)| *kind == TokenKind::Refresh);
        let owner = renewed.map(|it| it.login.clone()).or(known.map(|(login, _)| login.id.clone()));
        let new: Vec<_> = real.iter().filter(|it| self.find(&it.2).is_none()).collect();
        if let Some((_, _, first)) = new.first() {
            // Nobody can guess it who lacks the token, and it is the same if this has to be done again.
            let id = owner.unwrap_or_else(|| sha256(format!("{MARK}{first}"))[..32].to_owned());
            let at = self.logins.iter().position(|login| login.id == id);
            let mut login =
                at.map_or_else(|| Login { id, is_from_sandbox, ..Login::default() }, |at| self.logins.remove(at));
            (login.generation, login.refreshed) = (login.generation + 1, None);
            for (_, kind, token) in new {
                login.retired.splice(0..0, login.current.insert(*kind, token.clone()).map(|old| (*kind, old)));
            }
            login.retired.truncate(MOST_RETIRED);
            self.logins.insert(0, login);
        }
        let mut elsewhere = Vec::new();
        for (place, _, token) in &real {
            if let Some(((login, kind), value)) = self.find(token).zip(json.pointer_mut(place)) {
                *value = login.placeholder(flow, kind, token).into();
                elsewhere
                    .extend(login.hidden(flow, kind, token).into_iter().filter(|it| it.0.len() >= SHORTEST_SOUGHT));
            }
        }
        replace_in(json, &elsewhere);
        self.logins.truncate(MOST_LOGINS);
    }

    /// The reverse. `false` if a placeholder there stands for nothing any more.
    pub(super) fn reveal(&self, json: &mut Value, places: &BTreeMap<String, TokenKind>) -> bool {
        let mut is_whole = true;
        for place in places.keys() {
            let Some(value) = json.pointer_mut(place) else { continue };
            let Some(placeholder) = value.as_str().and_then(Placeholder::parse) else { continue };
            match self.real(&placeholder) {
                Some(token) => *value = token.into(),
                None => is_whole = false,
            }
        }
        is_whole
    }
}

fn replace_in(json: &mut Value, pairs: &[(String, String)]) {
    match json {
        Value::String(text) => {
            for (token, placeholder) in pairs {
                if text.contains(token) {
                    *text = text.replace(token, placeholder);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in(item, pairs)),
        Value::Object(fields) => fields.values_mut().for_each(|value| replace_in(value, pairs)),
        _ => {}
    }
}
