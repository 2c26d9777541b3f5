//! Git's config files, key by key: which of the agent's changes are harmless, and how the rest meet the host's.
//!
//! Nothing that is read here reaches the host unseen. A harmless key is written anew, from its checked value.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Section {
    name: String,
    sub: Option<String>,
}

type Key = (Section, String);
/// A key that stands alone has no value.
type Values = Vec<Option<String>>;

struct Config<'a> {
    text: &'a str,
    /// Each with the bytes that spell it, its line's end included.
    entries: Vec<(Key, Option<String>, Range<usize>)>,
    headers: Vec<(Section, Range<usize>)>,
    comments: Vec<&'a str>,
}

/// The three versions of a file of which the agent has its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Versions {
    /// What the agent's changes start from.
    pub base: String,
    pub ours: String,
    pub host: String,
}

impl Versions {
    /// Gives the host the agent's harmless changes, and the agent the host's changes. `None` if one is no config file.
    pub fn settled(&self) -> Option<Self> {
        let [base, ours, host] = [&self.base, &self.ours, &self.host].map(|text| Some(Config::parse(text)?.values()));
        let (base, ours, host) = (base?, ours?, host?);
        let (by_agent, by_host) = (differing(&base, &ours), differing(&base, &host));
        // `git init` writes this key after those that say how the repository is stored.
        let is_new = !host.contains_key(&(Section { name: "core".into(), sub: None }, "bare".into()));
        let is_harmless = |key: &&Key| {
            let mut values = [&base, &ours].into_iter().flat_map(|side| side.get(*key).into_iter().flatten());
            !by_host.contains(*key) && values.all(|value| is_harmless(key, value.as_deref(), is_new))
        };
        let new_host = edit(&self.host, by_agent.iter().filter(is_harmless), &ours)?;
        let new_ours = edit(&self.ours, by_host.difference(&by_agent), &host)?;
        // Where both changed a key, the base stays, so that the conflict is still known.
        let conflicts = by_agent.intersection(&by_host).filter(|key| ours.get(*key) != host.get(*key));
        Some(Self { base: edit(&new_host, conflicts, &base)?, ours: new_ours, host: new_host })
    }

    /// Whether the agent's says nothing that the host's does not.
    pub fn agree(&self) -> bool {
        let both = Config::parse(&self.ours).zip(Config::parse(&self.host));
        both.is_some_and(|(ours, host)| {
            ours.values() == host.values() && ours.comments.iter().all(|it| host.comments.contains(it))
        })
    }

    /// The host's file with all of the agent's changes, or else the keys that both have changed.
    pub fn merged(&self) -> Result<String, Vec<String>> {
        if self.base == self.host {
            return Ok(self.ours.clone());
        }
        let [base, ours, host] = [&self.base, &self.ours, &self.host].map(|text| Some(Config::parse(text)?.values()));
        let ((base, ours), host) = base.zip(ours).zip(host).ok_or_else(Vec::new)?;
        let (by_agent, by_host) = (differing(&base, &ours), differing(&base, &host));
        let conflicts = by_agent.intersection(&by_host).filter(|key| ours.get(*key) != host.get(*key));
        let spelled = |(section, name): &Key| [&section.name].into_iter().chain(&section.sub).chain([name]).join(".");
        match conflicts.map(spelled).collect_vec() {
            none if none.is_empty() => edit(&self.host, by_agent.iter(), &ours).ok_or(none),
            keys => Err(keys),
        }
    }
}

/// Whether a file holds nothing but what git writes by itself.
pub fn is_all_harmless(text: &str) -> bool {
    Config::parse(text)
        .is_some_and(|it| it.entries.iter().all(|(key, value, _)| is_harmless(key, value.as_deref(), true)))
}

