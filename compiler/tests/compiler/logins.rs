//! Tokens and their placeholders: in requests, in answers and in stored logins.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hole_compiler::matcher::login::{Call, Fields, Flow, Form, LoginFile, Placeholder, Reconciled, Tokens};
use hole_compiler::review::explain::explain_request;
use serde_json::{Value, json};

use crate::support::bundle;

fn flow(agent: &str) -> Flow {
    bundle("{}").sandbox().egress.matcher.logins[agent].clone()
}

fn form(text: &str) -> Form {
    Form::read(text.as_bytes()).unwrap()
}

fn placeholder(value: &Value) -> Placeholder {
    Placeholder::parse(value.as_str().unwrap()).unwrap()
}

fn issued(flow: &Flow, number: u8, renewed: Option<&Placeholder>, tokens: &mut Tokens) -> Value {
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("real-{kind}-token-{number}"));
    let mut answer = json!({"access_token": access, "refresh_token": refresh, "more": {"again": format!("<{access}>")},
        "session_token": "real-other", "expires_in": 60});
    flow.conceal_answer(&mut answer, None, renewed, tokens);
    assert!(!answer.to_string().contains("real-") && answer["expires_in"] == 60, "{answer}");
    answer
}

#[test]
fn only_the_plain_spelling_of_an_endpoint_is_one() {
    let (flow, host) = (flow("codex"), "auth.openai.com".parse().unwrap());
    assert_eq!(flow.call(&host, "POST", "/oauth/token", None), Call::Token);
    assert_eq!(flow.call(&"chatgpt.com".parse().unwrap(), "POST", "/oauth/token", None), Call::Token);
    assert_eq!(flow.call(&host, "POST", "/api/accounts/deviceauth/token", None), Call::Other);
    assert_eq!(flow.call(&host, "GET", "/oauth/token", None), Call::Lookalike);
    assert_eq!(flow.call(&host, "POST", "/oauth/token", Some("alt=xml")), Call::Lookalike);
    let paths = "/oauth/token/ //oauth/token /OAuth/Token /oauth/%74oken /oauth%2Ftoken /oauth/%2574oken \
                 /x/../oauth/./token /oauth/token;a /oauth/token.json /oauth\\token /oauth/token%20 /oauth/token%00x";
    for path in paths.split_whitespace() {
        assert_eq!(flow.call(&host, "POST", path, None), Call::Lookalike, "{path}");
    }
    let bundle = bundle("{}");
    let explain = |url| explain_request(&bundle.sandbox().egress, "POST", url).unwrap();
    assert!(explain("https://auth.openai.com/oauth/token").to_string().contains("placeholders of codex's login"));
    assert!(!explain("https://auth.openai.com/oauth/token/").allowed);
}

#[test]
fn each_kind_of_token_goes_to_its_own_place_and_no_other() {
    let (flow, mut tokens, host) = (flow("codex"), Tokens::default(), "auth.openai.com".parse().unwrap());
    let answer = issued(&flow, 1, None, &mut tokens);
    let [access, refresh] = ["access_token", "refresh_token"].map(|name| answer[name].as_str().unwrap());
    let header = |sent: String| flow.credential(&sent, &tokens).map(|it| it.0);
    assert_eq!(header(format!("Bearer {access}")).unwrap(), "Bearer real-access-token-1");
    for sent in [format!("Bearer {refresh}"), format!("Basic {access}"), format!("Bearer x {access}")] {
        assert_eq!(header(sent), None);
    }
    let field = |text: String| flow.field_to_swap(&host, Call::Token, &form(&text)).map(|it| it.0);
    let refreshing = format!("grant_type=refresh_token&refresh_token={refresh}&scope={refresh}&redirect_uri=x");
    assert_eq!(field(refreshing.clone()), Some("refresh_token"));
    assert_eq!(
        flow.swapped(&form(&refreshing), "refresh_token", "real")
            .written()
            .1
            .split('&')
            .collect::<std::collections::BTreeSet<_>>(),
        ["grant_type=refresh_token", "refresh_token=real", &format!("scope={refresh}")].into()
    );
    assert_eq!(field(format!("{refreshing}&grant_type=password")), None);
    assert_eq!(field(format!("grant_type=refresh_token&refresh_token={access}")), None);
    let exchange = "grant_type=urn:ietf:params:oauth:grant-type:token-exchange";
    assert_eq!(field(format!("{exchange}&subject_token={refresh}")), None);
    assert!(flow.field_to_swap(&"chatgpt.com".parse().unwrap(), Call::Token, &form(&refreshing)).is_none());
}

