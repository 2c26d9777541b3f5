//! A request that gets tokens. They are kept, and the sandbox gets placeholders.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hole_compiler::matcher::login::{Flow, Form, Placeholder, TokenKind};
use hole_compiler::value::HostName;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Request, Response, StatusCode};
use serde_json::Value;
use tokio::time::timeout;

use super::{LONGEST_BODY, body, put_form};
use crate::proxy::inspect::{Body, whole};
use crate::proxy::origin::Origin;
use crate::proxy::outbound::Failure;
use crate::proxy::scrub::{self, Scrubber};
use crate::proxy::vault::{Locked, Vault};

/// The other sandboxes wait meanwhile.
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

pub struct Issue {
    pub flow: Flow,
    pub vault: &'static Vault,
    /// The request's fields, and the one with a placeholder for a real token.
    pub swap: Option<(Form, String)>,
    /// Of the real token that goes out, be it in that field or in a header.
    pub used: Option<Placeholder>,
    /// Where the answer has an API key.
    pub key_field: Option<String>,
}

impl Issue {
    /// In a task of its own: once a refresh token is spent, its successor must be kept even if the client has left.
    pub async fn carry_out(
        self,
        origin: Arc<Origin>,
        name: HostName,
        request: Request<Body>,
        secrets: Scrubber,
    ) -> Result<Response<Body>, Failure> {
        // Before the task, so that those of clients who have left do not pile up.
        let lock = self.vault.lock().await?;
        let task = tokio::spawn(async move {
            let (status, retry_after, text) = self.exchange(lock, &origin, &name, request, secrets).await?;
            let scrubber = self.vault.read(&self.flow)?.scrubber(self.used.as_ref());
            let kind = if text.starts_with(b"{") { "application/json" } else { "text/plain" };
            let mut answer = Response::new(whole(scrubber.map_or(text.clone(), |it| it.whole(&text))));
            // The provider's other headers, such as a cookie, could be as good as the tokens.
            *answer.status_mut() = status;
            answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
            answer.headers_mut().extend(retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
            Ok(answer)
        });
        task.await.map_err(|error| Failure::Unreachable(error.to_string()))?
    }

    async fn exchange(
        &self,
        lock: Locked<'_>,
        origin: &Origin,
        name: &HostName,
        mut request: Request<Body>,
        secrets: Scrubber,
    ) -> Result<(StatusCode, Option<u32>, Bytes), Failure> {
        let Self { flow, vault, swap, used, key_field } = self;
        let snapshot = vault.read(flow)?;
        let mut tokens = snapshot.tokens.clone();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let renewed = used.as_ref().filter(|it| it.kind == TokenKind::Refresh && tokens.real(it).is_some());
        let is_for_tokens = request.uri().path() == flow.token_endpoint.path;
        if let Some(answer) = renewed.filter(|_| is_for_tokens).and_then(|it| tokens.missed_refresh(it, now)) {
            return Ok((StatusCode::OK, None, answer.to_string().into()));
        }
        // A placeholder of a login that is gone goes out as it is, so the agent hears the provider's own refusal.
        if let Some(((form, field), token)) = swap.as_ref().zip(used.as_ref().and_then(|it| tokens.real(it))) {
            put_form(&mut request, &flow.swapped(form, field, token));
        }
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        scrub::ask_for_readable(request.headers_mut());

        let ask = async {
            let answer = origin.send(&origin.target.proxy.policy(), Some(name), request).await?.map(body::boxed);
            let (head, mut rest) = scrub::answer(answer, secrets).await?.into_parts();
            let text = body::peek(&mut rest, LONGEST_BODY).await?.and_then(|it| body::inflated(&head.headers, it));
            Ok::<_, Failure>((head, text.ok_or_else(|| flow.unreadable("so long an answer"))?))
        };
        let (head, text) = timeout(ANSWER_WITHIN, ask).await.map_err(std::io::Error::from)??;
        let text = match serde_json::from_slice::<Value>(&text) {
            Ok(mut fields) if fields.is_object() => {
                flow.conceal_answer(&mut fields, key_field.as_deref(), renewed, &mut tokens);
                if tokens != snapshot.tokens {
                    renewed.iter().for_each(|it| tokens.note_refresh(it, now, &fields));
                    lock.save(&mut tokens)?;
                }
                fields.to_string().into()
            }
            _ if head.status.as_u16() >= 400 => text,
            _ if !is_for_tokens && key_field.is_none() => Bytes::new(),
            _ => return Err(flow.unreadable("an answer that is no JSON object").into()),
        };
        Ok((head.status, head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok()), text))
    }
}