/// None of these names a program, a path or a server. `is_new`: the repository is being made.
fn is_harmless((section, name): &Key, value: Option<&str>, is_new: bool) -> bool {
    let is_spelled_with = |text: &str, marks: &str| {
        let is_plain = text.chars().all(|it| it.is_alphanumeric() || marks.contains(it));
        is_plain && !text.is_empty() && !text.starts_with('-') && !text.contains("..")
    };
    let is_ref = |text: &str| is_spelled_with(text, "._-/+@#=,");
    let (Some(value), true) = (value, section.sub.as_deref().is_none_or(is_ref)) else { return false };
    let is_switch = matches!(value, "true" | "false");
    match (&*section.name, section.sub.as_deref(), &**name) {
        // Git takes a remote that it does not know for a path, and this one would lie in the project.
        ("branch", Some(_), "remote" | "pushremote") => matches!(value, "origin" | "upstream" | "."),
        ("branch", Some(_), "merge") => value.starts_with("refs/") && is_ref(value),
        ("branch", Some(_), "rebase") | ("submodule", Some(_), "active") => is_switch,
        ("branch", Some(_), "vscode-merge-base") => is_ref(value),
        ("core", None, "filemode" | "logallrefupdates" | "ignorecase" | "symlinks" | "precomposeunicode") => is_switch,
        ("core", None, "bare") => is_switch && is_new,
        ("core", None, "repositoryformatversion") => matches!(value, "0" | "1") && is_new,
        ("extensions", None, "objectformat" | "refstorage") => is_spelled_with(value, "") && is_new,
        ("lfs", None, "repositoryformatversion") => value == "0",
        _ => false,
    }
}

fn differing(a: &BTreeMap<Key, Values>, b: &BTreeMap<Key, Values>) -> BTreeSet<Key> {
    a.keys().chain(b.keys()).filter(|key| a.get(*key) != b.get(*key)).cloned().collect()
}

/// `text` with these keys as they are in `wanted`. All else in it stays as it is written.
fn edit<'a>(text: &str, keys: impl Iterator<Item = &'a Key>, wanted: &BTreeMap<Key, Values>) -> Option<String> {
    let (config, keys): (_, BTreeSet<_>) = (Config::parse(text)?, keys.collect());
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let (mut ends, mut in_use) = (BTreeMap::new(), BTreeSet::new());
    ends.extend(config.headers.iter().map(|(section, at)| (section, at.end)));
    for (key, _, at) in &config.entries {
        ends.entry(&key.0).and_modify(|end| *end = at.end.max(*end));
        if keys.contains(key) {
            edits.push((at.clone(), String::new()))
        } else {
            in_use.insert(&key.0);
        }
    }
    let mut appended = String::new();
    for (section, keys) in &keys.iter().chunk_by(|key| &key.0) {
        let lines =
            keys.flat_map(|key| wanted.get(*key).into_iter().flatten().map(|value| line(&key.1, value))).join("");
        match ends.get(section) {
            _ if lines.is_empty() && !in_use.contains(section) => {
                let headers = config.headers.iter().filter(|(other, _)| other == section);
                edits.extend(headers.map(|(_, at)| (at.clone(), String::new())));
            }
            Some(&end) => {
                edits.push((end..end, if text[..end].ends_with('\n') { lines } else { format!("\n{lines}") }))
            }
            None => appended += &(header(section) + &lines),
        }
    }
    edits.sort_by_key(|(at, _)| (at.start, at.end));
    let (mut edited, mut done) = (String::new(), 0);
    for (at, new) in edits {
        edited += &text[done..at.start];
        edited += &new;
        done = at.end;
    }
    edited += &text[done..];
    if !appended.is_empty() && !edited.is_empty() && !edited.ends_with('\n') {
        edited.push('\n');
    }
    Some(edited + &appended)
}

fn header(Section { name, sub }: &Section) -> String {
    sub.as_ref().map_or(format!("[{name}]\n"), |sub| format!("[{name} \"{}\"]\n", escaped(sub)))
}

