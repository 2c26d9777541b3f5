//! Where in a request a placeholder becomes its token, and where in an answer a token becomes a placeholder.

use serde_json::Value;

use super::flow::{Call, Flow, refused};
use super::form::Form;
use super::tokens::{Placeholder, Source, TokenKind, Tokens};
use crate::matcher::Refused;
use crate::value::HostName;

/// Those of OAuth's answer.
const TOKEN_FIELDS: [(&str, TokenKind); 3] =
    [("access_token", TokenKind::Access), ("refresh_token", TokenKind::Refresh), ("id_token", TokenKind::Id)];
/// All that goes along with a real token. Any other field might have the provider send it elsewhere, or respell it.
const COMPANIONS: [&str; 7] =
    ["grant_type", "client_id", "client_secret", "scope", "token_type_hint", "requested_token", "subject_token_type"];
/// These trade a credential that the sandbox holds anyway, such as a service account's key. They are not a login.
const TRADES: [&str; 4] = [
    "refresh_token",
    "client_credentials",
    "urn:ietf:params:oauth:grant-type:jwt-bearer",
    "urn:ietf:params:oauth:grant-type:token-exchange",
];

impl Flow {
    /// The field of a request to the token or revocation endpoint whose placeholder is to be swapped, if any.
    pub fn field_to_swap<'a>(&'a self, name: &HostName, call: Call, form: &Form) -> Option<(&'a str, Placeholder)> {
        let holding = |field: &'a str, kinds: &[TokenKind]| {
            Some((field, Placeholder::parse(form.text(field)?).filter(|it| kinds.contains(&it.kind))?))
        };
        match call {
            Call::Revocation => holding("token", &[TokenKind::Refresh, TokenKind::Access]),
            _ if *name != self.token_endpoint.host => None,
            _ if form.text("grant_type") == Some("refresh_token") => holding("refresh_token", &[TokenKind::Refresh]),
            _ if form.text("grant_type") == Some(TRADES[3]) => {
                self.mints.iter().find_map(|mint| holding(mint.takes.as_ref()?, &[TokenKind::Id]))
            }
            _ => None,
        }
    }

    /// With a real token in that field, and only what is known to be harmless beside it.
    pub fn swapped(&self, form: &Form, field: &str, token: &str) -> Form {
        let mut form = form.clone();
        form.fields.retain(|name, value| COMPANIONS.contains(&name.as_str()) && value.is_string());
        form.fields.insert(field.to_owned(), token.into());
        form
    }

    /// Whether a request with no placeholder may be this agent's login. In doubt it is.
    pub fn may_log_in(&self, form: &Form, names_client_elsewhere: bool) -> bool {
        let is_trade = form.text("grant_type").is_some_and(|grant| TRADES.contains(&grant));
        let is_another = |(ours, given): (&String, &str)| {
            !names_client_elsewhere && !given.is_empty() && !given.to_lowercase().contains(&ours.to_lowercase())
        };
        (!is_trade || form.fields.keys().any(|name| name.contains("code")))
            && !self.client.as_ref().zip(form.text("client_id")).is_some_and(is_another)
    }

    /// The real value for one of `headers`: a placeholder, alone or after `Bearer`.
    pub fn credential(&self, sent: &str, tokens: &Tokens) -> Option<(String, Placeholder)> {
        let (scheme, word) = sent.split_at(sent.rfind(' ').map_or(0, |at| at + 1));
        let placeholder =
            Placeholder::parse(word).filter(|it| matches!(it.kind, TokenKind::Access | TokenKind::Key))?;
        let token =
            tokens.real(&placeholder).filter(|_| scheme.is_empty() || scheme.eq_ignore_ascii_case("bearer "))?;
        Some((format!("{scheme}{token}"), placeholder))
    }

    /// Keeps the tokens of an answer, and leaves placeholders in it. `renewed` is the refresh token that was spent.
    pub fn conceal_answer(
        &self,
        answer: &mut Value,
        key_field: Option<&str>,
        renewed: Option<&Placeholder>,
        tokens: &mut Tokens,
    ) {
        let kind_of = |name: &str| match TOKEN_FIELDS.iter().find(|it| it.0 == name) {
            _ if key_field == Some(name) => Some(TokenKind::Key),
            Some((_, kind)) => Some(*kind),
            None => None,
        };
        let Some(fields) = answer.as_object_mut() else { return };
        // The agent cannot be known to need a credential that its flow does not name.
        let is_credential = |name: &str| name.ends_with("_token") || name.ends_with("_secret") || name == "api_key";
        fields.retain(|name, _| kind_of(name).is_some() || !is_credential(name));
        let places = fields.keys().filter_map(|name| Some((format!("/{name}"), kind_of(name)?))).collect();
        tokens.conceal(self, answer, &places, Source::Provider(renewed));
    }

    /// Refuses an answer that gives tokens where the flow expects none.
    pub fn check_answer(&self, body: &[u8]) -> Result<(), Refused> {
        let mut names = TOKEN_FIELDS.iter().map(|it| it.0).chain(self.mints.iter().map(|mint| mint.gives.as_str()));
        let form = Form::read(body).unwrap_or_default();
        match names.find(|name| form.text(name).is_some_and(|it| !it.is_empty() && Placeholder::parse(it).is_none())) {
            Some(name) => Err(refused(format_args!("the answer is withheld, since its `{name}` must stay outside"))),
            None => Ok(()),
        }
    }
}
