//! Swaps the placeholders of a login for its tokens, and keeps those out of every answer.

mod body;
mod issue;
mod watch;

use std::time::Duration;

use hole_compiler::matcher::login::{Call, Flow, Form, Mint, Placeholder, Tokens};
use hole_compiler::value::HostName;
use hyper::Request;
use hyper::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, EXPECT, HeaderName, HeaderValue, RANGE,
    TRANSFER_ENCODING, UPGRADE,
};
use tokio::time::timeout;

pub use issue::Issue;
pub use watch::Watch;

use super::inspect::{Body, whole};
use super::outbound::Failure;
use super::vault::Logins;

const LONGEST_FORM: usize = 64 << 10;
const LONGEST_BODY: usize = 1 << 20;
const FORM_WITHIN: Duration = Duration::from_secs(60);

pub enum Handling<'a> {
    Issue(Box<Issue>),
    Pass(Watch<'a>),
}

impl Logins {
    /// Puts at most one real token in the request.
    pub async fn prepare(&self, name: &HostName, request: &mut Request<Body>) -> Result<Handling<'_>, Failure> {
        let (mut watch, mut new_login, mut has_token) = (Watch::default(), None, false);
        for (flow, vault) in self.flows.iter().filter(|(flow, _)| flow.is_for(name)) {
            let snapshot = vault.read(flow)?;
            let call = flow.call(name, request.method().as_str(), request.uri().path(), request.uri().query());
            let takes_header = !has_token && !matches!(call, Call::Token | Call::Revocation);
            let used = takes_header.then(|| swap_header(flow, &snapshot.tokens, request)).flatten();
            has_token |= used.is_some();
            watch.search_for(snapshot.scrubber(used.as_ref()), used.is_some());
            let is_guarded = used.is_some() || self.keeps_new;
            let issue = |swap, used, mint: Option<&Mint>| {
                Box::new(Issue { flow: flow.clone(), vault, swap, used, key_field: mint.map(|it| it.gives.clone()) })
            };
            match call {
                Call::Other | Call::Mint(_) | Call::Lookalike if !is_guarded => {}
                Call::Other => watch.expect_no_tokens(flow, name),
                Call::Lookalike => {
                    // A client that is still sending may never see why it was refused.
                    read_body(request).await;
                    return Err(flow.lookalike().into());
                }
                // Its answer is searched for this flow's tokens alone.
                _ if has_token && used.is_none() => return Err(flow.unreadable("a request for two logins").into()),
                Call::Mint(index) => {
                    // Now, since the lock is held while the request is sent.
                    let text = read_body(request).await.ok_or_else(|| flow.unreadable("this request"))?;
                    put_body(request, text);
                    return Ok(Handling::Issue(issue(None, used, flow.mints.get(index))));
                }
                Call::Token | Call::Revocation => {
                    let form =
                        read_body(request).await.and_then(|text| Form::read(&text)).filter(Form::has_plain_names);
                    let form = match form {
                        Some(form) => form,
                        None if is_guarded => return Err(flow.unreadable("this request").into()),
                        None => continue,
                    };
                    put_form(request, &form);
                    if let Some((field, used)) = flow.field_to_swap(name, call, &form) {
                        let mint = flow.mints.iter().find(|it| it.takes.as_deref() == Some(field));
                        if snapshot.tokens.real(&used).is_some() {
                            return Ok(Handling::Issue(issue(Some((form, field.to_owned())), Some(used), mint)));
                        }
                    }
                    if self.keeps_new && flow.may_log_in(&form, request.headers().contains_key(AUTHORIZATION)) {
                        new_login.get_or_insert(issue(None, None, None));
                    }
                }
            }
        }
        match new_login {
            Some(issue) if has_token => Err(issue.flow.unreadable("a request for two logins").into()),
            Some(issue) => Ok(Handling::Issue(issue)),
            None => Ok(Handling::Pass(watch)),
        }
    }
}

fn swap_header(flow: &Flow, tokens: &Tokens, request: &mut Request<Body>) -> Option<Placeholder> {
    flow.headers.iter().find_map(|header| {
        let header = header.as_str().parse::<HeaderName>().ok()?;
        let (real, placeholder) = flow.credential(request.headers().get(&header)?.to_str().ok()?, tokens)?;
        let mut value = HeaderValue::try_from(real).ok()?;
        value.set_sensitive(true);
        request.headers_mut().insert(header, value);
        // An echo in slices would not be recognized.
        request.headers_mut().remove(RANGE);
        Some(placeholder)
    })
}

/// `None` if it is long, slow, compressed or no plain request at all.
async fn read_body(request: &mut Request<Body>) -> Option<bytes::Bytes> {
    request.headers_mut().remove(RANGE);
    let text = timeout(FORM_WITHIN, body::peek(request.body_mut(), LONGEST_FORM)).await.ok()?.ok()?;
    text.filter(|_| ![CONTENT_ENCODING, UPGRADE].iter().any(|name| request.headers().contains_key(name)))
}

fn put_body(request: &mut Request<Body>, text: bytes::Bytes) {
    for name in [TRANSFER_ENCODING, EXPECT] {
        request.headers_mut().remove(name);
    }
    request.headers_mut().insert(CONTENT_LENGTH, text.len().into());
    *request.body_mut() = whole(text);
}

fn put_form(request: &mut Request<Body>, form: &Form) {
    let (kind, text) = form.written();
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    put_body(request, text.into());
}