fn line(name: &str, value: &Option<String>) -> String {
    let Some(value) = value else { return format!("\t{name}\n") };
    let quote = if value.trim() != value || value.contains(['#', ';', '\r']) { "\"" } else { "" };
    let value = escaped(value).replace('\n', "\\n").replace('\t', "\\t").replace('\u{8}', "\\b");
    format!("\t{name} = {quote}{value}{quote}\n")
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

impl<'a> Config<'a> {
    fn values(&self) -> BTreeMap<Key, Values> {
        let mut values = BTreeMap::<_, Values>::new();
        self.entries.iter().for_each(|(key, value, _)| values.entry(key.clone()).or_default().push(value.clone()));
        values
    }

    fn parse(text: &'a str) -> Option<Self> {
        let mut config = Self { text, entries: Vec::new(), headers: Vec::new(), comments: Vec::new() };
        let mut rest = text.trim_start_matches('\u{feff}');
        while !rest.is_empty() {
            let start = text.len() - rest.len();
            rest = rest.trim_start_matches([' ', '\t', '\r']);
            if let Some(inside) = rest.strip_prefix('[') {
                let section;
                (section, rest) = Self::section(inside)?;
                rest = config.line_end(rest).unwrap_or(rest);
                config.headers.push((section, start..text.len() - rest.len()));
            } else if let Some(next) = config.line_end(rest) {
                rest = next;
            } else {
                let (name, after) =
                    rest.split_at(rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '-').unwrap_or(rest.len()));
                let (value, after) = match after.trim_start_matches([' ', '\t']).strip_prefix('=') {
                    Some(value) => Self::value(value).map(|(value, after)| (Some(value), after))?,
                    None => (None, after),
                };
                rest = config.line_end(after).filter(|_| name.starts_with(|it: char| it.is_ascii_alphabetic()))?;
                let key = (config.headers.last()?.0.clone(), name.to_ascii_lowercase());
                config.entries.push((key, value, start..config.text.len() - rest.len()));
            }
        }
        Some(config)
    }

    /// What follows this line, if only a comment is left of it.
    fn line_end(&mut self, rest: &'a str) -> Option<&'a str> {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        let line = line.trim_matches([' ', '\t', '\r']);
        self.comments.extend(line.starts_with(['#', ';']).then_some(line));
        (line.is_empty() || line.starts_with(['#', ';'])).then_some(next)
    }

    fn section(text: &str) -> Option<(Section, &str)> {
        let (name, rest) = text.split_at(text.find(|it: char| !it.is_ascii_alphanumeric() && !"-.".contains(it))?);
        let name = name.to_ascii_lowercase();
        if let Some(rest) = rest.strip_prefix(']') {
            let (name, sub) = name.split_once('.').map_or((&*name, None), |(name, sub)| (name, Some(sub.to_owned())));
            return Some((Section { name: name.to_owned(), sub }, rest));
        }
        let (mut letters, mut sub) = (rest.trim_start_matches([' ', '\t']).strip_prefix('"')?.chars(), String::new());
        loop {
            match letters.next().filter(|it| *it != '\n')? {
                '"' => return Some((Section { name, sub: Some(sub) }, letters.as_str().strip_prefix(']')?)),
                '\\' => sub.push(letters.next().filter(|it| *it != '\n')?),
                letter => sub.push(letter),
            }
        }
    }

    fn value(text: &str) -> Option<(String, &str)> {
        let (mut letters, mut value, mut is_quoted, mut kept) = (text.chars(), String::new(), false, 0);
        loop {
            let rest = letters.as_str();
            match letters.next() {
                None | Some('\n') if is_quoted => return None,
                None | Some('\n' | '#' | ';') if !is_quoted => return Some((value[..kept].to_owned(), rest)),
                Some(' ' | '\t' | '\r') if !is_quoted && value.is_empty() => {}
                Some(space @ (' ' | '\t' | '\r')) if !is_quoted => {
                    value.push(space);
                    continue;
                }
                Some('"') => is_quoted = !is_quoted,
                Some('\\') => match letters.next()? {
                    '\n' => {}
                    'n' => value.push('\n'),
                    't' => value.push('\t'),
                    'b' => value.push('\u{8}'),
                    letter @ ('\\' | '"') => value.push(letter),
                    _ => return None,
                },
                letter => value.extend(letter),
            }
            kept = value.len();
        }
    }
}