#[test]
fn what_is_plainly_another_programs_is_no_login() {
    let flow = flow("gemini");
    for (text, is_login) in [
        ("grant_type=authorization_code&client_id=681255809395-x&code=c", true),
        ("grant_type=authorization_code&code=c", true),
        ("grant_type=new&client_id=681255809395-x", true),
        ("grant_type=refresh_token&code=c", true),
        ("grant_type=authorization_code&client_id=gcloud&code=c", false),
        ("grant_type=refresh_token&client_id=681255809395-x&refresh_token=own", false),
        ("grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=a", false),
    ] {
        assert_eq!(flow.may_log_in(&form(text), false), is_login, "{text}");
    }
    assert!(flow.may_log_in(&form("client_id=gcloud&code=c"), true));
    assert!(!form("Grant_Type=a").has_plain_names());
    assert!(flow.check_answer(br#"{"input": {"access_token": "a model's words"}}"#).is_ok());
    assert!(flow.check_answer(br#" {"access\u005ftoken": "t"}"#).is_err() && flow.check_answer(b"id_token=t").is_err());
}

#[test]
fn a_placeholder_keeps_the_declared_claims_and_follows_a_refresh() {
    let (flow, mut tokens) = (flow("codex"), Tokens::default());
    let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 7, "session": "s"}"#);
    let mut answer = json!({"id_token": format!("e30.{claims}.the-real-signature")});
    flow.conceal_answer(&mut answer, None, None, &mut tokens);
    let parts: Vec<_> = answer["id_token"].as_str().unwrap().split('.').collect();
    assert_eq!(BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap(), br#"{"exp":7}"#);
    assert!(parts[2].starts_with("hole-placeholder"));

    let first = issued(&flow, 1, None, &mut tokens);
    let old = placeholder(&first["refresh_token"]);
    let second = issued(&flow, 2, Some(&old), &mut tokens);
    tokens.note_refresh(&old, 1000, &second);
    assert_ne!(first["access_token"], second["access_token"]);
    assert_eq!(tokens.real(&old), Some("real-refresh-token-2"));
    assert_eq!(tokens.missed_refresh(&old, 1010), Some(&second));
    assert_eq!(tokens.missed_refresh(&old, 2000), None);
    assert_eq!(tokens.missed_refresh(&placeholder(&second["refresh_token"]), 1010), None);
}

#[test]
fn tokens_that_were_written_half_way_leave_the_earlier_ones() {
    let (flow, mut tokens, mut slots) = (flow("claude"), Tokens::default(), [Vec::new(), Vec::new()]);
    for number in 1..4 {
        let before = Tokens::read(&slots).unwrap();
        issued(&flow, number, None, &mut tokens);
        let (slot, text) = tokens.next_write();
        for length in 0..text.len() - 1 {
            let mut torn = slots.clone();
            torn[slot] = [&text.as_bytes()[..length], slots[slot].get(length..).unwrap_or_default()].concat();
            assert!(Tokens::read(&torn).unwrap() == before, "{length}");
        }
        slots[slot] = text.into();
        assert!(Tokens::read(&slots).unwrap() == tokens);
    }
}

/// The two forms of one file, as the runner keeps them.
#[derive(Clone, Default)]
struct Disk {
    tokens: Tokens,
    real: Option<String>,
    masked: Option<String>,
}

impl Disk {
    /// Does only the first `steps` of its four writes.
    fn reconcile(&mut self, flow: &Flow, is_masked_newer: bool, steps: usize) {
        let fields: Fields = serde_json::from_value(json!({"/a": "access", "/r": "refresh"})).unwrap();
        let both = [&self.real, &self.masked].map(|it| it.as_ref().map(String::as_bytes));
        let outcome = LoginFile { flow, fields: &fields }.reconcile("f", both, is_masked_newer, &mut self.tokens);
        let [real, masked] = match &outcome {
            Reconciled::Unchanged => return,
            Reconciled::LoggedOut => [None, None],
            Reconciled::Both { real, masked } => [real, masked].map(|it| String::from_utf8(it.clone()).ok()),
        };
        self.masked = if steps > 1 { masked } else { self.masked.take() };
        self.real = if steps > 2 { real } else { self.real.take() };
        if steps > 3 {
            outcome.note("f", &mut self.tokens);
        }
        assert!(!self.masked.iter().any(|it| it.contains("real-")));
    }

    fn field(&self, name: &str) -> Value {
        self.masked.as_ref().unwrap().parse::<Value>().unwrap()[name].clone()
    }
}

const STORED: &str = r#"{"a": "real-access-token-1", "r": "real-refresh-token-1", "plan": "max"}"#;

#[test]
fn a_stored_login_moves_over_wherever_that_was_cut_short() {
    let flow = flow("claude");
    for steps in 1..=4 {
        let mut disk = Disk { real: Some(STORED.into()), ..Disk::default() };
        disk.reconcile(&flow, false, steps);
        disk.reconcile(&flow, false, 4);
        assert_eq!(disk.real.as_ref().unwrap().parse::<Value>().unwrap(), STORED.parse::<Value>().unwrap());
        assert_eq!(disk.tokens.real(&placeholder(&disk.field("r"))), Some("real-refresh-token-1"));
        assert_eq!(disk.field("plan"), "max");
    }
}

#[test]
fn the_two_forms_of_a_login_follow_each_other() {
    let (flow, mut moved) = (flow("claude"), Disk { real: Some(STORED.into()), ..Disk::default() });
    moved.reconcile(&flow, false, 4);
    let after = |change: &dyn Fn(&mut Disk)| {
        let mut disk = moved.clone();
        change(&mut disk);
        disk.reconcile(&flow, true, 4);
        disk
    };
    let refresh = |disk: &Disk| disk.tokens.real(&placeholder(&disk.field("r"))).unwrap().to_owned();

    let by_a_gateway = after(&|it| drop(issued(&flow, 2, Some(&placeholder(&it.field("r"))), &mut it.tokens)));
    assert!(by_a_gateway.real.unwrap().contains("real-refresh-token-2"));
    assert_eq!(refresh(&after(&|it| it.real = Some(STORED.replace("-1", "-3")))), "real-refresh-token-3");
    assert_eq!(refresh(&after(&|it| it.masked = Some(STORED.replace("-1", "-4")))), "real-refresh-token-4");
    assert_eq!(refresh(&after(&|it| it.tokens = Tokens::default())), "real-refresh-token-1");
    assert_eq!(after(&|it| it.real = Some(STORED[..50].into())).masked, moved.masked);
    for gone in [after(&|it| it.real = None), after(&|it| it.masked = None)] {
        assert!(gone.real.is_none() && gone.masked.is_none() && gone.tokens.is_empty());
    }

    // In another field a refresh token is still one, also when it comes back from the real file.
    let mut moved_about = after(&|it| it.masked = Some(json!({"a": it.field("r"), "x": it.field("r")}).to_string()));
    moved_about.real.as_mut().unwrap().push(' ');
    moved_about.reconcile(&flow, false, 4);
    assert!(flow.credential(moved_about.field("a").as_str().unwrap(), &moved_about.tokens).is_none());
}
