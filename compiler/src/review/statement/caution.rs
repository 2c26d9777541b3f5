//! Statements that mean more than they seem to.

use ipnet::Ipv4Net;

use super::{Kind, Terms};
use crate::matcher::{PRIVATE, SPECIAL};
use crate::value::Host;

const ANYONES: &str = "this opens hosts that anyone can own";
const REDIRECTS: &str = "this can redirect the agent's conversation";

/// The Public Suffix List has names below these, but not the names themselves.
const ABOVE_SUFFIXES: [&str; 14] = [
    "aliyuncs.com",
    "amazonaws.com",
    "azure.com",
    "cloudapp.azure.com",
    "cloudflarestorage.com",
    "core.windows.net",
    "digitaloceanspaces.com",
    "fastly.net",
    "googleusercontent.com",
    "linodeobjects.com",
    "oraclecloud.com",
    "r2.cloudflarestorage.com",
    "run.app",
    "windows.net",
];
/// Few organisations have more public addresses to themselves than this prefix gives. Clouds rent out such ranges.
const RENTED_PREFIX: u8 = 16;

/// A variable with one of these beginnings and one of these ends says where an agent finds its model.
const PROVIDERS: [&str; 12] = [
    "AIDER_",
    "ANTHROPIC_",
    "AWS_",
    "AZURE_",
    "CLAUDE_",
    "CODE_ASSIST_",
    "CODEX_",
    "GEMINI_",
    "GOOGLE_",
    "OLLAMA_",
    "OPENAI_",
    "OPENROUTER_",
];
const PLACES: [&str; 4] = ["_BASE_URL", "_API_BASE", "_ENDPOINT", "_BEDROCK_RUNTIME"];
const SWITCHES: [&str; 10] = [
    "ALL_PROXY",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "OLLAMA_HOST",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_CONTENT",
];
const ARGUMENTS: [&str; 4] = ["base_url", "baseurl", "api_base", "model_provider"];

pub(super) fn of(kind: Kind, subject: &str, terms: &Terms) -> Option<&'static str> {
    match (kind, terms) {
        (Kind::Allow, _) if subject.contains(['*', '/']) => is_anyones(&subject.parse().ok()?).then_some(ANYONES),
        (Kind::Environment, _) => {
            let name = subject.to_uppercase();
            let is_place =
                PROVIDERS.iter().any(|it| name.starts_with(it)) && PLACES.iter().any(|it| name.ends_with(it));
            (is_place || SWITCHES.contains(&name.as_str())).then_some(REDIRECTS)
        }
        (Kind::Arguments, Terms::Value(words)) => {
            let words = words.to_lowercase().replace('-', "_");
            ARGUMENTS.iter().any(|it| words.contains(it)).then_some(REDIRECTS)
        }
        _ => None,
    }
}

fn is_anyones(host: &Host) -> bool {
    match host {
        Host::Exact(_) => false,
        Host::Wildcard(name) => {
            let below = format!("x.{name}");
            let suffix = psl::suffix(below.as_bytes()).filter(|suffix| suffix.is_known());
            suffix.is_some_and(|it| it.as_bytes().len() >= name.as_str().len())
                || ABOVE_SUFFIXES.contains(&name.as_str())
        }
        Host::Network(range) => {
            let is_inside = |ranges: &[Ipv4Net]| ranges.iter().any(|it| it.contains(range));
            range.prefix_len() <= RENTED_PREFIX && !is_inside(&PRIVATE) && !is_inside(&SPECIAL)
        }
    }
}
